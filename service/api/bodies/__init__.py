"""Takes in request bodies, as JSON or as files, within their limits."""
