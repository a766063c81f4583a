"""A scorecard's predictor: trees of one feature each, with the table that they were made from."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from service.ml.predictors.trees.ensemble import TreeEnsemble
from service.runtime.arrays import Array


class ScorecardTable(NamedTuple):
    """Every feature's groups of bins, laid end to end. Its log-odds are of the second class."""

    group_of: Array  # uint8 (features, 256): each bin's group, counted within its feature
    group_starts: Array  # int64 (features + 1,)
    group_rows: Array  # int64 (groups,)
    group_weights: Array  # float64 (groups, 2): of each class, without class weights
    woe: Array  # float64 (groups,): ln(share of the first class / share of the second)
    information_values: Array  # float64 (features,)
    coefficients: Array  # float64 (features,): a group adds -WoE times this. 0 if it was dropped.


@dataclass(frozen=True)
class ScorecardTrees(TreeEnsemble):
    """It scores and explains by its trees. The table is for people to read."""

    kind = "scorecard"

    table: ScorecardTable = field(kw_only=True)

    @property
    def n_members(self) -> int:
        return 1

    def member_sums(self, matrix: Array) -> Iterator[Array]:
        yield self.sums(matrix)

    def first(self, n_members: int) -> Self:
        return self

    @property
    def arrays(self) -> dict[str, Array]:
        return super().arrays | self.table._asdict()

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        table = ScorecardTable(*(arrays[name] for name in ScorecardTable._fields))
        return cls(**vars(TreeEnsemble.from_arrays(arrays)), table=table)
