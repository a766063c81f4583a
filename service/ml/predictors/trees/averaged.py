"""A blend's predictor: the mean log-odds of a few members, each fitted without one fold of rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Self

import numpy as np

from service.ml.features.binning import apply_bins
from service.ml.predictors.bags import NO_BAGS, out_of_bag_rows
from service.ml.predictors.trees.ensemble import TreeEnsemble
from service.ml.predictors.trees.forest import Forest
from service.ml.predictors.trees.routing import sum_outputs
from service.runtime.arrays import Array


@dataclass(frozen=True)
class AveragedTrees(TreeEnsemble):
    """One sum of trees, so it is routed, explained and exported as a booster is.

    A member is a stretch of the trees, whose weights have been divided by the number of members.
    So that any choice of members can be averaged, `sums` has a last column with their share.
    """

    kind = "averaged_trees"

    member_starts: Array = field(kw_only=True)  # int64 (members + 1,): into the forest's trees

    @property
    def n_members(self) -> int:
        return len(self.member_starts) - 1

    def predict(self, matrix: Array, bags: Array = NO_BAGS, n_jobs: int | None = 1) -> Array:
        if len(bags):
            return self.shares(self.sums(matrix, bags, n_jobs))
        return super().shares(super().sums(matrix, n_jobs=n_jobs))

    def sums(self, matrix: Array, bags: Array = NO_BAGS, n_jobs: int | None = 1) -> Array:
        binned = apply_bins(self.bins, matrix, n_jobs)
        sums = np.zeros((len(binned), self.forest.outputs.shape[1] + 1))
        for member, forest in enumerate(self._members()):
            rows = out_of_bag_rows(bags[member], len(binned)) if len(bags) else slice(None)
            sums[rows] += self._with_share(sum_outputs(forest, binned[rows], n_jobs=n_jobs))
        return sums

    def member_sums(self, matrix: Array) -> Iterator[Array]:
        binned = apply_bins(self.bins, matrix)
        return (self._with_share(sum_outputs(forest, binned)) for forest in self._members())

    def shuffled_changes(self, matrix: Array, bags: Array, shifts: Array, n_jobs: int) -> Array:
        of_trees = np.repeat(bags, np.diff(self.member_starts), axis=0) if len(bags) else bags
        changes = super().shuffled_changes(matrix, of_trees, shifts, n_jobs)
        return np.pad(changes, ((0, 0), (0, 0), (0, 1)))

    def shares(self, sums: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return super().shares(sums[:, :-1] / sums[:, -1:])

    def first(self, n_members: int) -> Self:
        starts = self.member_starts[: n_members + 1]
        forest = self.forest.only(slice(starts[-1]))
        weights = forest.weights * (self.n_members / (len(starts) - 1))
        return replace(self, forest=forest._replace(weights=weights), member_starts=starts)

    @property
    def arrays(self) -> dict[str, Array]:
        return super().arrays | {"member_starts": self.member_starts}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        return cls(**vars(TreeEnsemble.from_arrays(arrays)), member_starts=arrays["member_starts"])

    def _members(self) -> list[Forest]:
        return [self.forest.only(slice(*ends)) for ends in pairwise(self.member_starts)]

    def _with_share(self, sums: Array) -> Array:
        return np.column_stack([sums, np.full(len(sums), 1 / self.n_members)])
