"""How a row's class is chosen from its probabilities."""

import numpy as np

from service.ml.arrays import Array


def tie_precedence(labels: Array, n_classes: int) -> Array:
    """The classes in the order in which they win ties: the more frequent in training first."""
    return np.argsort(-np.bincount(labels, minlength=n_classes), kind="stable")


def likeliest(probabilities: Array, precedence: Array) -> Array:
    chosen: Array = precedence[probabilities.take(precedence, axis=1).argmax(axis=1)]
    return chosen
