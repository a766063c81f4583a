"""From a request and a table to a measured model."""
