"""What a model remembers of its inputs.

Rows to score are read by this schema, so their types are never guessed afresh.
"""

from collections.abc import Collection, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from service.ml.features.binning import has_rare_levels
from service.ml.features.levels import UNSEEN, LevelFinder
from service.reading.columns import Notation
from service.reading.options import Decimal, FileOptions
from service.reading.values.dates import as_iso
from service.runtime.arrays import Array
from service.runtime.progress import Progress, unobserved

QUANTILES = np.r_[0.01, np.arange(1, 20) / 20, 0.99]  # 1%, 5%, 10%, ..., 95%, 99%
# How far past either end of the training range a number may lie without a warning, as a share of
# that range.
FAR_BEYOND = 0.25
FeatureType = Literal["numeric", "categorical", "date"]


class Feature(BaseModel):
    """One input of a model, and what its values were like in training.

    In the matrix, a number is itself, a date is days since 1970, and a level is its index in
    `levels`. A missing value is NaN.
    """

    name: str
    type: FeatureType
    notation: Notation = Notation()
    levels: list[str] = []
    levels_decimal: Decimal | None = None  # The decimal mark, if the levels are numbers.
    pools_rare_levels: bool = False  # If so, an unseen level is scored as one of the rare ones.
    low: float | None = None
    high: float | None = None
    typical: float | None = None  # The median, or the index of the commonest level.
    # The median size of the numbers that are not zero, which tells shares from percentages. Models
    # of artifact format 1 lack it.
    magnitude: float | None = None
    has_missing: bool = False
    # Codes among the numbers, such as -9, that are not quantities.
    special_values: list[float] = []
    unseen_special_values: list[float] = []  # Those that no training row had.
    quantiles: list[float] = []  # Of the values that are not special, at QUANTILES.
    level_counts: list[int] = []

    def level_finder(self, markers: Collection[str]) -> LevelFinder:
        """A lookup of this feature's levels, in which the texts in `markers` mean missing."""
        return LevelFinder(self.levels, markers, self.levels_decimal)

    def shown(self, value: float | None) -> Any:
        """Converts a value in the matrix back to the form in which a client would write it."""
        if value is None or np.isnan(value):
            return None
        if self.type == "categorical":
            return self.levels[int(value)]
        if self.type == "date":
            return as_iso(value)
        return int(value) if float(value).is_integer() and abs(value) < 2**53 else float(value)

    def plausible(self) -> tuple[float, float]:
        """The lowest and highest values in the matrix that do not count as novel."""
        if self.type == "categorical":
            return UNSEEN if self.pools_rare_levels else 0, np.inf
        if self.low is None or self.high is None:
            return -np.inf, np.inf
        margin = FAR_BEYOND * (self.high - self.low)
        lowest = self.low - margin
        if self.type == "numeric" and self.low >= 0:
            # Also novel are a negative number where training had none, and a number under a tenth
            # of the minimum, which suggests a fraction sent in place of a percentage.
            lowest = max(lowest, self.low / 10 if self.low >= 2 else 0)
        return lowest, self.high + margin


class Schema(BaseModel):
    """A model's features, in the order of the matrix's columns, and how its file was read."""

    features: list[Feature]
    options: FileOptions = FileOptions()  # The training file's missing markers and formats.
    # What a file to score may be in, besides Unicode: the training file's code page, or none for
    # any. Models of artifact format 1 did not store it, and knew these two.
    code_pages: list[str] = ["cp1252", "cp949"]
    separator: str | None = None  # The one that the training file's upload had to name.
    header: bool = True  # Whether the training file had one.
    # The numbers of columns that a file to score may have if it has no header.
    widths: list[int] = []
    identifiers: list[str] = []  # The names of the training file's identifier columns.

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def factors(self) -> list[int]:
        """The indices of the categorical features."""
        return [at for at, is_factor in enumerate(self.is_factor) if is_factor]

    @property
    def is_factor(self) -> Array:
        return np.array([feature.type == "categorical" for feature in self.features])

    def of(self, features: Sequence[Feature]) -> "Schema":
        """A copy of this schema with other features."""
        return self.model_copy(update={"features": list(features)})

    def json_schema(self) -> dict[str, Any]:
        """The JSON Schema of one row to score."""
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


def fit_to_rows(
    schema: Schema, matrix: Array, rows: Array, progress: Progress = unobserved
) -> Schema:
    """A copy of the schema whose levels, ranges and quantiles come from these rows alone.

    Levels that these rows lack are dropped. The whole matrix is recoded in place to match, so that
    those levels become UNSEEN.
    """
    features = []
    for at, feature in enumerate(schema.features):
        progress(at / len(schema.features))
        values = matrix[:, at][rows]
        present = values[~np.isnan(values)]
        statistics: dict[str, Any] = {"has_missing": len(present) < len(values)}
        statistics["unseen_special_values"] = [
            code for code in feature.special_values if code not in present
        ]
        if feature.type == "categorical":
            counts = np.bincount(present.astype(np.int64), minlength=len(feature.levels))
            seen = np.flatnonzero(counts)
            statistics["levels"] = [feature.levels[code] for code in seen]
            statistics["level_counts"] = counts[seen].tolist()
            statistics["pools_rare_levels"] = has_rare_levels(counts[seen])
            statistics["typical"] = float(counts[seen].argmax()) if len(seen) else None
            if len(seen) < len(counts):
                codes = np.append(np.where(counts > 0, np.cumsum(counts > 0) - 1, UNSEEN), np.nan)
                matrix[:, at] = codes[np.nan_to_num(matrix[:, at], nan=-1).astype(np.int64)]
        elif len(ordinary := np.sort(present[~np.isin(present, feature.special_values)])):
            statistics["typical"] = float(ordinary[len(ordinary) // 2])
            if len(sizes := abs(ordinary[ordinary != 0])):
                statistics["magnitude"] = float(np.sort(sizes)[(len(sizes) - 1) // 2])
            statistics["low"], statistics["high"] = float(ordinary[0]), float(ordinary[-1])
            statistics["quantiles"] = ordinary[
                (QUANTILES * len(ordinary)).astype(np.int64)
            ].tolist()
        features.append(feature.model_copy(update=statistics))
    return schema.of(features)
