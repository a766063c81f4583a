"""A scorecard: a few bins for each feature, and a logistic regression on their WoE."""

from typing import Any

import numpy as np
from pydantic import Field
from scipy.special import expit, logit

from service.ml.algorithms.algorithm import Algorithm
from service.ml.algorithms.base import FitResult, TrainingData
from service.ml.algorithms.coarse_classing import (
    Classing,
    coarse_class,
    information_value,
    weight_of_evidence,
    with_round_cuts,
)
from service.ml.algorithms.estimator import Classifier
from service.ml.algorithms.out_of_sample import refits
from service.ml.algorithms.params import Params
from service.ml.algorithms.tree_fitting import BinnedData
from service.ml.predictors.scorecard import ScorecardTable, ScorecardTrees
from service.ml.predictors.trees.forest import join_trees
from service.ml.predictors.trees.lookups import lookup_tree
from service.runtime.arrays import Array
from service.runtime.threads import in_threads, one_blas_thread

MOST_FEATURES = 100  # Of the highest information value. The others are not even tried.
# A feature is tried if it has the information value that lenders call weak but useful, or one that
# chance could hardly give: that value x rows x p(1 - p) is about a chi-squared.
USEFUL_VALUE, CLEAR_CHI_SQUARED = 0.02, 20
RIDGE = 2.0  # In nats, for each squared coefficient. On WoE, coefficients lie near or below 1.
LEAST_Z = 0.5  # Of a coefficient over its standard error. With less, a feature adds nothing.
NEWTON_STEPS, CLOSE_ENOUGH = 30, 1e-4  # The error left is about the last step's square.


class ScorecardParams(Params):
    """Parameters of `scorecard`."""

    max_bins: int = Field(
        8,
        ge=2,
        le=20,
        description="The most bins of a feature, beside those of missing and special values.",
    )
    min_bin_share: float = Field(
        0.05, ge=0, le=0.5, description="The least share of the rows in one of those bins."
    )

    @property
    def is_scorecard(self) -> bool:
        return True


def fit_scorecard(data: TrainingData, params: ScorecardParams) -> FitResult:
    """Classes every feature, weighs those that help, and stores the result as trees."""
    binned = BinnedData(data, is_additive=True)
    by_feature = np.ascontiguousarray(binned.by_feature().T)
    classings = in_threads(
        lambda feature: class_feature(data, binned, feature, by_feature[feature], params),
        range(len(by_feature)),
        data.n_jobs,
    )
    # Class weights change no WoE. They are left out, so that the table shows true event rates.
    weights = [classing.weights / data.class_weights for classing in classings]
    woe = [weight_of_evidence(c.weights, c.weights.sum(axis=0)) for c in classings]
    strengths = np.array([information_value(classing.weights) for classing in classings])
    # A bin that the feature does not have takes any group, as no row can reach it.
    risks = [-w[c.group_of % len(w)] for w, c in zip(woe, classings, strict=True)]
    least = min(USEFUL_VALUE, CLEAR_CHI_SQUARED / (len(data.labels) * data.labels.var()))
    tried = np.argsort(-strengths, kind="stable")[:MOST_FEATURES]
    tried = tried[strengths[tried] >= least]
    inputs = np.array([np.ones(len(data.labels)), *(risks[at][by_feature[at]] for at in tried)])
    with one_blas_thread():
        fitted = _regress(inputs, data.labels, data.weights)
    coefficients = np.zeros(len(classings))
    coefficients[tried] = fitted[1:]

    for at in np.flatnonzero((coefficients > 0) & ~data.is_factor).tolist():
        with_round_cuts(binned.bins, at, classings[at].group_of, data.matrix[:, at])
    trees = [
        lookup_tree(
            at,
            np.outer(coefficients[at] * risks[at], [0, 1]),
            np.bincount(by_feature[at], data.weights, 256),
        )
        for at in np.flatnonzero(coefficients).tolist() or [0]
    ]
    table = ScorecardTable(
        np.array([classing.group_of for classing in classings]),
        np.cumsum([0, *map(len, woe)]),
        np.concatenate([classing.rows for classing in classings]),
        np.concatenate(weights),
        np.concatenate(woe),
        strengths,
        coefficients,
    )
    forest, intercept = join_trees(trees), np.array([0, fitted[0]])
    predictor = ScorecardTrees(binned.bins, forest, intercept, table=table)
    return FitResult(predictor, coefficients * strengths, cross_fit=binned.cross_fit)


