"""Scoring with stored models: the cache, rows in a request, and files in a batch."""
