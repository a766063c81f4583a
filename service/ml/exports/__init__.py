"""A model as a file that works without the service."""
