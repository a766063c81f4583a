"""The shapes of answers, as OpenAPI shows them."""
