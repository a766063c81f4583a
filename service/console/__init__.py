"""The console: pages under /ui, rendered on the server, on the workflows that the API calls.

A page in `pages` turns its form into the API's own request with `forms`, calls a workflow, and
answers through `visit`. `curl` writes the same request as a command. The pages work without
`console.js`, which adds progress bars, live figures and resending a refused file.
"""
