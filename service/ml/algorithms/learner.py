"""An algorithm with all its settings, ready to fit any rows of one problem."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils import check_random_state

from service.ml.algorithms.base import Choice, FitResult, TrainingData, with_choices
from service.ml.algorithms.params import Params
from service.ml.features.binning import Specials
from service.ml.features.labelled import Rows
from service.ml.predictors.rowwise import tie_precedence
from service.runtime.arrays import Array
from service.runtime.progress import Progress, unobserved

Learn = Callable[[TrainingData, Any], FitResult]
"""An algorithm itself: from training data and the algorithm's own `Params` to a predictor."""


class InnerSplits(NamedTuple):
    """How a model's own training rows may be split. Each mask is bool (rows,)."""

    order: Array | None = None  # As in `TrainingData`. None if the rows are independent.
    holdout: Array | None = None  # The rows to tune on, where a random choice of them would leak.
    folds: Sequence[Array] = ()  # Empty if no scores are wanted that would take a further fit.


AT_RANDOM = InnerSplits()


@dataclass(frozen=True)
class Learner:
    """The service and the scikit-learn estimators both fit through this."""

    learn: Learn
    params: Params
    is_factor: Array  # These three are as in `TrainingData`.
    specials: Specials
    directions: Array
    class_weights: Array  # float64 (classes,)
    balances_classes: bool  # If so, each fit weighs the classes equally instead.
    random_state: Any
    n_jobs: int | None

    def fit(
        self, rows: Rows, splits: InnerSplits = AT_RANDOM, progress: Progress = unobserved
    ) -> FitResult:
        """Fits with the weights scaled to a mean of 1, so that their unit changes no penalty."""
        if rows.weights is not None:
            rows = rows._replace(weights=rows.weights / rows.weights.mean())
        return self.learn(self.training_data(rows, splits, progress), self.params)

    def training_data(
        self, rows: Rows, splits: InnerSplits = AT_RANDOM, progress: Progress = unobserved
    ) -> TrainingData:
        """The rows with their class weights applied, and a fresh generator from the seed."""
        matrix, labels, weights = rows
        weights = np.ones(len(labels)) if weights is None else weights
        by_class = self.class_weights
        if self.balances_classes:
            totals = np.bincount(labels, weights, len(by_class))
            by_class = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
        return TrainingData(
            matrix,
            self.is_factor,
            self.specials,
            self.directions,
            labels,
            weights * by_class[labels],
            by_class,
            tie_precedence(labels, len(self.class_weights)),
            splits.holdout,
            splits.order,
            np.random.default_rng(check_random_state(self.random_state).randint(2**31)),
            self.n_jobs,
            progress,
        )

    def with_params(self, chosen: Sequence[Choice]) -> Self:
        """With what an earlier fit has chosen in place of `auto`."""
        return replace(self, params=with_choices(self.params, chosen))
