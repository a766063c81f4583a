"""A model's stored knowledge of its inputs. Rows to score are read by it, never guessed again."""

from collections.abc import Collection, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from service.ml.features.levels import UNSEEN, LevelFinder
from service.reading.columns import Notation
from service.reading.options import Decimal, FileOptions
from service.reading.values.dates import as_iso
from service.runtime.arrays import Array

QUANTILES = np.r_[0.01, np.arange(1, 20) / 20, 0.99]
FAR_BEYOND = 0.25  # Of the training range: how far past either end a number may lie.
FeatureType = Literal["numeric", "categorical", "date"]


class Feature(BaseModel):
    """In the matrix, a number is itself, a date is in days, and a level is its position."""

    name: str
    type: FeatureType
    notation: Notation = Notation()
    levels: list[str] = []
    levels_decimal: Decimal | None = None  # Where the levels are numbers: the mark in their cells.
    pools_rare_levels: bool = False  # Then a new level is scored as one more of them.
    low: float | None = None
    high: float | None = None
    typical: float | None = None  # The median, or the commonest level.
    has_missing: bool = False
    special_values: list[float] = []
    unseen_special_values: list[float] = []
    quantiles: list[float] = []  # Of its ordinary numbers, at QUANTILES.
    level_counts: list[int] = []

    def level_finder(self, markers: Collection[str]) -> LevelFinder:
        return LevelFinder(self.levels, markers, self.levels_decimal)

    def shown(self, value: float | None) -> Any:
        """A value of the matrix, as a client would write it."""
        if value is None or np.isnan(value):
            return None
        if self.type == "categorical":
            return self.levels[int(value)]
        if self.type == "date":
            return as_iso(value)
        return int(value) if float(value).is_integer() and abs(value) < 2**53 else float(value)

    def plausible(self) -> tuple[float, float]:
        """The values that are not far outside those of training."""
        if self.type == "categorical":
            return UNSEEN if self.pools_rare_levels else 0, np.inf
        if self.low is None or self.high is None:
            return -np.inf, np.inf
        margin = FAR_BEYOND * (self.high - self.low)
        lowest = self.low - margin
        if self.type == "numeric" and self.low >= 0:
            # A first negative, or a tenth of the least (a share for a percentage), is far too.
            lowest = max(lowest, self.low / 10 if self.low >= 2 else 0)
        return lowest, self.high + margin


class Schema(BaseModel):
    features: list[Feature]
    options: FileOptions = FileOptions()  # Of the training file: its markers and date pattern.
    header: bool = True
    widths: list[int] = []  # That a file to score may have, if it has no header.
    identifiers: list[str] = []

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def factors(self) -> list[int]:
        return [at for at, is_factor in enumerate(self.is_factor) if is_factor]

    @property
    def is_factor(self) -> Array:
        return np.array([feature.type == "categorical" for feature in self.features])

    def of(self, features: Sequence[Feature]) -> "Schema":
        return self.model_copy(update={"features": list(features)})

    def with_pooling(self, is_pooled: Array) -> "Schema":
        """Notes, for each feature, whether the fitted model has pooled its rare levels."""
        pairs = zip(self.features, is_pooled.tolist(), strict=True)
        return self.of([f.model_copy(update={"pools_rare_levels": pooled}) for f, pooled in pairs])

    def json_schema(self) -> dict[str, Any]:
        return {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "title": "One row to score",
            "description": "Every field must be present; null means missing. Others are ignored.",
            "type": "object",
            "properties": {feature.name: _property(feature) for feature in self.features},
            "required": self.names,
            "examples": [{f.name: f.shown(f.typical) for f in self.features}],
        }


def _property(feature: Feature) -> dict[str, Any]:
    if feature.type == "categorical":
        unseen = "as a rare one" if feature.pools_rare_levels else "with a warning"
        return {
            "type": ["string", "number", "boolean", "null"],
            "description": f"A level. One not seen in training is scored {unseen}.",
            "examples": feature.levels[:100],
        }
    seen = f"from {feature.shown(feature.low)} to {feature.shown(feature.high)} in training."
    if feature.type == "date":
        return {"type": ["string", "null"], "description": f"A date, {seen}"}
    return {"type": ["number", "string", "null"], "description": f"A number, {seen}"}


def fit_to_rows(schema: Schema, matrix: Array, rows: Array) -> Schema:
    """The schema as these rows alone show it. Recodes the matrix in place to match."""
    features = []
    for at, feature in enumerate(schema.features):
        values = matrix[rows, at]
        present = values[~np.isnan(values)]
        known: dict[str, Any] = {"has_missing": len(present) < len(values)}
        known["unseen_special_values"] = [
            code for code in feature.special_values if code not in present
        ]
        if feature.type == "categorical":
            counts = np.bincount(present.astype(np.int64), minlength=len(feature.levels))
            seen = np.flatnonzero(counts)
            known["levels"] = [feature.levels[code] for code in seen]
            known["level_counts"] = counts[seen].tolist()
            known["typical"] = float(counts[seen].argmax()) if len(seen) else None
            if len(seen) < len(counts):
                codes = np.append(np.where(counts > 0, np.cumsum(counts > 0) - 1, UNSEEN), np.nan)
                matrix[:, at] = codes[np.nan_to_num(matrix[:, at], nan=-1).astype(np.int64)]
        elif len(ordinary := np.sort(present[~np.isin(present, feature.special_values)])):
            known["typical"] = float(ordinary[len(ordinary) // 2])
            known["low"], known["high"] = float(ordinary[0]), float(ordinary[-1])
            known["quantiles"] = ordinary[(QUANTILES * len(ordinary)).astype(np.int64)].tolist()
        features.append(feature.model_copy(update=known))
    return schema.of(features)
