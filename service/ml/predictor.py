"""What every kind of fitted model is: members whose outputs add up, then turn into shares."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Self

import numpy as np

from service.ml.arrays import Array
from service.ml.rowwise import as_shares
from service.ml.trees.binning import Bins

NO_BAGS = np.zeros((0, 0), np.uint8)


class Predictor(ABC):
    bins: Bins

    @property
    @abstractmethod
    def n_members(self) -> int: ...

    @abstractmethod
    def sums(self, matrix: Array, bags: Array = NO_BAGS, n_jobs: int | None = 1) -> Array:
        """(rows, classes): the members' weighted outputs, added up.

        `bags` holds a packed bit for each member and row. A member is passed over where it is set.
        """

    @abstractmethod
    def member_sums(self, matrix: Array) -> Iterator[Array]:
        """Each member's part of `sums`, in turn."""

    @abstractmethod
    def shuffled_changes(self, matrix: Array, bags: Array, shifts: Array, n_jobs: int) -> Array:
        """(features, rows, classes): how `sums` changes as each column is rotated by its shift."""

    @abstractmethod
    def first(self, n_members: int) -> Self:
        """The model that its first members make."""

    @property
    @abstractmethod
    def arrays(self) -> dict[str, Array]: ...

    @classmethod
    @abstractmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self: ...

    def shares(self, sums: Array) -> Array:
        """NaN for a row that no member has scored."""
        return as_shares(sums)

    def predict(self, matrix: Array, bags: Array = NO_BAGS, n_jobs: int | None = 1) -> Array:
        return self.shares(self.sums(matrix, bags, n_jobs))


def bags_of(bags: Array, rows: Array) -> Array:
    """The bags as they concern only these rows."""
    if not len(bags):
        return bags
    drawn = (bags[:, rows >> 3] >> (rows & 7).astype(np.uint8)) & 1
    return np.ascontiguousarray(np.packbits(drawn, axis=1, bitorder="little"))
