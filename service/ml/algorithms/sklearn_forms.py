"""Reads an estimator's arguments in the forms that scikit-learn's own estimators take."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from service.ml.features.binning import Specials
from service.runtime.arrays import Array

MOST_ROWS_WITHOUT_STOPPING = 10_000  # What `early_stopping="auto"` means in scikit-learn.
LEAST_ROWS = {"min_samples_leaf": 1, "min_samples_split": 2}


def as_api_params(arguments: dict[str, Any], n_rows: int) -> dict[str, Any]:
    """With numpy's scalars as Python's, None as "all", and shares of the rows as counts."""
    params = {name: v.item() if isinstance(v, np.generic) else v for name, v in arguments.items()}
    for name, value in params.items():
        if name in ("max_features", "max_samples") and value is None:
            params[name] = 1.0
        elif name == "early_stopping" and value == "auto":
            params[name] = n_rows > MOST_ROWS_WITHOUT_STOPPING
        elif name in LEAST_ROWS and isinstance(value, float) and 0 < value <= 1:
            params[name] = max(math.ceil(value * n_rows), LEAST_ROWS[name])
    return params


class Columns:
    """The columns of `X`, which an argument may name by position or, in a frame, by name."""

    def __init__(self, count: int, names: Sequence[str]) -> None:
        self._count, self._positions = count, {name: at for at, name in enumerate(names)}

    def mask(self, categorical_features: Any) -> Array:
        """bool (features,), from a mask, positions or names."""
        if isinstance(categorical_features, str):
            raise ValueError(
                "`categorical_features` must be positions, column names or a mask. Give each "
                "factor as level codes, such as pandas' `Series.cat.codes`."
            )
        columns = [] if categorical_features is None else list(categorical_features)
        if columns and np.asarray(columns).dtype == bool:
            return self._one_for_each("categorical_features", columns)
        is_factor = np.zeros(self._count, bool)
        is_factor[[self._position("categorical_features", column) for column in columns]] = True
        return is_factor

    def directions(self, monotonic_cst: Any) -> Array:
        """int64 (features,) of -1, 0 and 1, from a value for each feature or from a dict."""
        values = monotonic_cst
        if monotonic_cst is None or isinstance(monotonic_cst, Mapping):
            values = [0] * self._count
            for column, direction in (monotonic_cst or {}).items():
                values[self._position("monotonic_cst", column)] = direction
        directions = self._one_for_each("monotonic_cst", values)
        if not np.isin(directions, (-1, 0, 1)).all():
            raise ValueError("`monotonic_cst` must hold only -1, 0 and 1.")
        return directions.astype(np.int64)

    def special_values(self, codes_by_column: Any) -> Specials:
        """By position, with each feature's codes in order."""
        if not isinstance(codes_by_column, Mapping | None):
            raise ValueError("`special_values` must be a dict, such as {0: [-7, -8]}.")
        return {
            self._position("special_values", column): sorted(set(codes))
            for column, codes in (codes_by_column or {}).items()
        }

    def _one_for_each(self, argument: str, values: Any) -> Array:
        if np.shape(values) != (self._count,):
            raise ValueError(f"`{argument}` needs a value for each of the {self._count} features.")
        return np.array(values)

    def _position(self, argument: str, column: Any) -> int:
        if isinstance(column, Integral) and -self._count <= int(column) < self._count:
            return int(column) % self._count
        if column not in self._positions:
            raise ValueError(f"`{argument}` names {column!r}, which is not a column of X.")
        return self._positions[column]
