"""Fitted models as plain arrays, which score and explain rows."""
