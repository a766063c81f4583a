"""Gradient boosting: scikit-learn's, fitted on our bins and converted to our tree format."""

from typing import Annotated, Any, Literal, cast

import numpy as np
from pydantic import Field
from scipy.stats import entropy
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from service.ml.algorithms.algorithm import Algorithm
from service.ml.algorithms.base import Choice, FitResult, FoldModel, TrainingData
from service.ml.algorithms.estimator import Classifier
from service.ml.algorithms.learner import Learner
from service.ml.algorithms.out_of_sample import InnerSplits, ScoredFit, fit_folds, scored_by
from service.ml.algorithms.params import (
    MAX_MEMBERS,
    MaxDepth,
    MinSamplesLeaf,
    Params,
)
from service.ml.algorithms.tree_fitting import BinnedData
from service.ml.features.labelled import Rows
from service.ml.predictors.trees.column_map import ColumnMap
from service.ml.predictors.trees.converting import as_numbers, convert
from service.runtime.arrays import Array
from service.runtime.progress import Progress, in_two_parts

FEWEST_ROWS_TO_STOP_ON = 20
PATIENCE = 30
WORTHWHILE = 0.0002  # Of the log loss of guessing: what so many rounds must save, to go on.
MANY_FEATURES, ROWS_PER_BIN, FEWEST_BINS = 200, 10, 32  # Wide, short data gets coarser bins.
ROWS_FOR_ONE_HOLDOUT = 10_000


class GradientBoostingParams(Params):
    """Parameters of `gradient_boosting`."""

    n_estimators: int = Field(1000, ge=1, le=MAX_MEMBERS, description="The most rounds.")
    learning_rate: Literal["auto"] | Annotated[float, Field(ge=1e-6, le=1)] = Field(
        "auto",
        description="Scales every tree's values. `auto` rises from 0.03 at 1,000 rows to 0.17 at a "
        "million, and is doubled for many classes.",
    )
    max_features: float = Field(
        0.3, gt=0, le=1, description="The share of the features that each node tries."
    )
    max_leaf_nodes: int = Field(31, ge=2, le=4096, description="The most leaves of a tree.")
    max_depth: MaxDepth = None
    min_samples_leaf: MinSamplesLeaf = 20
    l2_regularization: float = Field(3.0, ge=0, le=1e9, description="Shrinks the leaves' values.")
    early_stopping: bool = Field(
        True,
        description="Find the best number of rounds on a fifth of the training rows, and then fit "
        "that many on all of them.",
    )


