"""Woodlot: train tree ensembles on a CSV and serve their probabilities."""

__version__ = "0.2.0"
