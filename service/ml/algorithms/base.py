"""What every algorithm learns from, and what it gives back."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel, Field

from service.ml.algorithms.stratifying import INNER_HOLDOUT, stratified_positions
from service.ml.features.binning import Specials
from service.ml.features.level_rates import NO_CROSS_FIT, CrossFit
from service.ml.predictors.bags import NO_BAGS
from service.ml.predictors.base import Predictor
from service.runtime.arrays import Array
from service.runtime.progress import Progress, unobserved

N_FOLDS = 5
AnyParams = TypeVar("AnyParams", bound=BaseModel)


class TrainingData(NamedTuple):
    """Checked rows, and all else that one fit needs. Every row has a weight above zero."""

    matrix: Array  # float64 (rows, features): NaN is missing, and a factor holds level codes
    is_factor: Array  # bool (features,)
    specials: Specials
    directions: Array  # int64 (features,): 1 or -1 where class 1's share may only rise or fall
    labels: Array  # int64 (rows,): each row's class, from 0
    weights: Array  # float64 (rows,): row weights times class weights
    class_weights: Array  # float64 (classes,)
    precedence: Array  # int64 (classes,): the classes in the order in which they win ties
    holdout: Array | None  # bool (rows,): the rows to tune on, where random ones would leak
    order: Array | None  # float64 (rows,): sorts the rows by time, or keeps groups together
    random: np.random.Generator
    n_jobs: int | None
    progress: Progress

    def take(self, rows: Array) -> "TrainingData":
        """Some of the rows, for a trial fit. It has its own random draws, and no progress."""
        subset = {name: getattr(self, name)[rows] for name in ("matrix", "labels", "weights")}
        (random,) = self.random.spawn(1)
        subset["order"] = None if self.order is None else self.order[rows]
        return self._replace(**subset, holdout=None, random=random, progress=unobserved)

    def folds(self) -> Array:
        """int64 (rows,): deals the rows into `N_FOLDS`, by class, or else by group or time."""
        if self.order is None:
            placed = stratified_positions(self.labels, self.random.spawn(1)[0])
        else:
            placed = np.searchsorted(np.sort(self.order), self.order) / len(self.order)
        folds: Array = (placed * N_FOLDS).astype(np.int64)
        return folds if np.ptp(folds) else np.arange(len(folds)) % N_FOLDS  # As with two rows.

    def tuning_holdout(self) -> Array:
        """bool (rows,): the rows to tune on. By default, a random fifth of each class."""
        if self.holdout is not None:
            return self.holdout
        # From a generator of its own, so that asking changes no other draw.
        return stratified_positions(self.labels, self.random.spawn(1)[0]) >= 1 - INNER_HOLDOUT


class Choice(BaseModel):
    """A setting that the request left open, and what the model took for it."""

    parameter: str = Field(description="The parameter.")
    value: int | float | str = Field(description="What was chosen.")
    reason: str = Field(description="How it was chosen.")


def with_choices(params: AnyParams, chosen: Iterable[Choice]) -> AnyParams:
    """The parameters with what was chosen in place of `auto`."""
    return params.model_copy(update={choice.parameter: choice.value for choice in chosen})


class Member(BaseModel):
    """One kind of model in a blend."""

    algorithm: str = Field(description="Its algorithm.")
    params: dict[str, Any] = Field(description="Its parameters, with what `auto` stood for.")
    weight: float = Field(description="Its share of the blend. With 0 it was left out.")
    auc: float | None = Field(description="Its own AUC, on the rows that each fit left out.")
    trees: int = Field(description="How many trees it has in the blend.")


class FoldModel(NamedTuple):
    """A model with the final parameters, fitted without some rows so that it can score them."""

    predictor: Predictor
    held: Array  # bool (rows,)


class FitResult(NamedTuple):
    """What one fit made."""

    predictor: Predictor
    gains: Array | None  # float64 (features,): the trees' gain, weighted by tree weight
    bags: Array = NO_BAGS  # packed bits (members, rows): which rows each member drew
    stop_reason: str | None = None  # Why there are fewer members than were asked for.
    chosen: tuple[Choice, ...] = ()
    fold_models: tuple[FoldModel, ...] = ()  # Any that the fit made along the way.
    cross_fit: CrossFit = NO_CROSS_FIT  # Apply it to training rows to score them out of sample.
    members: tuple[Member, ...] = ()  # Of a blend.

    @property
    def gain_shares(self) -> Array | None:
        """Each feature's share of the gain: scikit-learn's `feature_importances_`."""
        return None if self.gains is None else self.gains / (self.gains.sum() or 1)
