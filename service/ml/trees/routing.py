"""Sends binned rows down a forest and adds up what their leaves give.

One walk down a tree is a chain of loads, each waiting for the last. So many walks, called lanes,
take their steps together and the processor overlaps them: many rows in one tree, or one row in
many trees.
"""

from typing import NamedTuple

import numpy as np

from service.ml.arrays import Array
from service.ml.compiling import kernel, step, unsigned
from service.ml.predictor import NO_BAGS
from service.ml.threads import blocks, in_threads
from service.ml.trees.forest import Forest, goes_right

LANES = 512
STEPS_BETWEEN_SWEEPS = 3
ROWS_PER_TASK = 8192  # Enough to repay loading each tree into cache. A multiple of 8, for bags.


class Lanes(NamedTuple):
    node: Array  # uint32: where the lane stands
    row_start: Array  # uint32: where its row begins among the flattened bins
    moving: Array  # uint32: the lanes not yet at a leaf


def sum_outputs(
    forest: Forest, binned: Array, bags: Array = NO_BAGS, n_jobs: int | None = 1
) -> Array:
    """float64 (rows, classes): each row's leaf outputs, weighted and added up in tree order.

    `bags` holds a packed bit for each tree and row. A tree is passed over where its bit is set.
    """
    sums = np.zeros((len(binned), forest.outputs.shape[1]))
    if len(binned) <= ROWS_PER_TASK:
        _add_outputs(forest, binned, bags, 0, sums)
    else:
        in_threads(
            lambda rows: _add_outputs(forest, binned[rows], bags, rows.start, sums[rows]),
            blocks(len(binned), ROWS_PER_TASK),
            n_jobs,
        )
    return sums


@kernel
def _add_outputs(forest: Forest, binned: Array, bags: Array, first_row: int, sums: Array) -> None:
    lanes = Lanes(
        np.empty(LANES, np.uint32), np.empty(LANES, np.uint32), np.empty(LANES, np.uint32)
    )
    n_trees = len(forest.roots)
    trees_at_once = max(LANES // max(len(binned), 1), 1)
    for first_tree in range(0, n_trees, trees_at_once):
        end_tree = min(first_tree + trees_at_once, n_trees)
        for first in range(0, len(binned), LANES):
            block = binned[first : first + LANES]
            _add_block(
                forest, first_tree, end_tree, block, block.ravel(), bags, first_row + first, lanes,
                sums[first : first + LANES],
            )  # fmt: skip


@step
def _add_block(
    forest: Forest,
    first_tree: int,
    end_tree: int,
    block: Array,
    flat_block: Array,
    bags: Array,
    first_row: int,
    lanes: Lanes,
    sums: Array,
) -> None:
    n_rows, n_moving = len(block), 0
    for tree in range(first_tree, end_tree):
        for row in range(n_rows):
            lane = unsigned((tree - first_tree) * n_rows + row)
            lanes.node[lane], lanes.row_start[lane] = forest.roots[tree], row * block.shape[1]
            lanes.moving[unsigned(n_moving)] = lane
            n_moving += not is_in_bag(bags, tree, first_row + row)
    _descend(forest, flat_block, lanes, n_moving)
    for tree in range(first_tree, end_tree):
        for row in range(n_rows):
            leaf = forest.nodes[lanes.node[unsigned((tree - first_tree) * n_rows + row)]]
            weight = forest.weights[tree] * (not is_in_bag(bags, tree, first_row + row))
            if sums.shape[1] == 2:
                _add_output(forest.outputs, leaf.output, weight, sums, row, 2)
            else:
                _add_output(forest.outputs, leaf.output, weight, sums, row, sums.shape[1])


@step
def _add_output(
    outputs: Array, output: int, weight: float, sums: Array, row: int, n_classes: int
) -> None:
    for label in range(n_classes):
        sums[row, label] += weight * outputs[output, label]


@step
def is_in_bag(bags: Array, tree: int, row: int) -> bool:
    return len(bags) > 0 and bool((bags[unsigned(tree), unsigned(row >> 3)] >> (row & 7)) & 1)


@step
def _descend(forest: Forest, flat_bins: Array, lanes: Lanes, n_moving: int) -> None:
    """Steps the moving lanes until each stands at a leaf. A step from a leaf goes nowhere."""
    nodes, bin_sets = forest.nodes, forest.bin_sets
    while n_moving > 0:
        for _ in range(STEPS_BETWEEN_SWEEPS):
            for at in range(n_moving):
                lane = lanes.moving[at]
                node = nodes[lanes.node[lane]]
                value_bin = flat_bins[lanes.row_start[lane] + node.feature]
                lanes.node[lane] = node.left + goes_right(bin_sets, node.bin_set, value_bin)
        n_before, n_moving = n_moving, 0
        for at in range(n_before):
            lane = lanes.moving[at]
            lanes.moving[unsigned(n_moving)] = lane
            n_moving += nodes[lanes.node[lane]].left != lanes.node[lane]
