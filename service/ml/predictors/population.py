"""Corrects for a sample whose classes are not mixed as they are among those who will be scored.

Lenders often train on every bad loan and some of the good. By Bayes' rule that multiplies every
applicant's odds by one constant, so one weight for each class undoes it exactly. A model learns
from the sample as it is. The weights then scale its probabilities, and the rows that measure it.
"""

import numpy as np

from service.ml.predictors.rowwise import as_shares
from service.runtime.arrays import Array

ClassWeights = list[float] | None
"""For each class, its share of the population over its share of the sample. None if they agree."""


def class_weights(
    labels: Array, weights: Array | None, positive: int | None, rate: float | None
) -> ClassWeights:
    """`rate` is the positive class's share of the population; the arrays are of the sample."""
    if rate is None:
        return None
    totals = np.bincount(labels, weights)
    shares = np.where(np.arange(2) == positive, rate, 1 - rate)
    return [float(weight) for weight in shares * totals.sum() / totals]


def probabilities_in(population: ClassWeights, of_sample: Array) -> Array:
    """The sample's probabilities, corrected to the population's mix of classes."""
    return of_sample if population is None else as_shares(of_sample * population)


def row_weights_in(population: ClassWeights, labels: Array, weights: Array | None) -> Array | None:
    """The weights with which the sample's rows stand for the population."""
    if population is None:
        return weights
    of_class: Array = np.array(population)[labels]
    return of_class if weights is None else of_class * weights
