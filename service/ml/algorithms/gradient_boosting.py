"""Gradient boosting: small trees in turn, each a Newton step on the log loss of those before."""

import math
from functools import partial
from typing import Annotated, Any, Literal, cast

import numpy as np
from pydantic import Field
from scipy.stats import entropy

from service.ml.algorithms.algorithm import Algorithm
from service.ml.algorithms.base import Choice, FitResult, FoldModel, TrainingData, with_choices
from service.ml.algorithms.estimator import Classifier
from service.ml.algorithms.learner import InnerSplits, Learner
from service.ml.algorithms.out_of_sample import ScoredFit, parallel_refits, scored_by
from service.ml.algorithms.params import (
    MAX_MEMBERS,
    MaxDepth,
    MinSamplesLeaf,
    Params,
)
from service.ml.algorithms.stratifying import leaves_every_class
from service.ml.algorithms.tree_fitting import BinnedData
from service.ml.features.binning import MAX_NUMBER_BINS
from service.ml.features.labelled import Rows
from service.ml.predictors.boosting.histograms import columns_of
from service.ml.predictors.boosting.rounds import Booster
from service.ml.predictors.boosting.splitting import BoostingParams
from service.runtime.arrays import Array
from service.runtime.progress import Progress, in_two_parts
from service.runtime.threads import in_threads

