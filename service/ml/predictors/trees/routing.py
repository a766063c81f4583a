"""Sends binned rows down a forest and adds up what their leaves give.

One walk down a tree is a chain of loads, each waiting for the last. So many walks, called lanes,
take their steps together and the processor overlaps them: many rows in one tree, or one row in
many trees. Many rows go down a small tree more quickly still, by `columnwise`.
"""

from typing import NamedTuple

import numpy as np

from service.ml.predictors.bags import NO_BAGS, is_in_bag
from service.ml.predictors.trees.columnwise import (
    COLUMNS_PER_TREE,
    FEWEST_ROWS,
    MOST_MOVES,
    MOVE,
    TOO_LARGE,
    as_columns,
    follow_moves,
    plan_moves,
    seems_small,
)
from service.ml.predictors.trees.forest import Forest, goes_right
from service.runtime.arrays import Array
from service.runtime.compiling import kernel, step, unsigned
from service.runtime.threads import even_blocks, in_threads

LANES = 512
STEPS_BETWEEN_SWEEPS = 5
FEWEST_ROWS_PER_TASK = 8192
ROWS_PER_NODE = 4  # So many rows repay loading a tree into cache.


class Lanes(NamedTuple):
    """All uint32. The first three hold only the lanes that are still moving."""

    node: Array  # Where the lane stands.
    row_start: Array  # Where its row begins among the flattened bins.
    slot: Array  # Its place in `leaves`.
    leaves: Array  # By tree and then row.


def sum_outputs(
    forest: Forest, binned: Array, bags: Array = NO_BAGS, n_jobs: int | None = 1
) -> Array:
    """float64 (rows, classes): each row's leaf outputs, weighted and added up in tree order.

    `bags` holds a packed bit for each tree and row. A tree is passed over where its bit is set.
    """
    sums = np.zeros((len(binned), forest.outputs.shape[1]))
    if len(binned) <= FEWEST_ROWS_PER_TASK:
        _add_outputs(binned, bags, 0, sums, *forest)
    else:
        size = max(ROWS_PER_NODE * len(forest.nodes) // len(forest.roots), FEWEST_ROWS_PER_TASK)
        in_threads(
            lambda rows: _add_outputs(binned[rows], bags, rows.start, sums[rows], *forest),
            even_blocks(len(binned), size, n_jobs),
            n_jobs,
        )
    return sums


def leaves_of(tree: Forest, binned: Array) -> Array:
    """int64 (rows,): the node at which each row ends, in a forest of one tree of weight 1."""
    nodes, numbers = tree.nodes.copy(), np.arange(len(tree.nodes))
    nodes["output"] = numbers
    numbered = tree._replace(nodes=nodes, outputs=numbers[:, None].astype(np.float64))
    return sum_outputs(numbered, binned)[:, 0].astype(np.int64)


@kernel
def _add_outputs(binned: Array, bags: Array, first_row: int, sums: Array, *fields: Array) -> None:
    forest = Forest(*fields)  # numba takes in bare arrays more quickly than a named tuple.
    scratch = np.empty((4, LANES), np.uint32)
    lanes = Lanes(scratch[0], scratch[1], scratch[2], scratch[3])
    n_rows, n_trees = len(binned), len(forest.roots)
    trees_at_once = max(LANES // max(n_rows, 1), 1)
    is_columnwise = n_rows >= FEWEST_ROWS and binned.shape[1] <= COLUMNS_PER_TREE * n_trees
    if is_columnwise:
        columns, moves = as_columns(binned), np.empty(MOST_MOVES, MOVE)
        places = np.empty(columns.shape[1], np.uint8)
    tree = 0
    while tree < n_trees:
        if is_columnwise and seems_small(forest, tree, n_rows):
            n_moves = plan_moves(forest, forest.roots[tree], moves, lanes.leaves)
            if n_moves != TOO_LARGE:
                follow_moves(moves, n_moves, columns, places)
                _add_places(forest, tree, lanes.leaves, places, bags, first_row, sums)
                tree += 1
                continue
        end_tree = min(tree + trees_at_once, n_trees)
        for first in range(0, n_rows, LANES):
            block = binned[first : first + LANES]
            _add_block(
                forest, tree, end_tree, block, block.ravel(), bags, first_row + first, lanes,
                sums[first : first + LANES],
            )  # fmt: skip
        tree = end_tree


@step
def _add_places(
    forest: Forest,
    tree: int,
    leaves: Array,
    places: Array,
    bags: Array,
    first_row: int,
    sums: Array,
) -> None:
    weight = forest.weights[tree]
    for row in range(len(sums)):
        counted = weight * (not is_in_bag(bags, tree, first_row + row))
        _add_leaf(forest, leaves[places[row]], counted, sums, row)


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
        root, first_slot = forest.roots[tree], (tree - first_tree) * n_rows
        for row in range(n_rows):
            lane, slot = unsigned(n_moving), unsigned(first_slot + row)
            lanes.node[lane] = lanes.leaves[slot] = root
            lanes.row_start[lane], lanes.slot[lane] = row * block.shape[1], slot
            n_moving += not is_in_bag(bags, tree, first_row + row)
    _descend(forest, flat_block, lanes, n_moving)
    for tree in range(first_tree, end_tree):
        weight, first_slot = forest.weights[tree], (tree - first_tree) * n_rows
        for row in range(n_rows):
            counted = weight * (not is_in_bag(bags, tree, first_row + row))
            _add_leaf(forest, lanes.leaves[unsigned(first_slot + row)], counted, sums, row)


@step
def _add_leaf(forest: Forest, leaf: int, weight: float, sums: Array, row: int) -> None:
    output = forest.nodes[leaf].output
    if sums.shape[1] == 2:  # As a constant, the count of classes unrolls the loop.
        _add_output(forest.outputs, output, weight, sums, row, 2)
    else:
        _add_output(forest.outputs, output, weight, sums, row, sums.shape[1])


@step
def _add_output(
    outputs: Array, output: int, weight: float, sums: Array, row: int, n_classes: int
) -> None:
    for label in range(n_classes):
        sums[row, label] += weight * outputs[output, label]


@step
def _descend(forest: Forest, flat_bins: Array, lanes: Lanes, n_moving: int) -> None:
    """Steps the moving lanes until each stands at a leaf. A step from a leaf goes nowhere."""
    nodes, bin_sets = forest.nodes, forest.bin_sets
    are_stumps = len(nodes) <= 3 * len(forest.roots)
    while n_moving > 0:
        for _ in range(1 if are_stumps else STEPS_BETWEEN_SWEEPS):
            for lane in range(n_moving):
                node = nodes[lanes.node[lane]]
                value_bin = flat_bins[lanes.row_start[lane] + node.feature]
                lanes.node[lane] = node.left + goes_right(bin_sets, node.bin_set, value_bin)
        n_before, n_moving = n_moving, 0
        for lane in range(n_before):
            number, slot, kept = lanes.node[lane], lanes.slot[lane], unsigned(n_moving)
            lanes.leaves[slot] = lanes.node[kept] = number
            lanes.row_start[kept], lanes.slot[kept] = lanes.row_start[lane], slot
            n_moving += nodes[number].left != number
