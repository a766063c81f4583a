"""Woodlot: train tree ensembles on a CSV and serve their probabilities."""

__version__ = "0.1.0"
