"""Queries on batches."""

from service.store.jobs import Resource
from service.store.tables import batches

BATCHES = Resource(batches, "batch", "bat")
