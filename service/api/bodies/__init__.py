"""Receives request bodies, as JSON or as files, and enforces their limits.

`size_limits` and `uploads` receive the bytes. `json_limits` checks JSON before `json_parsing`
parses it. Routes use these through `json_route` if the body is a pydantic model, and through `rows`
if it is rows of data.
"""
