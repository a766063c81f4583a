"""The scikit-learn estimator contract, kept once for every algorithm."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from service.ml.algorithms import sklearn_forms
from service.ml.algorithms.base import FitResult, TrainingData
from service.ml.algorithms.learner import Learner
from service.ml.algorithms.params import Params
from service.ml.features.labelled import Rows
from service.ml.predictors.rowwise import likeliest
from service.runtime.arrays import Array


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Takes numbers, with NaN for missing. Three arguments say more about the features.

    - `categorical_features`: the factors, as positions, column names or a mask.
    - `monotonic_cst`: 1 or -1 where the second class's probability may only rise or only fall, as
      a list with a value for each feature, or a dict by position or name.
    - `special_values`: a dict, by position or name, of the codes that are each a case of their own.

    After `fit`, `predictor_` is the model as plain arrays, `chosen_` has what `auto` stood for, and
    `bags_` tells which rows each member drew, where members draw samples.
    """

    Params: ClassVar[type[Params]]
    class_weight: Any
    categorical_features: Any
    special_values: Any
    n_jobs: int | None
    random_state: Any

    @staticmethod
    def learn(data: TrainingData, params: Any) -> FitResult:
        """The algorithm itself, on checked data. The service calls it without an estimator."""
        raise NotImplementedError

    def _store_arguments(self, arguments: dict[str, Any]) -> None:
        """Stores the arguments of `__init__` untouched, as scikit-learn's contract asks."""
        for name in self._get_param_names():
            setattr(self, name, arguments[name])

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learns from the rows whose weight is above zero."""
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
        self.classes_, labels = np.unique(y, return_inverse=True)
        rows = Rows(X, labels, weights)
        if not weights.all():
            rows = rows.take(weights > 0)
        if not np.ptp(rows.labels):
            raise ValueError("Training needs two classes with weight, and there is one class.")
        if self.Params().is_scorecard and len(self.classes_) > 2:
            raise ValueError("Only binary classification is supported by a scorecard.")
        learner = self._learner(y, len(rows.labels))
        data = learner.training_data(rows)
        fit = self.learn(data, learner.params)
        self.predictor_, self.bags_, self.precedence_ = fit.predictor, fit.bags, data.precedence
        self.stop_reason_, self.chosen_ = fit.stop_reason, fit.chosen
        self.members_ = fit.members
        if fit.gains is not None:
            self.feature_importances_ = fit.gain_shares
        return self

    def _learner(self, y: Array, n_rows: int) -> Learner:
        # Class weights are keyed by labels of any type here, so scikit-learn checks them.
        names = self.Params.model_fields.keys() - {"class_weight"}
        arguments = {name: getattr(self, name) for name in names}
        params = self.Params(**sklearn_forms.as_api_params(arguments, n_rows))
        columns = sklearn_forms.Columns(self.n_features_in_, getattr(self, "feature_names_in_", ()))
        is_factor = columns.mask(self.categorical_features)
        directions = columns.directions(getattr(self, "monotonic_cst", None))
        specials = columns.special_values(self.special_values)
        if directions.any() and not (params.can_be_monotone and len(self.classes_) == 2):
            raise ValueError("`monotonic_cst` needs trees and two classes.")
        if directions[is_factor].any() or is_factor[list(specials)].any():
            raise ValueError("A factor can be neither monotone nor have special values.")
        return Learner(
            self.learn,
            params,
            is_factor,
            specials,
            directions,
            compute_class_weight(self.class_weight, classes=self.classes_, y=y),
            self.class_weight == "balanced",
            self.random_state,
            self.n_jobs,
        )

    def predict_proba(self, X: Any) -> Array:
        """(rows, classes): raw shares, which the service would go on to calibrate."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False)
        return self.predictor_.predict(X, n_jobs=self.n_jobs)

    def predict(self, X: Any) -> Array:
        """Each row's likeliest class. A tie goes to the class that had more training rows."""
        chosen = likeliest(self.predict_proba(X), self.precedence_)
        return np.asarray(self.classes_[chosen])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_class = not self.Params().is_scorecard
        return tags
