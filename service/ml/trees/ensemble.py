"""Fitted trees: their bins and their forest, as one predictor of raw values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from service.ml.arrays import Array
from service.ml.predictor import NO_BAGS, Predictor
from service.ml.rowwise import softmax
from service.ml.threads import even_blocks, in_threads
from service.ml.trees.binning import Bins, apply_bins
from service.ml.trees.forest import Forest
from service.ml.trees.routing import sum_outputs
from service.ml.trees.shuffling import Shuffle, add_output_changes

ROWS_TO_SHUFFLE_AT_ONCE = 4096


@dataclass(frozen=True)
class TreeEnsemble(Predictor):
    """Leaves give class shares, which are averaged; or log-odds, which are added to a baseline."""

    bins: Bins
    forest: Forest
    baseline: Array | None = None  # float64 (classes,)

    @property
    def trees_per_member(self) -> int:
        """A round of gradient boosting has a tree for each class, unless there are two."""
        return 1 if self.baseline is None or len(self.baseline) == 2 else len(self.baseline)

    @property
    def n_members(self) -> int:
        return len(self.forest.roots) // self.trees_per_member

    def sums(self, matrix: Array, bags: Array = NO_BAGS, n_jobs: int | None = 1) -> Array:
        return sum_outputs(self.forest, apply_bins(self.bins, matrix, n_jobs), bags, n_jobs)

    def member_sums(self, matrix: Array) -> Iterator[Array]:
        binned, size = apply_bins(self.bins, matrix), self.trees_per_member
        for first in range(0, len(self.forest.roots), size):
            yield sum_outputs(self.forest.only(slice(first, first + size)), binned)

    def shuffled_changes(self, matrix: Array, bags: Array, shifts: Array, n_jobs: int) -> Array:
        forest, binned = self.forest, apply_bins(self.bins, matrix)
        shuffle = Shuffle(binned, bags, np.tile(shifts, (len(forest.roots), 1)))
        changes = np.zeros((len(shifts), len(binned), forest.outputs.shape[1]))
        in_threads(
            lambda rows: add_output_changes(forest, shuffle, rows.start, rows.stop, changes),
            even_blocks(len(binned), ROWS_TO_SHUFFLE_AT_ONCE, n_jobs),
            n_jobs,
        )
        return changes

    def shares(self, sums: Array) -> Array:
        return super().shares(sums) if self.baseline is None else softmax(sums + self.baseline)

    def first(self, n_members: int) -> Self:
        return replace(self, forest=self.forest.only(slice(n_members * self.trees_per_member)))

    @property
    def arrays(self) -> dict[str, Array]:
        arrays = self.bins._asdict() | self.forest._asdict()
        return arrays if self.baseline is None else arrays | {"baseline": self.baseline}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        return cls(
            Bins.from_arrays(arrays),
            Forest(*(arrays[name] for name in Forest._fields)),
            arrays.get("baseline"),
        )
