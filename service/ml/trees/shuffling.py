"""Measures what each tree would give if one feature's values were shuffled among the rows.

A shuffled value changes a row's leaf only from the first split on its path that it answers
differently. So each row is walked once, and only those detours are routed again.
"""

from typing import NamedTuple

import numpy as np

from service.ml.arrays import Array
from service.ml.compiling import kernel, step, unsigned
from service.ml.trees.forest import Forest, goes_right
from service.ml.trees.routing import LANES, is_in_bag

DETOUR = np.dtype([(name, np.uint32) for name in ("node", "row", "feature", "bin", "old_output")])


class Shuffle(NamedTuple):
    """In tree `t`, row `r` takes feature `f` from row `r + shifts[t, f]`, wrapping around.

    With the rows in random order, that is a random permutation which needs no storing.
    """

    binned: Array  # uint8 (rows, features)
    bags: Array  # as for `sum_outputs`
    shifts: Array  # int64 (trees, features)


@kernel
def add_output_changes(forest: Forest, shuffle: Shuffle, start: int, end: int, sums: Array) -> None:
    """Adds to `sums` (features, rows, classes) how each shuffle changes these rows' sums."""
    detours, moving, last_row = _scratch(shuffle)
    nodes, outputs = forest.nodes, forest.outputs
    for tree in range(len(forest.roots)):
        row, weight = start, forest.weights[tree]
        last_row[:] = -1
        while row < end:
            row, n_detours = _take_detours(
                forest, shuffle, tree, row, end, detours, moving, last_row
            )
            for at in range(n_detours):
                detour = detours[at]
                new_output = nodes[detour.node].output
                for label in range(sums.shape[2]):
                    change = outputs[new_output, label] - outputs[detour.old_output, label]
                    sums[detour.feature, detour.row, label] += weight * change


@kernel
def error_changes(
    forest: Forest, shuffle: Shuffle, tree: int, says: Array, labels: Array, weights: Array
) -> Array:
    """How each shuffle changes one tree's error rate. `says` is the class of each output."""
    detours, moving, last_row = _scratch(shuffle)
    changes, counted, nodes = np.zeros(len(last_row)), 0.0, forest.nodes
    row = 0
    while row < len(labels):
        row, n_detours = _take_detours(
            forest, shuffle, tree, row, len(labels), detours, moving, last_row
        )
        for at in range(n_detours):
            detour = detours[at]
            was_right = says[detour.old_output] == labels[detour.row]
            is_right = says[nodes[detour.node].output] == labels[detour.row]
            changes[detour.feature] += weights[detour.row] * (int(was_right) - int(is_right))
    for row in range(len(labels)):
        counted += weights[row] * (not is_in_bag(shuffle.bags, tree, row))
    return changes / counted


@kernel
def _scratch(shuffle: Shuffle) -> tuple[Array, Array, Array]:
    n_features = shuffle.binned.shape[1]
    size = LANES + n_features + 1
    return np.empty(size, DETOUR), np.empty(size, np.uint32), np.full(n_features, -1)


@step
def _take_detours(
    forest: Forest,
    shuffle: Shuffle,
    tree: int,
    row: int,
    end: int,
    detours: Array,
    moving: Array,
    last_row: Array,
) -> tuple[int, int]:
    """Follows the detours of as many rows as fit. Returns the next row and how many there are."""
    n_detours = 0
    while row < end and n_detours < LANES:
        if not is_in_bag(shuffle.bags, tree, row):
            n_detours = _find_detours(forest, shuffle, tree, row, detours, n_detours, last_row)
        row += 1
    _follow_detours(forest, shuffle.binned, detours, n_detours, moving)
    return row, n_detours


@step
def _find_detours(
    forest: Forest,
    shuffle: Shuffle,
    tree: int,
    row: int,
    detours: Array,
    n_detours: int,
    last_row: Array,
) -> int:
    """Walks one row, noting each feature's first detour. `last_row` tells who has had one."""
    binned, bin_sets, first = shuffle.binned, forest.bin_sets, n_detours
    number = unsigned(forest.roots[tree])
    node = forest.nodes[number]
    while node.left != number:
        donor = row + shuffle.shifts[tree, node.feature]
        donor -= len(binned) if donor >= len(binned) else 0
        shuffled = binned[unsigned(donor), node.feature]
        own_way = goes_right(bin_sets, node.bin_set, binned[unsigned(row), node.feature])
        new_way = goes_right(bin_sets, node.bin_set, shuffled)
        detour = detours[unsigned(n_detours)]
        detour.node, detour.row = node.left + new_way, row
        detour.feature, detour.bin = node.feature, shuffled
        # Arithmetic in place of a branch, which could not be predicted.
        is_new = (own_way != new_way) & (last_row[node.feature] != row)
        last_row[node.feature] += is_new * (row - last_row[node.feature])
        n_detours += is_new
        number = node.left + own_way
        node = forest.nodes[number]
    for at in range(first, n_detours):
        detours[unsigned(at)].old_output = node.output
    return n_detours


@step
def _follow_detours(
    forest: Forest, binned: Array, detours: Array, n_moving: int, moving: Array
) -> None:
    for at in range(n_moving):
        moving[at] = at
    while n_moving > 0:
        n_before, n_moving = n_moving, 0
        for at in range(n_before):
            lane = moving[at]
            detour = detours[lane]
            node = forest.nodes[detour.node]
            own = np.int64(binned[detour.row, node.feature])
            value_bin = own + (node.feature == detour.feature) * (np.int64(detour.bin) - own)
            moving[unsigned(n_moving)] = lane
            n_moving += node.left != detour.node
            detour.node = node.left + goes_right(forest.bin_sets, node.bin_set, value_bin)