def class_feature(
    data: TrainingData, binned: BinnedData, feature: int, column: Array, params: ScorecardParams
) -> Classing:
    """Groups one feature's bins. `column` has each training row's."""
    direction: int | None = int(data.directions[feature])
    if data.is_factor[feature]:  # A large one's bins are in order of rate already.
        direction = None if binned.columns.is_factor[feature] else 1
    weights = np.bincount(2 * column.astype(np.int64) + data.labels, data.weights, 512)
    rows, limits = np.bincount(column, minlength=256), (params.max_bins, params.min_bin_share)
    return coarse_class(binned.bins, feature, rows, weights.reshape(256, 2), direction, *limits)


def _regress(inputs: Array, labels: Array, weights: Array) -> Array:
    """Ridge logistic regression on (inputs, rows), of which the first is the constant.

    It drops, one at a time, each input whose sign turns or that adds nothing. Those get 0.
    """
    kept, fitted = np.arange(len(inputs)), np.zeros(len(inputs))
    fitted[0] = logit(np.average(labels, weights=weights).clip(1e-9, 1 - 1e-9))
    while True:
        columns, ridge = inputs[kept], 2 * RIDGE * (kept > 0)
        for _ in range(NEWTON_STEPS):
            probabilities = expit(fitted[kept] @ columns)
            gradient = columns @ (weights * (probabilities - labels)) + ridge * fitted[kept]
            scaled = columns * np.sqrt(weights * probabilities * (1 - probabilities))
            covariance = np.linalg.inv(scaled @ scaled.T + np.diag(ridge + 1e-12))
            step = covariance @ gradient
            fitted[kept] -= step / max(abs(step).max(), 1)  # A long step can overshoot.
            if abs(step).max() < CLOSE_ENOUGH:
                break
        strong = _drop_weak(fitted, kept, covariance)
        if len(strong) == len(kept):
            return fitted
        kept = strong


def _drop_weak(fitted: Array, kept: Array, covariance: Array) -> Array:
    """Sets the weak coefficients to 0 in place, the worst first. Returns the inputs that are left.

    The loss is nearly a parabola at its lowest, so the others' new values need no pass over rows.
    """
    while True:
        z = fitted[kept[1:]] / np.sqrt(np.diag(covariance)[1:])
        if not (z < LEAST_Z).any():
            return kept
        worst = 1 + z.argmin()
        moves = covariance[worst] / covariance[worst, worst]
        fitted[kept] -= moves * fitted[kept[worst]]
        covariance = covariance - np.outer(moves, covariance[worst])
        stays = np.arange(len(kept)) != worst
        kept, covariance = kept[stays], covariance[np.ix_(stays, stays)]


class ScorecardClassifier(Classifier):
    """A credit scorecard, for two classes. `ScorecardParams` describes the parameters."""

    Params = ScorecardParams

    def __init__(
        self,
        *,
        max_bins: int = 8,
        min_bin_share: float = 0.05,
        class_weight: Any = None,
        categorical_features: Any = None,
        special_values: Any = None,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._store_arguments(locals())

    @staticmethod
    def learn(data: TrainingData, params: ScorecardParams) -> FitResult:
        return fit_scorecard(data, params)


SCORECARD = Algorithm(
    "scorecard",
    "Points that add up. The easiest to explain.",
    ScorecardClassifier,
    refits,
    {"max_bins": 6},
)
