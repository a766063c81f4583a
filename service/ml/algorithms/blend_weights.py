"""Finds how much each member of a blend counts, from its out-of-sample scores.

Members score on different scales: a forest gives shares, and a booster log-odds. So each is first
stretched as far as fits best by itself. Their weights are then fitted together, by log loss. Good
members agree so closely that such weights are mostly noise, so they are pulled towards equal.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from service.ml.predictors.rowwise import softmax
from service.runtime.arrays import Array

MOST_CELLS = 60_000  # Of rows x classes. A handful of weights needs no more.
PULL = 10.0  # In nats, for each squared step of a weight from its equal share.
STRETCH_PULL = 0.05  # Only enough to keep a member that makes no mistakes from being certain.
LEAST_WEIGHT = 0.05  # A member with less is dropped, which makes the model smaller and quicker.


class BlendWeights(NamedTuple):
    """The blend's log-odds are `biases`, plus each member's scores times its coefficient."""

    coefficients: Array  # float64 (members,): never negative
    biases: Array  # float64 (classes,)
    shares: Array  # float64 (members,): the weights on one scale, which add up to 1


def fit_weights(
    scores: Array, labels: Array, weights: Array, random: np.random.Generator
) -> BlendWeights:
    """`scores` is float64 (members, rows, classes)."""
    rows = random.permutation(len(labels))[: MOST_CELLS // scores.shape[2]]
    scores, labels, weights = scores[:, rows], labels[rows], weights[rows] / weights[rows].mean()
    means = scores.mean(axis=1)
    scores = scores - means[:, None]
    spreads = np.maximum(scores.std(axis=(1, 2)), 1e-9)
    stretches = np.array(
        [
            _fit(alone[None] / spread, labels, weights, STRETCH_PULL)[0][0]
            for alone, spread in zip(scores, spreads, strict=True)
        ]
    )
    scales = stretches / spreads
    stretched = scores * scales[:, None, None]
    # One that tells nothing is hardly stretched, so any weight would fit it equally well.
    is_kept = stretches >= LEAST_WEIGHT * stretches.max()
    while True:
        fitted, biases = _fit(stretched[is_kept], labels, weights, PULL)
        if len(fitted) == 1 or fitted.min() >= LEAST_WEIGHT * fitted.sum():
            break
        is_kept[np.flatnonzero(is_kept)[fitted.argmin()]] = False
    shares = np.zeros(len(scores))
    shares[is_kept] = fitted.clip(1e-9)
    coefficients = shares * scales
    return BlendWeights(coefficients, biases - coefficients @ means, shares / shares.sum())


def _fit(scores: Array, labels: Array, weights: Array, pull: float) -> tuple[Array, Array]:
    """Each member's weight and each class's bias, with the weights pulled towards 1 / members."""
    n_members, n_rows, n_classes = scores.shape
    is_true = labels[:, None] == np.arange(n_classes)

    def loss_and_gradient(x: Array) -> tuple[float, Array]:
        probabilities = softmax(np.einsum("m,mrc->rc", x[:n_members], scores) + x[n_members:])
        misses, steps = (probabilities - is_true) * weights[:, None], x[:n_members] - 1 / n_members
        loss = pull * (steps**2).sum() - (weights * np.log(probabilities[is_true] + 1e-300)).sum()
        of_members = np.einsum("rc,mrc->m", misses, scores) + 2 * pull * steps
        return loss / n_rows, np.r_[of_members, np.einsum("rc->c", misses)] / n_rows

    start = np.r_[
        np.full(n_members, 1 / n_members), np.log(np.bincount(labels, weights, n_classes) + 0.5)
    ]
    bounds = [(0, None)] * n_members + [(None, None)] * n_classes
    best = minimize(loss_and_gradient, start, jac=True, bounds=bounds, options={"maxiter": 50}).x
    return best[:n_members], best[n_members:]
