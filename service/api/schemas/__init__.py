"""The pydantic models of requests and of scoring responses, with one module for each resource.

`common` has the shared parts. Stored resources are presented by `workflows.views`.
"""
