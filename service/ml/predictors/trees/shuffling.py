"""Measures what each tree would give if one feature's values were shuffled among the rows.

A shuffled value changes a row's leaf only from the first split on its path that it answers
differently. So each row is walked once, and only those detours are routed again. As in routing,
many walks take their steps together.
"""

from typing import NamedTuple

import numpy as np

from service.ml.predictors.bags import is_in_bag
from service.ml.predictors.trees.forest import Forest, goes_right
from service.runtime.arrays import Array
from service.runtime.compiling import kernel, step, unsigned

ROWS_IN_STEP = 256
WALK = np.dtype([(name, np.uint32) for name in ("node", "row")])
DETOUR = np.dtype([(name, np.uint32) for name in ("node", "walk", "feature", "bin")])


class Shuffle(NamedTuple):
    """In tree `t`, row `r` takes feature `f` from row `r + shifts[t, f]`, wrapping around.

    With the rows in random order, that is a random permutation which needs no storing.
    """

    binned: Array  # uint8 (rows, features)
    bags: Array  # as for `sum_outputs`
    shifts: Array  # int64 (trees, features)


class _Scratch(NamedTuple):
    walks: Array  # WALK (ROWS_IN_STEP,): rows on their own paths
    detours: Array  # DETOUR: at most one for each walk and feature
    has_detour: Array  # uint8 (ROWS_IN_STEP, features): all zero between groups of rows
    moving: Array  # uint32: the walks or detours that are not yet at a leaf


@kernel
def add_output_changes(forest: Forest, shuffle: Shuffle, start: int, end: int, sums: Array) -> None:
    """Adds to `sums` (features, rows, classes) how each shuffle changes these rows' sums."""
    scratch, nodes, outputs = _new_scratch(shuffle), forest.nodes, forest.outputs
    for tree in range(len(forest.roots)):
        row, weight = start, forest.weights[tree]
        while row < end:
            row, n_detours = _take_detours(forest, shuffle, tree, row, end, scratch)
            for at in range(n_detours):
                detour = scratch.detours[at]
                walk = scratch.walks[detour.walk]
                old, new = nodes[walk.node].output, nodes[detour.node].output
                for label in range(sums.shape[2]):
                    change = outputs[new, label] - outputs[old, label]
                    sums[detour.feature, walk.row, label] += weight * change


@kernel
def error_changes(
    forest: Forest, shuffle: Shuffle, tree: int, votes: Array, labels: Array, weights: Array
) -> Array:
    """How each shuffle changes one tree's error rate. `says` is the class of each output."""
    scratch, nodes = _new_scratch(shuffle), forest.nodes
    changes, counted, row = np.zeros(shuffle.binned.shape[1]), 0.0, 0
    while row < len(labels):
        row, n_detours = _take_detours(forest, shuffle, tree, row, len(labels), scratch)
        for at in range(n_detours):
            detour = scratch.detours[at]
            walk = scratch.walks[detour.walk]
            was_right = votes[nodes[walk.node].output] == labels[walk.row]
            is_right = votes[nodes[detour.node].output] == labels[walk.row]
            changes[detour.feature] += weights[walk.row] * (int(was_right) - int(is_right))
    for row in range(len(labels)):
        counted += weights[row] * (not is_in_bag(shuffle.bags, tree, row))
    return changes / counted


@kernel
def _new_scratch(shuffle: Shuffle) -> _Scratch:
    has_detour = np.zeros((ROWS_IN_STEP, shuffle.binned.shape[1]), np.uint8)
    detours, moving = np.empty(has_detour.size + 1, DETOUR), np.empty(has_detour.size, np.uint32)
    return _Scratch(np.empty(ROWS_IN_STEP, WALK), detours, has_detour, moving)


@step
def _take_detours(
    forest: Forest, shuffle: Shuffle, tree: int, row: int, end: int, scratch: _Scratch
) -> tuple[int, int]:
    """Takes a few rows and their detours to their leaves. Returns the next row, and the count."""
    n_walks = 0
    while row < end and n_walks < ROWS_IN_STEP:
        walk = scratch.walks[unsigned(n_walks)]
        walk.node, walk.row = forest.roots[tree], row
        scratch.moving[unsigned(n_walks)] = n_walks
        n_walks += not is_in_bag(shuffle.bags, tree, row)
        row += 1
    n_detours = _find_detours(forest, shuffle.binned, shuffle.shifts[tree], n_walks, scratch)
    _follow_detours(forest, shuffle.binned, n_detours, scratch)
    return row, n_detours


@step
def _find_detours(
    forest: Forest, binned: Array, shifts: Array, n_moving: int, scratch: _Scratch
) -> int:
    """Walks the rows down their own paths, noting each feature's first detour."""
    walks, detours, has_detour, moving = scratch
    n_detours = 0
    while n_moving > 0:
        n_before, n_moving = n_moving, 0
        for at in range(n_before):
            lane = moving[at]
            number, row = walks[lane].node, walks[lane].row
            node = forest.nodes[number]
            left, feature, bin_set = node.left, node.feature, node.bin_set
            donor = row + shifts[feature]
            donor -= len(binned) * (donor >= len(binned))
            shuffled = binned[unsigned(donor), feature]
            actual_way = goes_right(forest.bin_sets, bin_set, binned[row, feature])
            new_way = goes_right(forest.bin_sets, bin_set, shuffled)
            # Always written, and kept by arithmetic: a branch could not be predicted.
            detour = detours[unsigned(n_detours)]
            detour.node, detour.walk = left + new_way, lane
            detour.feature, detour.bin = feature, shuffled
            n_detours += (actual_way != new_way) > has_detour[lane, feature]
            has_detour[lane, feature] |= actual_way != new_way
            walks[lane].node, moving[unsigned(n_moving)] = left + actual_way, lane
            n_moving += left != number
    return n_detours


@step
def _follow_detours(forest: Forest, binned: Array, n_moving: int, scratch: _Scratch) -> None:
    walks, detours, has_detour, moving = scratch
    for at in range(n_moving):
        moving[at], has_detour[detours[at].walk, detours[at].feature] = at, 0
    while n_moving > 0:
        n_before, n_moving = n_moving, 0
        for at in range(n_before):
            lane = moving[at]
            detour = detours[lane]
            node = forest.nodes[detour.node]
            actual = np.int64(binned[walks[detour.walk].row, node.feature])
            value_bin = actual + (node.feature == detour.feature) * (np.int64(detour.bin) - actual)
            moving[unsigned(n_moving)] = lane
            n_moving += node.left != detour.node
            detour.node = node.left + goes_right(forest.bin_sets, node.bin_set, value_bin)
