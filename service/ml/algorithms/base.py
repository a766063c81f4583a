"""The scikit-learn estimator contract, kept once for every algorithm."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from service.ml.algorithms.params import Params
from service.ml.arrays import Array
from service.ml.predictor import NO_BAGS, Predictor
from service.ml.progress import Progress, unobserved
from service.ml.rowwise import likeliest, tie_precedence
from service.ml.splits import INNER_HOLDOUT, positions
from service.ml.trees.binning import Specials


class Task(NamedTuple):
    """A checked training problem. Every row has a weight above zero."""

    matrix: Array  # float64 (rows, features): NaN is missing, and a factor holds level codes
    is_factor: Array  # bool (features,)
    specials: Specials
    directions: Array  # int64 (features,): 1 or -1 where class 1's share may only rise or fall
    labels: Array  # int64 (rows,): positions in `classes_`
    weights: Array  # float64 (rows,): row weights times class weights
    precedence: Array
    holdout: Array | None  # bool (rows,): the rows to make choices on, where random ones would leak
    random: np.random.Generator
    n_jobs: int | None
    progress: Progress
    wants_trial: bool  # Even one that takes a fit of its own.

    def take(self, rows: Array) -> "Task":
        """For a trial on some of the rows, which reports no progress."""
        own = {name: getattr(self, name)[rows] for name in ("matrix", "labels", "weights")}
        (random,) = self.random.spawn(1)
        return self._replace(**own, holdout=None, random=random, progress=unobserved)

    def held_for_choosing(self) -> Array:
        """The given holdout, or else a random fifth of each class."""
        if self.holdout is not None:
            return self.holdout
        # From a generator of its own, so that asking changes no other draw.
        return positions(self.labels, self.random.spawn(1)[0]) >= 1 - INNER_HOLDOUT


class Choice(BaseModel):
    """A setting that the request left open, and what the model took for it."""

    parameter: str = Field(description="The parameter.")
    value: int | float | str = Field(description="What was chosen.")
    reason: str = Field(description="How it was chosen.")


class Trial(NamedTuple):
    """A model with the final parameters, fitted on all the rows but those held."""

    predictor: Predictor
    held: Array  # bool (rows,)


class Fit(NamedTuple):
    predictor: Predictor
    gains: Array | None  # float64 (features,): the trees' gain, weighted by tree weight
    bags: Array = NO_BAGS  # packed bits (members, rows): which rows each member drew
    stop_reason: str | None = None  # Why there are fewer members than were asked for.
    chosen: tuple[Choice, ...] = ()
    trial: Trial | None = None


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Takes numbers, with NaN for missing. Three arguments name features by their position.

    `categorical_features` lists the factors. `special_values` maps a number to the codes in it that
    are each a case of their own. `monotonic_cst` maps a number to 1 or -1, the only way in which it
    may move the second class's probability.

    After `fit`, `predictor_` is the model as plain arrays, and `bags_` tells which rows each
    member drew, where members draw samples.
    """

    Params: ClassVar[type[Params]]
    shares_wander: ClassVar[bool] = False  # Each fit's shares have an offset of their own.
    fits_side_by_side: ClassVar[bool] = False  # A fit takes one thread, and releases the GIL.
    class_weight: Any
    categorical_features: Any
    special_values: Any
    n_jobs: int | None
    random_state: Any

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Stores the arguments of `__init__` untouched, as scikit-learn's contract asks."""
        for name in self._get_param_names():
            setattr(self, name, arguments[name])

    def _fit(self, task: Task, params: Any) -> Fit:
        raise NotImplementedError

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        holdout: Array | None = None,
        progress: Progress = unobserved,
        wants_trial: bool = False,
    ) -> Self:
        params = self._checked_params()
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if not (has_weight := weights > 0).all():
            X, y, labels, weights = (part[has_weight] for part in (X, y, labels, weights))
            holdout = None if holdout is None else holdout[has_weight]
        if not np.ptp(labels):
            raise ValueError("Training needs two classes with weight, and there is one class.")
        self.precedence_ = tie_precedence(labels, len(self.classes_))
        task = Task(
            X,
            *self._kinds_of_features(params),
            labels,
            weights * self._class_weights(y, labels, weights),
            self.precedence_,
            holdout,
            np.random.default_rng(check_random_state(self.random_state).randint(2**31)),
            self.n_jobs,
            progress,
            wants_trial,
        )
        fit = self._fit(task, params)
        self.predictor_, gains, self.bags_, self.stop_reason_, self.chosen_, self.trial_ = fit
        if gains is not None:
            self.feature_importances_ = gains / (gains.sum() or 1)
        return self

    def _kinds_of_features(self, params: Any) -> tuple[Array, Specials, Array]:
        is_factor = np.zeros(self.n_features_in_, bool)
        if self.categorical_features is not None:
            is_factor[list(self.categorical_features)] = True
        directions = np.zeros(self.n_features_in_, np.int64)
        for feature, direction in (getattr(self, "monotonic_cst", None) or {}).items():
            directions[feature] = np.sign(direction)
        if directions.any() and not (params.can_be_monotone and len(self.classes_) == 2):
            raise ValueError("`monotonic_cst` needs trees and two classes.")
        specials = {at: sorted(set(codes)) for at, codes in (self.special_values or {}).items()}
        if directions[is_factor].any() or is_factor[list(specials)].any():
            raise ValueError("A factor can be neither monotone nor have special values.")
        return is_factor, specials, directions

    def _checked_params(self) -> Any:
        # Class weights are keyed by labels of any type here, so scikit-learn checks them.
        names = self.Params.model_fields.keys() - {"class_weight"}
        given = {name: getattr(self, name) for name in names}
        plain = {name: v.item() if isinstance(v, np.generic) else v for name, v in given.items()}
        return self.Params(**plain)

    def _class_weights(self, y: Array, labels: Array, weights: Array) -> Any:
        if self.class_weight == "balanced":
            totals = np.bincount(labels, weights)
            return totals.sum() / np.count_nonzero(totals) / totals[labels]
        return 1.0 if self.class_weight is None else compute_sample_weight(self.class_weight, y)

    def predict_proba(self, X: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False)
        return self.predictor_.predict(X, n_jobs=self.n_jobs)

    def predict(self, X: Any) -> Array:
        chosen = likeliest(self.predict_proba(X), self.precedence_)
        return np.asarray(self.classes_[chosen])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


@dataclass(frozen=True)
class Algorithm:
    name: str
    summary: str
    estimator: type[Classifier]
    example_params: dict[str, Any]
    search_space: dict[str, list[Any]] = field(default_factory=dict)
