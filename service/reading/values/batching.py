"""Joins short columns end to end, so that polars can process many of them in one call.

The overhead of each call equals the work on about a thousand cells, which adds up in a wide file.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, pairwise
from typing import TypeVar

import polars as pl

from service.reading.values.packing import end_to_end

Item = TypeVar("Item")
CELLS_TOGETHER = 50_000  # The default size of a group.


def in_groups(
    items: Iterable[Item], n_cells: Callable[[Item], int], enough: int | None = None
) -> Iterator[list[Item]]:
    """Yields consecutive items in lists, ending each list once it holds `enough` cells."""
    group, size = [], 0
    for item in items:
        group.append(item)
        if (size := size + n_cells(item)) >= (enough or CELLS_TOGETHER):
            yield group
            group, size = [], 0
    if group:
        yield group


def joined(columns: list[pl.Series]) -> tuple[pl.Series, list[slice]]:
    """Concatenates columns. Returns all the cells, and the slice that each column occupies."""
    parts = [slice(*ends) for ends in pairwise(accumulate(map(len, columns), initial=0))]
    return end_to_end(columns, rechunk=True), parts
