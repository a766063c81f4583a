"""The scikit-learn estimator contract, kept once for every algorithm."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from service.ml.algorithms.params import Params
from service.ml.arrays import Array, Progress, unobserved
from service.ml.classes import likeliest, tie_precedence
from service.ml.trees.ensemble import TreeEnsemble


class Task(NamedTuple):
    """A checked training problem. Every row has a weight above zero."""

    matrix: Array  # float64 (rows, features): NaN is missing, and a factor holds level codes
    is_factor: Array  # bool (features,)
    labels: Array  # int64 (rows,): positions in `classes_`
    weights: Array  # float64 (rows,): row weights times class weights
    precedence: Array
    random: np.random.Generator
    n_jobs: int | None
    progress: Progress


class Fit(NamedTuple):
    predictor: TreeEnsemble
    gains: Array  # float64 (features,): Gini gain, weighted by tree weight
    bags: Array | None = None  # packed bits (members, rows): which rows each member drew
    stop_reason: str | None = None  # Why there are fewer members than were asked for.


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Takes numbers, with NaN for missing. `categorical_features` lists the factors' positions.

    After `fit`, `predictor_` is the model as plain arrays, and `bags_` tells which rows each
    member drew, where members draw samples.
    """

    Params: ClassVar[type[Params]]
    class_weight: Any
    categorical_features: Any
    n_jobs: int | None
    random_state: Any

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Stores the arguments of `__init__` untouched, as scikit-learn's contract asks."""
        for name in self._get_param_names():
            setattr(self, name, arguments[name])

    def _fit(self, task: Task, params: Any) -> Fit:
        raise NotImplementedError

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, progress: Progress = unobserved
    ) -> Self:
        params = self._checked_params()
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if not (has_weight := weights > 0).all():
            X, y, labels, weights = (part[has_weight] for part in (X, y, labels, weights))
        if len(np.unique(labels)) < 2:
            raise ValueError("Training needs two classes with weight, and there is one class.")
        is_factor = np.zeros(X.shape[1], bool)
        if self.categorical_features is not None:
            is_factor[list(self.categorical_features)] = True
        self.precedence_ = tie_precedence(labels, len(self.classes_))
        weights = weights / weights.max()
        weights *= self._class_weights(y, labels, weights)
        seed = check_random_state(self.random_state).randint(2**31)
        random = np.random.default_rng(seed)
        task = Task(X, is_factor, labels, weights, self.precedence_, random, self.n_jobs, progress)
        self.predictor_, gains, self.bags_, self.stop_reason_ = self._fit(task, params)
        self.feature_importances_ = gains / (gains.sum() or 1)
        return self

    def _checked_params(self) -> Any:
        # Class weights are keyed by labels of any type here, so scikit-learn checks them.
        names = self.Params.model_fields.keys() - {"class_weight"}
        given = {name: getattr(self, name) for name in names}
        plain = {name: v.item() if isinstance(v, np.generic) else v for name, v in given.items()}
        return self.Params(**plain)

    def _class_weights(self, y: Array, labels: Array, weights: Array) -> Any:
        if self.class_weight == "balanced":
            return 1 / np.bincount(labels, weights)[labels]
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
