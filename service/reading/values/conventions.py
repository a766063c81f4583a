"""Decides which of two conventions a column follows: point or comma, day or month first.

The text 03/04/2024 may be in April or in March, so every cell is read both ways. A cell that can be
read only one way, such as 25/04/2024, is a *proof* of that convention. The *verdict* is the
convention chosen: 0 for a decimal point or the day first, 1 for a decimal comma or the month first,
and None if the proofs do not decide.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from service.runtime.arrays import Array


class Readings(NamedTuple):
    """Each cell's value under the first convention and under the second, or NaN if unreadable."""

    first: Array
    second: Array

    @property
    def readable(self) -> Array:
        """bool (cells,): which cells have a value under at least one convention."""
        return ~(np.isnan(self.first) & np.isnan(self.second))

    @property
    def ambiguous(self) -> Array:
        """bool (cells,): which cells have two values that differ."""
        return (self.first < self.second) | (self.first > self.second)

    def drop(self, cells: Array) -> None:
        """Sets both readings of these cells to NaN, in place."""
        self.first[cells] = self.second[cells] = np.nan

    def proofs(self) -> Array:
        """Counts the cells that prove the first convention, prove the second, or are ambiguous."""
        no_first, no_second = np.isnan(self.first), np.isnan(self.second)
        kinds = no_second > no_first, no_first > no_second, self.ambiguous
        return np.array([np.count_nonzero(kind) for kind in kinds])


def column_verdict(proofs: Array) -> int | None:
    """The convention with the most proofs in a column. Cells that prove the other are errors."""
    return int(proofs[:2].argmax()) if proofs[:2].any() else None


def file_verdict(proofs: Iterable[Array]) -> int | None:
    """The convention of all the columns that prove one, if they agree."""
    verdicts = {column_verdict(column_proofs) for column_proofs in proofs} - {None}
    return verdicts.pop() if len(verdicts) == 1 else None
