"""A model's inputs: their schema, and how rows become a matrix and then bins."""
