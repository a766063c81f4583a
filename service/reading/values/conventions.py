"""Settles which of two conventions a column follows: point or comma, day or month first.

Every cell is read both ways. A cell that can be read only one way is proof of that way.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from service.runtime.arrays import Array


class Readings(NamedTuple):
    """Each cell's value under the first convention and the second: NaN where it has none."""

    first: Array
    second: Array

    @property
    def readable(self) -> Array:
        return ~(np.isnan(self.first) & np.isnan(self.second))

    @property
    def ambiguous(self) -> Array:
        return (self.first < self.second) | (self.first > self.second)

    def drop(self, cells: Array) -> None:
        """Leaves these cells with no value either way."""
        self.first[cells] = self.second[cells] = np.nan

    def proofs(self) -> Array:
        """How many cells prove the first convention, how many the second, and how many need it."""
        no_first, no_second = np.isnan(self.first), np.isnan(self.second)
        kinds = no_second > no_first, no_first > no_second, self.ambiguous
        return np.array([np.count_nonzero(kind) for kind in kinds])


def column_verdict(proofs: Array) -> int | None:
    """The convention that most of a column's cells prove. Cells of the other kind are faults."""
    return int(proofs[:2].argmax()) if proofs[:2].any() else None


def file_verdict(proofs: Iterable[Array]) -> int | None:
    """The convention of all the columns that prove one, if they agree."""
    verdicts = {column_verdict(of_column) for of_column in proofs} - {None}
    return verdicts.pop() if len(verdicts) == 1 else None