FEWEST_ROWS_TO_STOP_ON = 20
PATIENCE = 30  # Rounds.
WORTHWHILE = 0.0002  # Of the log loss of guessing: what so many rounds must save, to go on.
MANY_FEATURES, ROWS_PER_BIN, FEWEST_BINS = 200, 10, 32
ROWS_FOR_ONE_HOLDOUT = 10_000  # With fewer, rounds are chosen on every fold.
CELLS_WORTH_THREADS = 20_000  # With fewer, folds would only compete for the GIL.
ROUNDS_AT_ONCE = 5  # That each fold runs before their losses are compared.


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
        description="Find the best number of rounds on folds of the training rows, and then fit "
        "that many on all of them.",
    )
    random_thresholds: bool = Field(
        False,
        description="Each number offers a node one random threshold, not its best. That takes "
        "more rounds, and gives smoother scores.",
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
        random_thresholds: bool = False,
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
        return boost(data, params)


def boost(data: TrainingData, params: GradientBoostingParams) -> FitResult:
    """Finds the number of rounds on rows held out, and then fits that many on all the rows."""
    binned = BinnedData(data, number_bins_for(data))
    params, chosen = with_learning_rate(data, params)
    folds = binned.held_out if params.early_stopping else []
    folds = [held for held in folds if leaves_every_class(held, data.labels)]
    if data.order is not None or len(data.labels) >= ROWS_FOR_ONE_HOLDOUT:
        folds = folds[-1:]
    if (n_held := sum(int(held.sum()) for held in folds)) < FEWEST_ROWS_TO_STOP_ON:
        folds = []
    of_folds, of_all = in_two_parts(data.progress, len(folds) / (len(folds) + 1))
    fold_models = []
    if folds:
        fits, n_rounds = boost_folds(data._replace(progress=of_folds), binned, params, folds)
        fold_models = [
            FoldModel(fit.predictor, held) for fit, held in zip(fits, folds, strict=True)
        ]
        reason = f"It had the lowest log loss on {n_held:,} training rows, held out for this."
        chosen.append(Choice(parameter="n_estimators", value=n_rounds, reason=reason))
        params = params.model_copy(update={"n_estimators": n_rounds})
    no_rows = np.zeros(len(data.labels), bool)
    (fit,), _ = boost_folds(data._replace(progress=of_all), binned, params, [no_rows])
    return fit._replace(chosen=tuple(chosen), fold_models=tuple(fold_models))


def number_bins_for(data: TrainingData) -> int:
    """Wide, short data gets coarser bins, since each costs time at every node."""
    n_rows, n_features = data.matrix.shape
    coarse = min(max(n_rows // ROWS_PER_BIN, FEWEST_BINS), MAX_NUMBER_BINS)
    return coarse if n_features > MANY_FEATURES else MAX_NUMBER_BINS


def with_learning_rate(
    data: TrainingData, params: GradientBoostingParams
) -> tuple[GradientBoostingParams, list[Choice]]:
    """The parameters with a number in place of `auto`, and that choice if it was made."""
    if params.learning_rate != "auto":
        return params, []
    rate = 0.03 * (len(data.labels) / 1000) ** 0.25 * (2 if len(data.precedence) > 2 else 1)
    reason = "More rows, and more classes, bear larger steps."
    choice = Choice(parameter="learning_rate", value=round(min(rate, 0.2), 3), reason=reason)
    return with_choices(params, [choice]), [choice]


def boost_folds(
    data: TrainingData, binned: BinnedData, params: GradientBoostingParams, folds: list[Array]
) -> tuple[list[FitResult], int]:
    """A booster for each fold, fitted without it, and the number of rounds that they all have.

    They stop together, on the loss of all the held rows, which is steadier than any one fold's.
    """
    columns, n_columns = columns_of(binned.training_set.features), len(binned.columns.source)
    n_rows, n_classes = len(data.labels), len(data.precedence)
    limits = BoostingParams(
        max(min(params.max_leaf_nodes, n_rows // params.min_samples_leaf), 2),
        params.max_depth or params.max_leaf_nodes,
        params.min_samples_leaf,
        math.ceil(params.max_features * n_columns),
        float(params.l2_regularization),
        float(params.learning_rate),
        params.random_thresholds,
    )
    n_jobs = data.n_jobs if len(folds) == 1 else 1  # Threads go to the folds, or else the classes.
    boosters = [
        Booster(columns, data.labels, data.weights, held, n_classes, limits, seed, n_jobs)
        for held, seed in zip(folds, data.random.integers(2**63, size=len(folds)), strict=True)
    ]
    n_rounds = _run_rounds(data, boosters, [data.weights[held].sum() for held in folds], params)
    return [binned.as_fit(*b.forest(n_rounds), b.intercept) for b in boosters], n_rounds


def _run_rounds(
    data: TrainingData,
    boosters: list[Booster],
    held_weights: list[float],
    params: GradientBoostingParams,
) -> int:
    """Adds rounds for as long as they help the held rows, and returns the best number of them."""
    most, n_done = params.n_estimators, 0
    stops_early = params.early_stopping and sum(held_weights) > 0
    worthwhile = WORTHWHILE * entropy(np.bincount(data.labels, data.weights))
    n_jobs = data.n_jobs if data.matrix.size > CELLS_WORTH_THREADS else 1
    while n_done < most:
        count = min(ROUNDS_AT_ONCE, most - n_done)
        in_threads(partial(Booster.add_rounds, count=count), boosters, n_jobs)
        n_done += count
        # With early stopping the end is not known, so the share done only creeps towards it.
        data.progress(max(n_done / most, n_done / (n_done + 5 * PATIENCE) * stops_early))
        if stops_early:
            losses = np.average([booster.losses for booster in boosters], 0, held_weights)
            if n_done > PATIENCE and losses.min() > losses[:-PATIENCE].min() - worthwhile:
                break
    return max(int(losses.argmin()), 1) if stops_early else most


def fit_and_score(
    learner: Learner, rows: Rows, splits: InnerSplits, progress: Progress
) -> ScoredFit:
    """The fits that found the number of rounds have scored their folds. Without them, it refits."""
    if not cast(GradientBoostingParams, learner.params).early_stopping:
        return parallel_refits(learner, rows, splits, progress)
    fit = learner.fit(rows, splits, progress)
    return scored_by(fit.fold_models, fit, rows, learner.n_jobs, fit.cross_fit)


GRADIENT_BOOSTING = Algorithm(
    "gradient_boosting",
    "Often the best single model on large data.",
    GradientBoostingClassifier,
    fit_and_score,
    {"learning_rate": 0.05, "max_leaf_nodes": 8},
    {
        "max_leaf_nodes": [4, 8, 16, 64],
        "max_features": [0.15, 0.3, 0.6],
        "l2_regularization": [0.3, 3, 30],
        "random_thresholds": [False, True],
    },
)
