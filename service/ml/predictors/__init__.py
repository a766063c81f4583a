"""Fitted models as plain arrays. `base` has the interface, and `trees` and `networks` fulfil it.

A predictor gives raw shares. `calibration` and `population` turn those into probabilities.
"""
