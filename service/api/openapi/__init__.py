"""The parts of the OpenAPI document that FastAPI cannot derive from the routes.

`document` completes the generated document. The routes take their sections from `tags`, their
examples from `examples`, and the descriptions of bodies that they parse themselves from `bodies`.
`swagger` serves the page that shows it all.
"""
