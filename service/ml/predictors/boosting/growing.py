"""Grows one boosted tree, best first: the leaf whose split gains most is always split next.

As in the Gini grower, a node owns a stretch of the rows. Only the smaller child's rows are added
up; the larger child takes over what is left of its parent's histogram. Held-out rows are moved
down beside the others, so that each tree ends by updating the powers of them all.

A kernel cannot start threads. So at a node that is worth them, `grow` returns, has its caller add
up the rows, and is called again to go on.
"""

from typing import Any, NamedTuple

import numpy as np

from service.ml.predictors.boosting.gradients import Packing, Targets, count_of, pack_gradients
from service.ml.predictors.boosting.histograms import Columns, build
from service.ml.predictors.boosting.splitting import (
    BoostingParams,
    SplitScratch,
    find_split,
    new_scratch,
    value_and_gain,
)
from service.ml.predictors.trees.forest import (
    N_THRESHOLD_SETS,
    SET_WORDS,
    THRESHOLD_SETS,
    goes_right,
)
from service.runtime.arrays import Array
from service.runtime.compiling import kernel, step, unsigned

LEAF = 0  # As a `left`: the root is nobody's child.
LARGEST_VALUE = 10.0  # Of a leaf, in log-odds. Beyond it a Newton step means nothing.
LARGEST_POWER = 1e150  # So that a total, or a ratio of two, is still a number.
HISTOGRAM_BYTES = 2**27  # For each thread. A node that gets none has its rows added up again.
N_SPARE = 3  # The first two histograms serve such nodes for a moment.
FROM_CALLER = 2  # The third is for what the caller has added up.
BOOSTED_NODE = np.dtype(
    [(name, np.int64) for name in ("tally", "left_tally")]
    + [(name, np.float32) for name in ("gain", "own_gain", "value", "low", "high")]
    + [(name, np.int32) for name in ("left", "feature", "bin_set", "depth", "histogram")]
    + [(name, np.int32) for name in ("start", "end", "held_start", "held_end", "unused")]
)

GROWTH = np.dtype(
    [(name, np.int64) for name in ("n_nodes", "n_histograms", "smaller", "larger", "inherited")]
    + list(Packing.__annotations__.items())
)
"""How far a tree has come: its newest two nodes, and the histogram that their parent had."""


class Workspace(NamedTuple):
    """One thread's working memory. After `grow`, `nodes` and `bin_sets` hold the tree."""

    nodes: Array  # BOOSTED_NODE (2 * leaves,): children come after their parent, side by side
    bin_sets: Array  # uint64: the shared sets, and then one for each node
    histograms: Array  # int64 (histograms, cells)
    tallies: Array  # int64 (rows,)
    rows: Array  # uint32 (3, rows): the training rows, the held ones, and room for partitioning
    scratch: SplitScratch
    growth: Array  # GROWTH (1,)
    most_rows: int  # That `grow` adds up by itself.


