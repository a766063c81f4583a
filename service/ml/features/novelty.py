"""Finds values unlike any in training: unseen levels, and numbers far outside the range."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from service.errors import MOST_NOTICES, Notice, capped, notice
from service.ml.features.ranges import any_outside
from service.ml.features.schema import Feature, Schema
from service.runtime.arrays import Array


class _NoveltyKind(NamedTuple):
    code: str
    phrase: str  # Completes "12 rows have ...", in a summary.
    # The warning for one row. Any `{}` are filled with the ends of the training range.
    complaint: str


_SPECIAL = _NoveltyKind(
    "unseen_level", "an unseen special value", "has a special value that no training row had."
)
_LEVEL = _NoveltyKind(
    "unseen_level",
    "an unseen level",
    "has a level not seen in training. It was scored as a typical one.",
)
_NUMBER = _NoveltyKind(
    "out_of_range",
    "a value far out of range",
    "is far outside the training range, {} to {}. Check its unit.",
)


class Novelty:
    """Warns of novel values, by the same rules for scores, decisions, batches and evaluations."""

    def __init__(self, schema: Schema) -> None:
        self._features = schema.features
        self._lowest, self._highest = np.array([f.plausible() for f in schema.features]).T.copy()
        self._with_special_values = [
            (at, f) for at, f in enumerate(schema.features) if f.special_values
        ]

    def marks(self, matrix: Array) -> Array:
        """bool (rows, features): which values are novel. A missing value never is."""
        is_novel: Array = (matrix < self._lowest) | (matrix > self._highest)
        for at, feature in self._with_special_values:
            is_novel[:, at] &= (matrix[:, at, None] != feature.special_values).all(axis=1)
            is_novel[:, at] |= (matrix[:, at, None] == feature.unseen_special_values).any(axis=1)
        return is_novel

    def notices(self, matrix: Array, most: int | None = MOST_NOTICES) -> list[Notice]:
        """A warning for each novel value, up to `most`, and then one that counts the rest."""
        if not self._with_special_values and not any_outside(matrix, self._lowest, self._highest):
            return []
        novel_cells = np.argwhere(self.marks(matrix))
        notices = [
            _notice_of(self._features[at], row + 1, matrix[row, at])
            for row, at in novel_cells[:most].tolist()
        ]
        return capped(notices, len(novel_cells))

    def summary(self, matrix: Array) -> list[Notice]:
        """The same warnings for a whole dataset: one for each feature and kind, with a count."""
        notices, marks = [], self.marks(matrix)
        for at, feature in enumerate(self._features):
            counts = Counter(
                _kind_of(feature, value) for value in matrix[marks[:, at], at].tolist()
            )
            for kind, count in counts.items():
                message = f"{count:,} rows have {kind.phrase} in {feature.name!r}."
                notices.append(notice(kind.code, message, feature.name))
        return notices


def _kind_of(feature: Feature, value: float) -> _NoveltyKind:
    if value in feature.special_values:
        return _SPECIAL
    return _LEVEL if feature.type == "categorical" else _NUMBER


def _notice_of(feature: Feature, row: int, value: float) -> Notice:
    kind = _kind_of(feature, value)
    complaint = kind.complaint.format(feature.shown(feature.low), feature.shown(feature.high))
    return notice(kind.code, f"{feature.name!r} {complaint}", feature.name, row)
