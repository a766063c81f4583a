"""A fitted tree ensemble: its bins and its forest, as one predictor of raw values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from service.ml.arrays import Array
from service.ml.trees.binning import Bins, apply_bins
from service.ml.trees.forest import Forest
from service.ml.trees.routing import NO_BAGS, sum_outputs


@dataclass(frozen=True)
class TreeEnsemble:
    bins: Bins
    forest: Forest

    def predict(self, matrix: Array, bags: Array = NO_BAGS, n_jobs: int | None = 1) -> Array:
        """Class shares, (rows, classes). With `bags`, NaN for a row that every tree drew."""
        return self.shares(sum_outputs(self.forest, apply_bins(self.bins, matrix), bags, n_jobs))

    def shares(self, sums: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return np.divide(sums, sums.sum(axis=-1, keepdims=True))  # type: ignore[no-any-return]

    @cached_property
    def arrays(self) -> dict[str, Array]:
        return self.bins._asdict() | self.forest._asdict()

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "TreeEnsemble":
        return cls(
            Bins(*(arrays[name] for name in Bins._fields)),
            Forest(*(arrays[name] for name in Forest._fields)),
        )
