"""The HTTP layer. It translates requests into calls to `service.workflows`.

Start with `app`, which stacks the layers that a request passes through: `middleware` (with
`route_rules` and `access`), `fast_path`, `lanes` and finally `routes`. `server` and `connections`
run that stack under uvicorn.

The routes read their input with `bodies`, `schemas` and `dependencies`, and `problems` turns
failures into responses. `protocols` holds other servers' formats, and `openapi` completes the API
documentation. The remaining files are small helpers for routes.
"""
