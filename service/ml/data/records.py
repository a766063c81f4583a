"""A block of a file's records as text cells, before anything is known of the table in them."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from service.ml.arrays import Array
from service.ml.data.texts import PADDING

CELLS_AT_ONCE = 20_000  # Of Python strings handed to polars, which holds the GIL meanwhile.


class Records(NamedTuple):
    """Records that are not blank, with their cells stripped of padding and laid end to end."""

    cells: pl.Series
    starts: Array  # int64 (records,): where each begins in `cells`
    widths: Array  # int64 (records,)
    used: Array  # int64 (records,): the width up to the last cell that is not empty
    lines: Array  # int64 (records,): the line of the file on which each begins
    quoted: Array  # bool (records,): whether each begins with a quote

    def only(self, chosen: Array | slice) -> "Records":
        return Records(self.cells, *(part[chosen] for part in self[1:]))

    def row(self, number: int) -> list[str]:
        return self.cells.slice(int(self.starts[number]), int(self.widths[number])).to_list()

    def column(self, position: int) -> pl.Series:
        """A record that is too short gives the empty cell at the very end."""
        return self.cells.gather(
            np.where(position < self.widths, self.starts + position, len(self.cells) - 1)
        )


def from_cells(cells: pl.Series, widths: Array, lines: Array, quoted: Array) -> Records:
    cells = pl.concat([cells.str.strip_chars(PADDING), pl.Series([""])], rechunk=True)
    ends = np.cumsum(widths)
    starts = ends - widths
    filled = np.flatnonzero(np.concatenate([[True], cells.str.len_bytes().to_numpy() > 0]))
    used = filled[np.searchsorted(filled, ends, side="right") - 1] - starts
    return Records(cells, starts, widths, used, lines, quoted).only(used > 0)


def from_rows(
    rows: Sequence[Sequence[str]], lines: Sequence[int], quoted: Sequence[bool]
) -> Records:
    widths = np.fromiter(map(len, rows), np.int64, len(rows))
    at_once = max(CELLS_AT_ONCE // int(widths.max(initial=1) or 1), 1)
    pieces = [
        pl.Series(list(chain.from_iterable(rows[first : first + at_once])), dtype=pl.String)
        for first in range(0, max(len(rows), 1), at_once)
    ]
    return from_cells(pl.concat(pieces), widths, np.array(lines, np.int64), np.array(quoted, bool))