def new_workspace(columns: Columns, params: BoostingParams, most_rows: int) -> Workspace:
    """The memory for growing trees with these limits, one after another."""
    (n_columns, n_rows), n_cells = columns.bins.shape, int(columns.starts[-1])
    n_nodes = 2 * params.max_leaf_nodes
    n_histograms = N_SPARE + min(params.max_leaf_nodes, HISTOGRAM_BYTES // (8 * n_cells) + 1)
    return Workspace(
        np.zeros(n_nodes, BOOSTED_NODE),
        np.concatenate([THRESHOLD_SETS.ravel(), np.zeros(n_nodes * SET_WORDS, np.uint64)]),
        np.zeros((n_histograms, n_cells), np.int64),
        np.empty(n_rows, np.int64),
        np.empty((3, n_rows + 1), np.uint32),
        new_scratch(n_columns),
        np.zeros(1, GROWTH),
        most_rows,
    )


@kernel
def grow(
    columns: Columns,
    targets: Targets,
    params: BoostingParams,
    work: Workspace,
    label: int,
    powers: Array,
    inverses: Array,
    stream: Array,
) -> int:
    """Grows one class's tree and multiplies its `powers` by it. Returns the number of nodes.

    Or it returns 0, to ask for the histogram of `wanted_rows` in `work.histograms[FROM_CALLER]`.
    """
    nodes, growth = work.nodes, work.growth[0]
    is_added_up = growth.n_nodes > 0
    if not is_added_up:
        new = pack_gradients(targets, label, powers, inverses, stream, work.tallies)
        growth.hessian_shift, growth.gradient_shift, growth.gradient_unit, growth.hessian_unit = new
        growth.n_nodes, growth.n_histograms = 1, N_SPARE
        growth.smaller, growth.larger, growth.inherited = 0, -1, 0  # The root has no sibling.
        _open_root(targets, work)
    packing = Packing(
        growth.hessian_shift, growth.gradient_shift, growth.gradient_unit, growth.hessian_unit
    )
    while growth.n_nodes + 2 < len(nodes):
        if _may_split(nodes[max(growth.larger, 0)], params):
            smaller = nodes[growth.smaller]
            if smaller.end - smaller.start > work.most_rows and not is_added_up:
                return 0
            _search_children(columns, packing, params, work, is_added_up, stream)
        best, n_nodes, is_added_up = 0, growth.n_nodes, False
        for number in range(1, n_nodes):
            if nodes[number].left == LEAF and (best == 0 or nodes[number].gain > nodes[best].gain):
                best = number
        if nodes[best].gain == 0:
            break
        _split(columns, packing, params, work, best, n_nodes)
        is_left_larger = nodes[n_nodes].end * 2 > nodes[best].start + nodes[best].end
        growth.smaller, growth.larger = n_nodes + is_left_larger, n_nodes + 1 - is_left_larger
        growth.inherited, growth.n_nodes = nodes[best].histogram, n_nodes + 2
    n_grown, growth.n_nodes = growth.n_nodes, 0
    for number in range(n_grown):
        node = nodes[number]
        node.value *= params.learning_rate
        if node.left == LEAF:
            factor = np.exp(np.float64(node.value))
            _multiply(powers, work.rows[0, node.start : node.end], factor)
            _multiply(powers, work.rows[1, node.held_start : node.held_end], factor)
    return int(n_grown)


def wanted_rows(work: Workspace) -> Array:
    """The rows that `grow` has stopped at."""
    node = work.nodes[work.growth["smaller"][0]]
    return work.rows[0, node["start"] : node["end"]]


@step
def _open_root(targets: Targets, work: Workspace) -> None:
    root, tally = work.nodes[0], 0
    for at in range(len(targets.rows)):
        work.rows[0, at] = targets.rows[at]
        tally += work.tallies[targets.rows[at]]
    for at in range(len(targets.held_rows)):
        work.rows[1, at] = targets.held_rows[at]
    for column in range(len(work.scratch.candidates)):
        work.scratch.candidates[column] = column
    root.start, root.end = 0, len(targets.rows)
    root.held_start, root.held_end = 0, len(targets.held_rows)
    root.tally, root.low, root.high = tally, -LARGEST_VALUE, LARGEST_VALUE
    root.left, root.depth, root.gain, root.value = LEAF, 0, 0, 0


@step
def _may_split(node: Any, params: BoostingParams) -> bool:
    has_rows: bool = node.end - node.start >= 2 * params.min_samples_leaf
    return has_rows and node.depth < params.max_depth


@step
def _search_children(
    columns: Columns,
    packing: Packing,
    params: BoostingParams,
    work: Workspace,
    is_added_up: bool,
    stream: Array,
) -> None:
    """Finds the best split of each new node."""
    growth, histograms = work.growth[0], work.histograms
    for number in (growth.smaller, growth.larger):
        if number < 0:
            continue
        node, inherits = work.nodes[number], growth.inherited >= N_SPARE
        if number == growth.larger and inherits:
            node.histogram = growth.inherited
        else:
            node.histogram = number & 1
            if growth.n_histograms < len(histograms) and _may_split(node, params):
                node.histogram = growth.n_histograms
                growth.n_histograms += 1
            own = histograms[node.histogram]
            parent = histograms[growth.inherited, : len(own) * inherits]
            if is_added_up and number == growth.smaller:
                for cell in range(len(own)):
                    own[cell] = histograms[FROM_CALLER, cell]
                for cell in range(len(parent)):
                    parent[cell] -= own[cell]
            else:
                build(columns, work.rows[0, node.start : node.end], work.tallies, own, parent)
        if _may_split(node, params):
            l2, first = params.l2_regularization, (N_THRESHOLD_SETS + number) * SET_WORDS
            node.own_gain = value_and_gain(node.tally, packing, l2, node.low, node.high)[1]
            histogram, factor_set = histograms[node.histogram], work.bin_sets[first:]
            find_split(columns, histogram, node, packing, params, work.scratch, factor_set, stream)
            if node.bin_set < 0:
                node.bin_set = N_THRESHOLD_SETS + number


@step
def _split(
    columns: Columns,
    packing: Packing,
    params: BoostingParams,
    work: Workspace,
    number: int,
    n_nodes: int,
) -> None:
    """Carries out a node's split, and gives its children their rows, values and bounds."""
    node, left, right = work.nodes[number], work.nodes[n_nodes], work.nodes[n_nodes + 1]
    node.left, bins, n_left = n_nodes, columns.bins[node.feature], 0
    for rows in (
        work.rows[0, node.start : node.end],
        work.rows[1, node.held_start : node.held_end],
    ):
        n_left = _partition(rows, work.rows[2], bins, work.bin_sets, node.bin_set)
    left.tally, right.tally = node.left_tally, node.tally - node.left_tally
    left.start, right.end = node.start, node.end
    left.end = right.start = node.start + count_of(left.tally, packing)
    left.held_start, right.held_end = node.held_start, node.held_end
    left.held_end = right.held_start = node.held_start + n_left
    for child in (left, right):
        l2, child.low, child.high = params.l2_regularization, node.low, node.high
        child.value = value_and_gain(child.tally, packing, l2, node.low, node.high)[0]
        child.left, child.depth, child.gain = LEAF, node.depth + 1, 0
    # Nothing under either side may cross the middle, so no later split can undo the order.
    direction, middle = columns.directions[node.feature], (left.value + right.value) / 2
    if direction != 0 and node.bin_set > 1:  # The first two sets part only the missing values.
        if direction > 0:
            left.high = right.low = middle
        else:
            left.low = right.high = middle


@step
def _partition(rows: Array, spare: Array, bins: Array, bin_sets: Array, bin_set: int) -> int:
    """Moves the rows that go left to the front, keeping their order, and counts them."""
    n_left = n_right = unsigned(0)
    for at in range(len(rows)):
        row = rows[at]
        rows[n_left] = spare[n_right] = row
        n_right += goes_right(bin_sets, bin_set, bins[row])
        n_left = unsigned(at + 1) - n_right
    moved = rows[n_left:]
    for at in range(len(moved)):
        moved[at] = spare[at]
    return int(np.int64(n_left))


@step
def _multiply(powers: Array, rows: Array, factor: float) -> None:
    for at in range(len(rows)):
        powers[rows[at]] = min(max(powers[rows[at]] * factor, 1 / LARGEST_POWER), LARGEST_POWER)
