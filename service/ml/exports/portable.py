"""A model as a scikit-learn-style object that takes data frames, for saving with joblib."""

import io
import math
import warnings
from datetime import date
from decimal import Decimal
from typing import Any

import joblib
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from service.ml.model import Model
from service.runtime.arrays import Array


class PortableModel(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Reads a pandas or polars frame by the service's rules, and gives the service's answers.

    It is pickled as the artifact's bytes alone, so it opens in any release that reads those.
    Saved files name this class by its module, so it must not move.
    """

    def __init__(self, artifact: bytes) -> None:
        self.artifact, self._model = artifact, Model.from_bytes(artifact)
        self.classes_ = np.array(self._model.classes)
        self.feature_names_in_ = np.array(self._model.description.inputs.names, object)
        self.n_features_in_ = len(self.feature_names_in_)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.artifact,)

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"PortableModel(predicting {self._model.description.target.name!r})"

    def fit(self, X: Any, y: Any = None) -> None:
        raise TypeError("An exported model is trained already. See service.estimators.")

    def predict_proba(self, X: Any) -> Array:
        """Raises for an absent feature or an unreadable value, and warns as the service does."""
        if not hasattr(X, "columns"):
            raise TypeError("Give a pandas or polars frame: features are matched by name.")
        encoder, labels = self._model.encoder, list(X.columns)
        names = self._model.description.inputs.names
        columns = [
            map(_plain, X[labels[at]].to_list()) for at in encoder.locate(list(map(str, labels)))
        ]
        rows = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        matrix = encoder.from_json(rows).checked()
        for warning in self._model.novelty.notices(matrix, most=5):
            warnings.warn(
                f"Row {warning['row']}: " * bool(warning["row"]) + warning["message"], stacklevel=2
            )
        return self._model.predict_proba(matrix) if rows else np.zeros((0, len(self.classes_)))

    def predict(self, X: Any) -> Array:
        return np.array(self._model.labels(self.predict_proba(X)))


def _plain(value: Any) -> Any:
    if type(value) in (str, int, bool, type(None)):
        return value
    if isinstance(value, float | Decimal | np.number):
        return float(value) if not math.isinf(value) else "inf"
    return value.isoformat() if isinstance(value, date) else str(value)  # NaT and NA are markers.


def to_joblib(model: Model) -> bytes:
    """The bytes of a file that `joblib.load` turns into a `PortableModel`."""
    file = io.BytesIO()
    joblib.dump(PortableModel(model.to_bytes()), file)
    return file.getvalue()