class GradientBoostingClassifier(Classifier):
    """Gradient-boosted trees. `GradientBoostingParams` describes the parameters."""

    Params = GradientBoostingParams

    def __init__(
        self,
        n_estimators: int = 1000,
        *,
        learning_rate: float | str = "auto",
        max_features: float = 0.3,
        max_leaf_nodes: int = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 3.0,
        early_stopping: bool = True,
        class_weight: Any = None,
        categorical_features: Any = None,
        special_values: Any = None,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._store_arguments(locals())

    @staticmethod
    def learn(data: TrainingData, params: GradientBoostingParams) -> FitResult:
        # OpenMP's threads spin for one another at every node. With any core busy, as while the
        # service scores, two take tens of times as long as one.
        with threadpool_limits(1, "openmp"):
            return boost(data, params)


def boost(data: TrainingData, params: GradientBoostingParams) -> FitResult:
    """Finds the number of rounds on a holdout, and then fits that many on all the rows."""
    if not np.bincount(data.labels, minlength=len(data.precedence)).all():
        raise ValueError("Gradient boosting needs rows with weight in every class.")
    binned = BinnedData(data)
    matrix, labels = as_numbers(binned.training_set.binned), data.labels
    matrix[:, np.isnan(matrix).all(axis=0)] = 0  # scikit-learn cannot bin an empty column.
    choices, fold_models = [], []
    if params.learning_rate == "auto":
        rate = 0.03 * (len(labels) / 1000) ** 0.25 * (2 if len(data.precedence) > 2 else 1)
        reason = "More rows, and more classes, bear larger steps."
        choices.append(
            Choice(parameter="learning_rate", value=round(min(rate, 0.2), 3), reason=reason)
        )
        params = params.model_copy(update={"learning_rate": choices[0].value})
    is_weighted = np.ptp(data.weights) > 0
    booster = HistGradientBoostingClassifier(
        **params.model_dump(exclude={"n_estimators", "class_weight", "early_stopping"}),
        max_iter=params.n_estimators,
        max_bins=_most_bins(binned.columns, len(labels)),
        early_stopping=False,
        n_iter_no_change=PATIENCE,
        tol=WORTHWHILE * entropy(np.bincount(labels, data.weights)),
        categorical_features=binned.columns.is_factor,
        monotonic_cst=binned.columns.directions if binned.columns.directions.any() else None,
        random_state=int(data.random.integers(2**31)),
    )

    def rows(chosen: Array | slice) -> tuple[Array, Array, Array | None]:
        return matrix[chosen], labels[chosen], data.weights[chosen] if is_weighted else None

    def converted() -> FitResult:
        trees, intercept = convert(booster, binned.columns.is_factor)
        return FitResult(*binned.join(trees, [1.0] * len(trees), intercept))

    held = data.tuning_holdout()
    if params.early_stopping and held.sum() >= FEWEST_ROWS_TO_STOP_ON:
        stopping = dict(zip(("X_val", "y_val", "sample_weight_val"), rows(held), strict=True))
        booster.set_params(early_stopping=True).fit(*rows(~held), **stopping)
        rounds = max(int(booster.validation_score_.argmax()), 1)
        fold_models.append(FoldModel(converted().predictor.first(rounds), held))
        booster.set_params(early_stopping=False, max_iter=rounds)
        reason = f"It had the lowest log loss on {held.sum():,} training rows set aside for this."
        choices.append(Choice(parameter="n_estimators", value=rounds, reason=reason))
        data.progress(0.5)
    booster.fit(*rows(slice(None)))
    return converted()._replace(chosen=tuple(choices), fold_models=tuple(fold_models))


def fit_and_score(
    learner: Learner, rows: Rows, splits: InnerSplits, progress: Progress
) -> ScoredFit:
    """Early stopping has scored a holdout already, and that is usually enough to calibrate on.

    Boosted probabilities need little mending. Class weights bend them, though, and a small holdout
    cannot show by how much. So it refits then, and when it did not stop early.
    """
    params = cast(GradientBoostingParams, learner.params)
    is_enough = params.early_stopping and (
        params.class_weight is None or len(rows.labels) >= ROWS_FOR_ONE_HOLDOUT
    )
    of_fit, of_refits = in_two_parts(progress, 1 if is_enough else 1 / (1 + len(splits.folds)))
    fit = learner.fit(rows, splits.holdout, of_fit)
    if is_enough and fit.fold_models:
        return scored_by(fit.fold_models, fit, rows, learner.n_jobs)
    settled = learner.with_params(fit.chosen, early_stopping=False)
    return scored_by(fit_folds(settled, rows, splits.folds, of_refits), fit, rows, learner.n_jobs)


def _most_bins(columns: ColumnMap, n_rows: int) -> int:
    """scikit-learn pays for this many at every node and feature, however few are in use."""
    of_numbers = columns.counts.max()
    if len(columns.counts) > MANY_FEATURES:
        of_numbers = min(of_numbers, max(n_rows // ROWS_PER_BIN, FEWEST_BINS))
    return int(max(of_numbers, columns.counts[columns.is_factor].max(initial=2)))


GRADIENT_BOOSTING = Algorithm(
    "gradient_boosting",
    "Gradient boosting: often the most accurate on large data",
    GradientBoostingClassifier,
    fit_and_score,
    {"learning_rate": 0.05, "max_leaf_nodes": 8},
    {
        "max_leaf_nodes": [4, 8, 16, 64],
        "max_features": [0.15, 0.3, 0.6],
        "l2_regularization": [0.3, 3, 30],
    },
)
