"""Adds up a node's tallies by bin, for every column at once.

A histogram is one flat array of *cells*. Each column has a cell for missing values and then one for
each of its bins, so a column of few bins takes little room. The cells hold running totals: the rows
left of a cut are then one subtraction away, and a parent less one child is still the other child.
"""

from typing import NamedTuple

import numpy as np

from service.ml.predictors.trees.histograms import Features
from service.runtime.arrays import Array
from service.runtime.compiling import kernel, step, unsigned
from service.runtime.prefetching import prefetch

CELLS_IN_A_BLOCK = 4096  # They fit the fastest cache.
ROWS_IN_A_TILE = 2048  # Their bins stay in the next cache, from one block to another.

ROWS_AHEAD = 24  # A node's rows lie far apart, so each is fetched this long before it is added.
CELLS_IN_CACHE = 500_000  # Of rows x columns. With fewer, no row is far.


class Columns(NamedTuple):
    """The binned rows, laid out for histograms. All the trees of a fit share them."""

    bins: Array  # uint8 (columns, rows)
    cells: Array  # uint8 (rows, columns): the bin plus one, so that missing wraps round to 0
    starts: Array  # uint32 (columns + 1,): each column's first cell. Cell 0 stays empty.
    blocks: Array  # int64: the columns at which the blocks start, and then their number
    is_factor: Array  # bool (columns,)
    directions: Array  # int64 (columns,)


def columns_of(features: Features) -> Columns:
    """From the layout of the Gini grower, whose bins by column it shares."""
    n_rows, n_columns = features.n_rows, len(features.bin_counts)
    by_column, by_row = features.bins.reshape(2, -1)
    starts = np.cumsum(np.r_[1, features.bin_counts + 1])
    n_blocks = -(-starts[-1] // CELLS_IN_A_BLOCK)
    return Columns(
        by_column.reshape(n_columns, n_rows),
        by_row.reshape(n_rows, n_columns) + np.uint8(1),
        starts.astype(np.uint32),
        np.unique(np.searchsorted(starts, np.linspace(0, starts[-1], n_blocks + 1))),
        features.is_factor,
        features.directions,
    )


def histogram_of(columns: Columns, tallies: Array, rows: Array) -> Array:
    """For one thread's part of a node. The parts add up exactly, however the rows are dealt."""
    histogram = np.zeros(columns.starts[-1], np.int64)
    _build_alone(columns, rows, tallies, histogram)
    return histogram


@kernel
def _build_alone(columns: Columns, rows: Array, tallies: Array, histogram: Array) -> None:
    build(columns, rows, tallies, histogram, histogram[:0])


@step
def build(columns: Columns, rows: Array, tallies: Array, histogram: Array, parent: Array) -> None:
    """Fills `histogram` from these rows, and takes it out of `parent` unless that is empty."""
    blocks, starts, total = columns.blocks, columns.starts, 0
    for first in range(0, len(rows), ROWS_IN_A_TILE):
        for block in range(len(blocks) - 1):
            cells = histogram[starts[blocks[block]] : starts[blocks[block + 1]]]
            if first == 0:
                for cell in range(len(cells)):
                    cells[cell] = 0
            tile = rows[first : first + ROWS_IN_A_TILE]
            _add_rows(columns, blocks[block], blocks[block + 1], tile, tallies, histogram)
            if first + ROWS_IN_A_TILE >= len(rows):
                for cell in range(len(cells)):
                    total += cells[cell]  # It may wrap round: differences stay exact.
                    cells[cell] = total
                above = parent[starts[blocks[block]] : starts[blocks[block + 1]]]
                for cell in range(len(above)):
                    above[cell] -= cells[cell]


@step
def _add_rows(
    columns: Columns, first: int, end: int, rows: Array, tallies: Array, histogram: Array
) -> None:
    """Four rows at a time, so that their loads overlap and share each column's start."""
    cells, starts = columns.cells, columns.starts
    is_far = cells.size > CELLS_IN_CACHE
    for at in range(0, len(rows) - 3, 4):
        if is_far and at + ROWS_AHEAD + 4 <= len(rows):
            for ahead in range(ROWS_AHEAD, ROWS_AHEAD + 4):
                row = rows[unsigned(at + ahead)]
                prefetch(tallies, row)
                prefetch(cells, row * cells.shape[1] + first)
                prefetch(cells, row * cells.shape[1] + end - 1)
        a, b = rows[unsigned(at)], rows[unsigned(at + 1)]
        c, d = rows[unsigned(at + 2)], rows[unsigned(at + 3)]
        of_a, of_b, of_c, of_d = tallies[a], tallies[b], tallies[c], tallies[d]
        for column in range(unsigned(first), unsigned(end)):
            start = unsigned(starts[column])
            histogram[start + cells[a, column]] += of_a
            histogram[start + cells[b, column]] += of_b
            histogram[start + cells[c, column]] += of_c
            histogram[start + cells[d, column]] += of_d
    for row in rows[len(rows) & ~3 :]:
        for column in range(unsigned(first), unsigned(end)):
            histogram[unsigned(starts[column]) + cells[row, column]] += tallies[row]
