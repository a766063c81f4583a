"""An algorithm with all its settings, ready to fit any rows of one problem."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from service.ml.algorithms.base import Choice, FitResult, TrainingData
from service.ml.algorithms.params import Params
from service.ml.features.binning import Specials
from service.ml.features.labelled import Rows
from service.ml.predictors.rowwise import tie_precedence
from service.runtime.arrays import Array
from service.runtime.progress import Progress, unobserved

Learn = Callable[[TrainingData, Any], FitResult]
"""An algorithm itself: from training data and the algorithm's own `Params` to a predictor."""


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
        self, rows: Rows, holdout: Array | None = None, progress: Progress = unobserved
    ) -> FitResult:
        """Fits with the weights scaled to a mean of 1, so that their unit changes no penalty."""
        if rows.weights is not None:
            rows = rows._replace(weights=rows.weights / rows.weights.mean())
        return self.learn(self.training_data(rows, holdout, progress), self.params)

    def training_data(
        self, rows: Rows, holdout: Array | None = None, progress: Progress = unobserved
    ) -> TrainingData:
        """The rows with their class weights applied, and a fresh generator from the seed."""
        matrix, labels, weights = rows
        weights = np.ones(len(labels)) if weights is None else weights
        by_class = self.class_weights[labels]
        if self.balances_classes:
            totals = np.bincount(labels, weights)
            by_class = totals.sum() / np.count_nonzero(totals) / totals[labels]
        return TrainingData(
            matrix,
            self.is_factor,
            self.specials,
            self.directions,
            labels,
            weights * by_class,
            tie_precedence(labels, len(self.class_weights)),
            holdout,
            np.random.default_rng(check_random_state(self.random_state).randint(2**31)),
            self.n_jobs,
            progress,
        )

    def with_params(self, chosen: Sequence[Choice], **changes: Any) -> Self:
        """With what an earlier fit has chosen in place of `auto`, and any other changes."""
        values = {choice.parameter: choice.value for choice in chosen} | changes
        return replace(self, params=self.params.model_copy(update=values))
