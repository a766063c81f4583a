"""Finds rows of the right width that are shifted by a column, or are no rows of data at all.

Such a row shows itself by stray text. Reading that as missing would keep the rest of its values in
the wrong columns, or make a loan of a second header.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from service.reading.columns import StoredColumn
from service.reading.values.dates import read_dates
from service.reading.values.numbers import read_numbers
from service.reading.values.packing import as_texts
from service.reading.values.summaries import SHORT_LIST
from service.reading.values.texts import MISSING_MARKERS, are_missing
from service.runtime.arrays import Array

# Moving the cells drops one, so any row gains 1 by dropping its stray text.
LEAST_GAIN = 2


class Misfits(NamedTuple):
    """Indices of rows."""

    shifted: Array  # They fit the columns clearly better when moved.
    foreign: Array  # No cell of theirs fits its column, as in a line of units.


def find_misfits(
    columns: Iterable[tuple[StoredColumn | None, pl.Series]], suspects: Array, pattern: str | None
) -> Misfits:
    """Examines the `suspects`, which are the indices of the rows that hold stray text.

    `columns` gives every column in order with all its cells, and None for one of unknown type.
    """
    kinds, texts, levels = [], [], []
    for column, cells in columns:
        kinds.append(column.type if column else "text")
        texts.append(as_texts(cells.gather(suspects)))
        others = cells.clone().scatter(suspects, None) if kinds[-1] == "categorical" else cells[:0]
        levels.append(as_texts(others.drop_nulls().unique()))
    empty = pl.Series([""] * len(suspects))
    beside = [empty, *texts, empty]
    # Each row's fit so far: as it is, and at best if a cell was lost or added in any column so far.
    as_it_is = np.zeros(len(suspects), np.int64)
    any_fits = np.zeros(len(suspects), bool)
    lost = added = np.full(len(suspects), -2 * len(kinds))
    for at, kind in enumerate(kinds):
        fits = _fit(pl.concat(beside[at : at + 3]), kind, levels[at], pattern)
        of_the_left, of_its_own, of_the_right = fits.reshape(3, -1)
        lost = np.maximum(lost + of_the_left, as_it_is)
        added = np.maximum(added, as_it_is) + of_the_right
        as_it_is = as_it_is + of_its_own
        any_fits |= of_its_own > 0
    lost = np.where((texts[-1] == "").to_numpy(), lost, as_it_is)  # It would push the last one out.
    best_moved = np.maximum(lost, added)
    is_shifted = (best_moved >= as_it_is + LEAST_GAIN) & (best_moved > 0)
    return Misfits(suspects[is_shifted], suspects[~is_shifted & ~any_fits & (as_it_is < -2)])


def _fit(cells: pl.Series, kind: str, levels: pl.Series, pattern: str | None) -> Array:
    """int (cells,): 1 where a cell belongs in such a column, -1 where it cannot, and else 0."""
    if kind == "numeric":
        fits = np.where(read_numbers(cells).readings.readable, 1, -1)
    elif kind == "date":
        fits = np.where(read_dates(cells, pattern).readable, 1, -1)
    else:
        is_short_list = 0 < len(levels) <= SHORT_LIST
        fits = np.where(cells.is_in(levels.implode()).to_numpy(), 1, -int(is_short_list))
    return np.where(are_missing(cells, MISSING_MARKERS), 0, fits)
