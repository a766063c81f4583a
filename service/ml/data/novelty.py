"""Finds the values of which a model has no experience: unseen levels and far-off numbers."""

import numpy as np

from service.errors import Notice, notice
from service.ml.arrays import Array
from service.ml.data.schema import Feature, Schema
from service.ml.rowwise import any_outside

MOST_NOTICES = 1_000


class Novelty:
    def __init__(self, schema: Schema) -> None:
        self._features = schema.features
        self._lowest, self._highest = np.array([f.plausible() for f in schema.features]).T.copy()
        self._specials = [(at, f) for at, f in enumerate(schema.features) if f.special_values]

    def marks(self, matrix: Array) -> Array:
        """bool (rows, features)."""
        is_novel: Array = (matrix < self._lowest) | (matrix > self._highest)
        for at, feature in self._specials:
            is_novel[:, at] &= (matrix[:, at, None] != feature.special_values).all(axis=1)
            is_novel[:, at] |= (matrix[:, at, None] == feature.unseen_special_values).any(axis=1)
        return is_novel

    def notices(self, matrix: Array, most: int | None = MOST_NOTICES) -> list[Notice]:
        if not self._specials and not any_outside(matrix, self._lowest, self._highest):
            return []
        places = np.argwhere(self.marks(matrix))
        notices = [
            _notice_of(self._features[at], row + 1, matrix[row, at])
            for row, at in places[:most].tolist()
        ]
        if len(places) > len(notices):
            message = f"{len(places) - len(notices):,} more warnings are not shown."
            notices.append(notice("more_warnings", message))
        return notices


def _notice_of(feature: Feature, row: int, value: float) -> Notice:
    if value in feature.special_values:
        message = f"{feature.name!r} has a special value that no training row had."
        return notice("unseen_level", message, feature.name, row)
    if feature.type == "categorical":
        message = (
            f"{feature.name!r} has a level not seen in training. It was scored as the majority of "
            "training rows were, wherever the model looks at it."
        )
        return notice("unseen_level", message, feature.name, row)
    message = (
        f"{feature.name!r} is far outside the training range, {feature.shown(feature.low)} to "
        f"{feature.shown(feature.high)}. Check its unit."
    )
    return notice("out_of_range", message, feature.name, row)
