"""Fits the map from raw shares to probabilities, on out-of-sample scores."""

import numpy as np
from scipy.optimize import minimize
from sklearn.isotonic import IsotonicRegression

from service.ml.evaluation.metrics import Scored, log_loss
from service.ml.predictors.calibration import Calibration, Isotonic, Sigmoid
from service.runtime.arrays import Array

MOST_CELLS = 200_000  # Of rows x classes. A handful of parameters needs no more.
NO_FLOOR = -300  # As a logarithm.
LEAST_ISOTONIC = 1e-4


def calibrate(
    scored: Scored, method: str, random: np.random.Generator, is_linear: bool = False
) -> Calibration | None:
    """Fits a map by that method. `auto` gives None where a sigmoid would gain only by chance.

    With `is_linear` the sigmoid only shifts and scales the log-odds, as a scorecard's points need.
    """
    if method == "isotonic":
        return _fit_isotonic(scored)
    n_rows, n_classes = scored.probabilities.shape
    if n_rows * n_classes > MOST_CELLS:
        scored = scored.where(random.choice(n_rows, MOST_CELLS // n_classes, replace=False))
    sigmoid = _fit_sigmoid(scored, is_linear)
    gain = log_loss(scored) - log_loss(
        scored._replace(probabilities=sigmoid.apply(scored.probabilities))
    )
    # On its own rows any fit gains about half a nat for each parameter. This is twice that.
    by_chance = (n_classes + 1) / len(scored.labels)
    return sigmoid if method == "sigmoid" or gain > by_chance else None


def _fit_sigmoid(scored: Scored, is_linear: bool) -> Sigmoid:
    shares, labels, weights = scored
    n_rows, n_classes = shares.shape
    weights = (np.ones(n_rows) if weights is None else weights)[:, None]
    weights = weights / weights.sum()
    # Platt's softened targets: a few rows that separate perfectly are not proof of certainty.
    doubt = (1 / (np.bincount(labels)[labels] + 2))[:, None]
    targets = np.where(labels[:, None] == np.arange(n_classes), 1 - doubt, doubt / (n_classes - 1))
    # AdaBoost's shares lie close together, and the search needs its slope on a scale of about 1.
    scale = 1 / max(float(shares.std(axis=0).mean()), 1e-6)

    def as_sigmoid(x: Array) -> Sigmoid:
        return Sigmoid(power=x[0], slope=x[1] * scale, floor=np.exp(x[2]), biases=x[3:].tolist())

    def loss_and_gradient(x: Array) -> tuple[float, Array]:
        sigmoid = as_sigmoid(x)
        probabilities, floored = sigmoid.apply(shares), shares + sigmoid.floor
        misses = weights * (probabilities - targets)
        gradient = np.r_[
            (misses * np.log(floored)).sum(),
            (misses * shares).sum() * scale,
            (misses / floored).sum() * sigmoid.power * sigmoid.floor,
            misses.sum(axis=0),
        ]
        return -float((weights * targets * np.log(probabilities + 1e-300)).sum()), gradient

    start = np.r_[1, 0, np.log(1e-3), np.zeros(n_classes)]
    bounds = [(1e-2, 50), (0, 50), (np.log(1e-9), np.log(0.1)), *[(None, None)] * n_classes]
    if is_linear:
        bounds[1:3] = (0, 0), (NO_FLOOR, NO_FLOOR)
    options = {"maxiter": 100, "ftol": 1e-8}
    return as_sigmoid(
        minimize(loss_and_gradient, start, jac=True, bounds=bounds, options=options).x
    )


def _fit_isotonic(scored: Scored) -> Isotonic:
    shares, labels, weights = scored
    lines = [
        IsotonicRegression(y_min=LEAST_ISOTONIC, y_max=1 - LEAST_ISOTONIC).fit(
            shares[:, label], labels == label, weights
        )
        for label in range(shares.shape[1] == 2, shares.shape[1])
    ]
    return Isotonic(
        shares=[line.X_thresholds_.tolist() for line in lines],
        rates=[line.y_thresholds_.tolist() for line in lines],
    )
