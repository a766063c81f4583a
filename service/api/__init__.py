"""The JSON API. Its `routes` translate requests into calls to `service.workflows`.

Each route declares who may call it with `route_rules`, and reads its input with `bodies`, `schemas`
and `dependencies`. `problems` turns failures into responses. `protocols` holds other servers'
formats, and `openapi` completes the API documentation. The other files are small helpers.
"""
