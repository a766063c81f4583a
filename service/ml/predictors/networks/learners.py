"""Fits one member with scikit-learn, and keeps nothing of it but its weights."""

import warnings
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from service.runtime.arrays import Array

HIDDEN_UNITS = 16
MLP_BATCH, MLP_STEPS = 128, 1_500
RULED_OUT = -40.0  # The log-odds of a class that a member's sample lacks.


def fit_member(
    base: str, inputs: Array, labels: Array, weights: Array, n_classes: int, seed: int
) -> tuple[Array, Array]:
    """The member's hidden and last layers. Rows of no weight are not in its sample."""
    drawn = np.flatnonzero(weights)
    if base == "lda":
        drawn = _in_proportion(weights)
    inputs, labels, weights = inputs[drawn], labels[drawn], weights[drawn]
    present, n_units = np.unique(labels), HIDDEN_UNITS * (base == "mlp")
    hidden = np.zeros((inputs.shape[1] + 1, n_units))
    last = np.zeros(((n_units or inputs.shape[1]) + 1, n_classes))
    last[-1] = RULED_OUT
    last[-1, present] = 0
    if len(present) < 2 or (base == "lda" and len(labels) <= len(present)):
        return hidden, last
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A member stopped short of its optimum is still a member.
        fitted = _fitted(base, inputs, labels, weights, seed)
    if base == "mlp":
        hidden, learned = map(np.vstack, zip(fitted.coefs_, fitted.intercepts_, strict=True))
    else:
        learned = np.vstack([fitted.coef_.T, fitted.intercept_])
    last[:, present[-learned.shape[1] :]] = learned  # Of two classes, only the second has a score.
    return hidden, last


def _fitted(base: str, inputs: Array, labels: Array, weights: Array, seed: int) -> Any:
    if base == "logistic":
        return LogisticRegression(max_iter=500, tol=1e-6).fit(inputs, labels, weights)
    if base == "lda":  # The inputs of a factor add up to 1, so without shrinkage it is singular.
        return LinearDiscriminantAnalysis("lsqr", shrinkage=1e-3).fit(inputs, labels)
    epochs = int(np.clip(MLP_STEPS * MLP_BATCH / len(labels), 3, 100))
    network = MLPClassifier(
        (HIDDEN_UNITS,),
        alpha=0.1,
        batch_size=min(MLP_BATCH, len(labels)),
        learning_rate_init=0.01,
        max_iter=epochs,
        random_state=seed % 2**32,
    )
    return network.fit(inputs, labels, sample_weight=weights / weights.mean())


def _in_proportion(weights: Array) -> Array:
    """Row numbers, each repeated in proportion to its weight: LDA takes no weights."""
    reached = np.cumsum(weights) * (len(weights) / weights.sum())
    return np.searchsorted(reached, np.arange(len(weights)) + 0.5)
