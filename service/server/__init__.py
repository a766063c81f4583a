"""Serves the API and the console: the processes, and the layers that every request passes through.

Start with `app`, which stacks those layers: `middleware` (with `access`), `fast_path`, `lanes` and
finally the routes. `listening` and `connections` run that stack under uvicorn.
"""
