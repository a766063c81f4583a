"""Fitted trees: their bins and their forest, as one predictor of raw values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from service.ml.features.binning import Bins, apply_bins
from service.ml.predictors.bags import NO_BAGS
from service.ml.predictors.base import Predictor, ShuffleRows
from service.ml.predictors.explaining import Explainer
from service.ml.predictors.rowwise import likeliest, softmax
from service.ml.predictors.trees.explaining import TreeExplainer
from service.ml.predictors.trees.forest import Forest
from service.ml.predictors.trees.routing import sum_outputs
from service.ml.predictors.trees.shuffling import Shuffle, add_output_changes, error_changes
from service.runtime.arrays import Array
from service.runtime.threads import even_blocks, in_threads

ROWS_TO_SHUFFLE_AT_ONCE = 4096
STORED_INTERCEPT = "baseline"  # Its name in released artifacts.


@dataclass(frozen=True)
class TreeEnsemble(Predictor):
    """Leaves give class shares, which are averaged, or log-odds, which add to an intercept."""

    kind = "trees"
    most_rows_to_shuffle = 30_000

    bins: Bins
    forest: Forest
    intercept: Array | None = None  # float64 (classes,)

    @property
    def trees_per_member(self) -> int:
        """A round of gradient boosting has a tree for each class, unless there are two."""
        return 1 if self.intercept is None or len(self.intercept) == 2 else len(self.intercept)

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

    def member_error_changes(
        self, rows: ShuffleRows, precedence: Array, random: np.random.Generator, n_jobs: int
    ) -> Array:
        """Each tree gets a shuffle of its own, as in randomForest."""
        if self.intercept is not None:  # A boosted tree only corrects the others.
            return super().member_error_changes(rows, precedence, random, n_jobs)
        forest, binned = self.forest, apply_bins(self.bins, rows.matrix)
        n_rows, n_features = binned.shape
        shifts = random.integers(1, max(n_rows, 2), (len(forest.roots), n_features))
        shuffle, votes = Shuffle(binned, rows.bags, shifts), likeliest(forest.outputs, precedence)
        weights = np.ones(n_rows) if rows.weights is None else rows.weights
        changes = np.array(
            in_threads(
                lambda tree: error_changes(forest, shuffle, tree, votes, rows.labels, weights),
                range(len(forest.roots)),
                n_jobs,
            )
        )
        measured: Array = changes[~np.isnan(changes[:, 0])]  # NaN: the tree drew every row.
        return measured

    def explainer(self, label: int) -> Explainer:
        return TreeExplainer(self.bins, self.forest, self.intercept, label)

    def shares(self, sums: Array) -> Array:
        return super().shares(sums) if self.intercept is None else softmax(sums + self.intercept)

    def first(self, n_members: int) -> Self:
        return replace(self, forest=self.forest.only(slice(n_members * self.trees_per_member)))

    @property
    def arrays(self) -> dict[str, Array]:
        arrays = self.bins._asdict() | self.forest._asdict()
        return arrays if self.intercept is None else arrays | {STORED_INTERCEPT: self.intercept}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        return cls(
            Bins.from_arrays(arrays),
            Forest(*(arrays[name] for name in Forest._fields)),
            arrays.get(STORED_INTERCEPT),
        )
