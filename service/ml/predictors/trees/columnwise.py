"""Sends many rows down a small tree by reading whole columns, instead of walking row by row.

Each row has a place, which starts as 0 for the root. A left child keeps its parent's place, and a
right child gets a new one. A split is then a *move*: rows in the parent's place whose bin is in
some range go to the new place. A move tests every row, but it tests 32 of them in one instruction.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from service.ml.predictors.trees.forest import SET_WORDS, Forest
from service.runtime.arrays import Array
from service.runtime.compiling import kernel, step, unsigned

MOST_MOVES = 255  # A place is one byte. With more moves, walking would be as quick anyway.
TOO_LARGE = -1
# Copying the columns is repaid only with so many rows, and with no more columns for each tree.
FEWEST_ROWS, COLUMNS_PER_TREE = 48, 4
ROWS_AT_ONCE = 128  # The compiled loop takes so many at a time, and any rest one by one.
MOVE = np.dtype(
    [
        ("feature", np.uint32),
        ("source", np.uint8),
        ("target", np.uint8),
        ("first_bin", np.uint8),
        ("last_bin", np.uint8),
    ]
)


@kernel
def as_columns(binned: Array) -> Array:
    """uint8 (features, rows), padded to whole multiples of ROWS_AT_ONCE."""
    n_rows, n_features = binned.shape
    columns = np.zeros((n_features, n_rows + -n_rows % ROWS_AT_ONCE), np.uint8)
    for first in range(0, n_rows, ROWS_AT_ONCE):
        for feature in range(n_features):
            for row in range(unsigned(first), unsigned(min(first + ROWS_AT_ONCE, n_rows))):
                columns[feature, row] = binned[row, feature]
    return columns


@step
def seems_small(forest: Forest, tree: int, n_rows: int) -> bool:
    """Whether planning a tree's moves should be repaid, judged by where the next tree starts."""
    end = forest.roots[tree + 1] if tree + 1 < len(forest.roots) else len(forest.nodes)
    return bool(end - forest.roots[tree] <= min(n_rows, 2 * MOST_MOVES + 1))


@step
def plan_moves(forest: Forest, root: int, moves: Array, leaves: Array) -> int:
    """Fills `moves`, and `leaves` with the leaf of each place.

    Returns the number of moves, or TOO_LARGE. `leaves` needs room for MOST_MOVES + 1 nodes.
    """
    leaves[0], n_places, n_moves, place = root, 1, 0, 0
    while place < n_places:
        node = forest.nodes[leaves[place]]
        if node.left == leaves[place]:
            place += 1
            continue
        if n_places > MOST_MOVES:
            return TOO_LARGE
        # Each run of consecutive bins that go right is one move. A threshold has a single run.
        for word in range(SET_WORDS):
            bits = forest.bin_sets[node.bin_set * SET_WORDS + word]
            while bits:
                first = trailing_zeros(bits)
                carried = bits + (unsigned(1) << first)  # This clears the run, and marks its end.
                end = trailing_zeros(carried) if carried else unsigned(64)
                bits &= carried
                first_bin = unsigned(64 * word) + first
                last = moves[max(n_moves - 1, 0)]
                if not (n_moves and last.target == n_places and last.last_bin + 1 == first_bin):
                    if n_moves == MOST_MOVES:
                        return TOO_LARGE
                    move = moves[n_moves]
                    move.feature, move.source, move.target = node.feature, place, n_places
                    move.first_bin, n_moves = first_bin, n_moves + 1
                moves[n_moves - 1].last_bin = unsigned(64 * word - 1) + end
        leaves[place], leaves[n_places], n_places = node.left, node.left + 1, n_places + 1
    return n_moves


@step
def follow_moves(moves: Array, n_moves: int, columns: Array, places: Array) -> None:
    """Sets each row's place. `columns` come from `as_columns`."""
    for row in range(len(places)):
        places[row] = 0
    for at in range(n_moves):
        move = moves[at]
        column, source, target = columns[move.feature], move.source, move.target
        first_bin, last_bin = move.first_bin, move.last_bin
        for row in range(len(places)):
            place, value_bin = places[row], column[row]
            is_moved = (place == source) & (value_bin >= first_bin) & (value_bin <= last_bin)
            places[row] = target if is_moved else place
