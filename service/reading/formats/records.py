"""A block of a file's records as text cells, before anything is known of the table in them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from service.reading.values.texts import ACCOUNTING_ZERO, PADDING
from service.runtime.arrays import Array

# How many Python strings are handed to polars at a time, since it holds the GIL while it copies
# them.
CELLS_AT_ONCE = 20_000
_EMPTY_CELL = pl.Series([""])


class Records(NamedTuple):
    """Records that are not blank, with their cells stripped of padding and laid end to end.

    The cells lie row after row or, if `step` is over 1, column after column. An empty cell follows
    the last, and stands in for those that a short record lacks.
    """

    cells: pl.Series
    step: int  # How far apart a record's cells are in `cells`.
    starts: Array  # int64 (records,): where each begins in `cells`
    widths: Array  # int64 (records,)
    used: Array  # int64 (records,): the width up to the last cell that is not empty
    lines: Array  # int64 (records,): the line of the file on which each begins
    quoted: Array  # bool (records,): whether each begins with a quote
    unclosed: Array  # bool (records,): whether each has a quote that does not close

    def only(self, selection: Array | slice) -> "Records":
        """The records that a mask or slice selects. They share `cells` with the original."""
        if not isinstance(selection, slice) and selection.all():
            return self
        return Records(self.cells, self.step, *(part[selection] for part in self[2:]))

    def row(self, number: int) -> list[str]:
        """The cells of the record at this index."""
        return self.cells.gather(
            self.starts[number] + self.step * np.arange(self.widths[number])
        ).to_list()

    def columns(self, positions: Sequence[int]) -> list[pl.Series]:
        """One series for each position, with "" where a record is too short to have that cell."""
        n_records = len(self.starts)
        if self.step > 1 and n_records and max(positions) < self.widths[0]:
            if self.starts[-1] - (first := int(self.starts[0])) == n_records - 1:
                return [self.cells.slice(first + at * self.step, n_records) for at in positions]
        offsets = np.array(positions)[:, None]
        at = np.where(offsets < self.widths, self.starts + offsets * self.step, len(self.cells) - 1)
        cells = self.cells.gather(at.astype(np.uint32).ravel())
        return [cells.slice(number * n_records, n_records) for number in range(len(positions))]


def from_cells(cells: pl.Series, widths: Array, lines: Array, quoted: Array) -> Records:
    """Builds records from all their cells, row after row. Blank records are dropped."""
    ends = np.cumsum(widths)
    starts = ends - widths
    zeros = _accounting_zeros(cells, starts, widths)
    cells = pl.concat([cells.str.strip_chars(PADDING), _EMPTY_CELL], rechunk=True)
    if len(zeros):
        cells.scatter(zeros, ACCOUNTING_ZERO)
    filled = np.flatnonzero(np.concatenate([[True], cells.str.len_bytes().to_numpy() > 0]))
    used = filled[np.searchsorted(filled, ends, side="right") - 1] - starts
    unclosed = np.zeros(len(lines), bool)
    return Records(cells, 1, starts, widths, used, lines, quoted, unclosed).only(used > 0)


def from_columns(columns: list[pl.Series], padded: Array, lines: Array, quoted: Array) -> Records:
    """Like `from_cells`, for whole columns, of which only the `padded` ones need stripping."""
    n_rows, width = len(lines), len(columns)
    for at in np.flatnonzero(padded).tolist():
        zeros = _accounting_zeros(columns[at], np.arange(n_rows), np.ones(n_rows, np.int64))
        columns[at] = columns[at].str.strip_chars(PADDING).scatter(zeros, ACCOUNTING_ZERO)
    used = np.zeros(n_rows, np.int64)
    for at in reversed(range(width)):
        used[(used == 0) & (columns[at].str.len_bytes().to_numpy() > 0)] = at + 1
        if used.all():
            break
    cells = pl.concat([*columns, _EMPTY_CELL], rechunk=True)
    widths, unclosed = np.full(n_rows, width), np.zeros(n_rows, bool)
    records = Records(cells, n_rows, np.arange(n_rows), widths, used, lines, quoted, unclosed)
    return records.only(used > 0)


def _accounting_zeros(cells: pl.Series, starts: Array, widths: Array) -> Array:
    """The indices of the dashes that are padded as Excel pads a zero."""
    # The quoted path has already taken off the space before it.
    is_zero = (cells == ACCOUNTING_ZERO) | (cells == f" {ACCOUNTING_ZERO}")
    if not len(at := is_zero.arg_true().to_numpy().astype(np.int64)):
        return at
    positions = at - starts[np.searchsorted(starts, at, side="right") - 1]
    for position in np.unique(positions):
        column = cells.gather(starts[widths > position] + position)
        # Where every cell is padded to one width, the padding says nothing about a dash.
        if column.str.len_chars().n_unique() == 1 < column.n_unique():
            at, positions = at[positions != position], positions[positions != position]
    return at


def from_lists(
    cells: list[str], widths: Sequence[int], lines: Sequence[int], quoted: Sequence[bool]
) -> Records:
    """Like `from_cells`, for Python lists."""
    pieces = [
        pl.Series(cells[first : first + CELLS_AT_ONCE], dtype=pl.String)
        for first in range(0, len(cells) + 1, CELLS_AT_ONCE)
    ]
    return from_cells(pl.concat(pieces), np.array(widths), np.array(lines), np.array(quoted, bool))
