"""A block of a file's records as cells, before anything is known of the table in them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from service.reading.values.packing import are_equal, as_texts
from service.reading.values.texts import ACCOUNTING_ZERO, PADDING
from service.runtime.arrays import Array

# How many Python strings are handed to polars at a time, since it holds the GIL while it copies
# them.
CELLS_AT_ONCE = 20_000
_EMPTY_CELL = pl.Series([""])


class _ByRow(NamedTuple):
    """Cells of text, row after row. An empty one follows, for those that a short record lacks."""

    cells: pl.Series

    def row(self, start: int, width: int) -> list[str]:
        return self.cells.slice(start, width).to_list()

    def columns(self, positions: Sequence[int], starts: Array, widths: Array) -> list[pl.Series]:
        offsets, n_rows = np.array(positions)[:, None], len(starts)
        at = np.where(offsets < widths, starts + offsets, len(self.cells) - 1)
        cells = self.cells.gather(at.astype(np.uint32).ravel())
        return [cells.slice(number * n_rows, n_rows) for number in range(len(positions))]


class _ByColumn(NamedTuple):
    """The columns of a rectangle, each as text or packed. A record's start is its row."""

    cells: pl.DataFrame

    def row(self, start: int, width: int) -> list[str]:
        cells = self.cells.row(start)
        codes = pl.Series([cell for cell in cells if isinstance(cell, int)], dtype=pl.Int64)
        texts = iter(as_texts(codes))
        return [next(texts) if isinstance(cell, int) else cell for cell in cells]

    def columns(self, positions: Sequence[int], starts: Array, widths: Array) -> list[pl.Series]:
        n_rows = len(starts)
        is_unbroken = n_rows and starts[-1] - starts[0] == n_rows - 1

        def column(at: int) -> pl.Series:
            if at >= self.cells.width:
                return pl.repeat("", n_rows, eager=True)
            if n_rows == len(cells := self.cells.to_series(at)):
                return cells
            return cells.slice(int(starts[0]), n_rows) if is_unbroken else cells.gather(starts)

        return list(map(column, positions))


class Records(NamedTuple):
    """Records that are not blank, with their cells stripped of padding."""

    cells: _ByRow | _ByColumn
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
        return Records(self.cells, *(part[selection] for part in self[1:]))

    def row(self, number: int) -> list[str]:
        """The text of each cell of the record at this index."""
        return self.cells.row(int(self.starts[number]), int(self.widths[number]))

    def columns(self, positions: Sequence[int]) -> list[pl.Series]:
        """A column for each position, as text or packed. A short record has empty cells."""
        return self.cells.columns(positions, self.starts, self.widths)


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
    return Records(_ByRow(cells), starts, widths, used, lines, quoted, unclosed).only(used > 0)


def from_columns(columns: list[pl.Series], padded: Array, lines: Array, quoted: Array) -> Records:
    """Like `from_cells`, for whole columns, of which only the `padded` ones need stripping."""
    n_rows, width = len(lines), len(columns)
    for at in np.flatnonzero(padded).tolist():
        zeros = _accounting_zeros(columns[at], np.arange(n_rows), np.ones(n_rows, np.int64))
        columns[at] = columns[at].str.strip_chars(PADDING).scatter(zeros, ACCOUNTING_ZERO)
    used = np.zeros(n_rows, np.int64)
    for at in reversed(range(width)):
        used[(used == 0) & ~are_equal(columns[at], "")] = at + 1
        if used.all():
            break
    widths, unclosed = np.full(n_rows, width), np.zeros(n_rows, bool)
    cells = _ByColumn(pl.DataFrame({str(at): column for at, column in enumerate(columns)}))
    records = Records(cells, np.arange(n_rows), widths, used, lines, quoted, unclosed)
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
