"""Lays short columns end to end: a call into polars costs as much as a thousand cells."""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, pairwise
from typing import TypeVar

import polars as pl

Item = TypeVar("Item")
CELLS_TOGETHER = 50_000


def in_groups(
    items: Iterable[Item], n_cells: Callable[[Item], int], enough: int | None = None
) -> Iterator[list[Item]]:
    group, size = [], 0
    for item in items:
        group.append(item)
        if (size := size + n_cells(item)) >= (enough or CELLS_TOGETHER):
            yield group
            group, size = [], 0
    if group:
        yield group


def joined(columns: list[pl.Series]) -> tuple[pl.Series, list[slice]]:
    """All the cells, and where each column's stand among them."""
    parts = [slice(*ends) for ends in pairwise(accumulate(map(len, columns), initial=0))]
    return pl.concat(columns, rechunk=len(columns) > 1), parts
