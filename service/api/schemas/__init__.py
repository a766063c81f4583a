"""The shapes of requests, and of scores. `workflows.views` has those of stored things."""
