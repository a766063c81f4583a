"""Scoring with stored models.

`model_cache` keeps models in memory, `scoring` scores the rows of one request, and `batch_scoring`
scores a file of any size for a batch job.
"""
