"""Turns the grower's draft into a finished tree: prunes it, and gives its leaves their outputs."""

from typing import NamedTuple

import numpy as np

from service.ml.predictors.rowwise import winner_of
from service.ml.predictors.trees.column_map import ColumnMap
from service.ml.predictors.trees.forest import (
    EMPTY_SET,
    N_THRESHOLD_SETS,
    NODE,
    SET_WORDS,
    Tree,
    goes_right,
)
from service.ml.predictors.trees.splitting import ROW_BITS, GrowthParams
from service.runtime.arrays import Array
from service.runtime.compiling import kernel, step

LEAF = 0  # As a `left`: the root is nobody's child.
NO_BOUNDS = np.zeros((0, 2))
DRAFT_NODE = np.dtype(
    [(name, np.int32) for name in ("left", "feature", "bin_set", "start", "end", "depth")]
    + [("gain", np.float64)]
)


class Draft(NamedTuple):
    """A tree as it grows. Children come after their parent, side by side."""

    nodes: Array  # DRAFT_NODE (capacity,)
    tallies: Array  # int64 (capacity, classes)
    bin_sets: Array  # uint64, as in a `Forest`


def finish_tree(
    draft: Draft, n_nodes: int, params: GrowthParams, precedence: Array, columns: ColumnMap
) -> Tree:
    """Prunes the draft, holds it to any monotone directions, and copies it out as a `Tree`."""
    if params.cp > 0:
        _prune(draft, n_nodes, params.cp)
    bounds = NO_BOUNDS
    if len(held := np.flatnonzero(columns.directions)):
        constraint = np.where(
            np.isin(columns.source, held), np.searchsorted(held, columns.source), -1
        )
        bounds = _monotone_bounds(draft, n_nodes, columns.directions, constraint)
    return Tree(*_compact(draft, n_nodes, params.vote, precedence, bounds, len(columns.source)))


def with_cover(tree: Tree, leaves: Array, weights: Array) -> Tree:
    """The tree with its cover taken afresh, from each row's leaf and its share of the weight."""
    cover, left = np.bincount(leaves, weights, len(tree.nodes)), tree.nodes["left"]
    levels, level = [], np.zeros(1, np.int64)
    while len(splits := level[left[level] != level]):
        levels.append(splits)
        level = np.concatenate([left[splits], left[splits] + 1])
    for splits in reversed(levels):
        cover[splits] = cover[left[splits]] + cover[left[splits] + 1]
    return tree._replace(cover=cover.astype(np.float32).clip(np.finfo(np.float32).tiny))


@kernel
def _prune(draft: Draft, n_nodes: int, cp: float) -> None:
    """rpart's rule: a subtree stays if, per split, it removes over `cp` of the root's errors."""
    price_of_a_split = cp * _misclassified(draft.tallies[0])
    cost = np.empty(n_nodes)
    for number in range(n_nodes - 1, -1, -1):
        node = draft.nodes[number]
        cost[number] = _misclassified(draft.tallies[number])
        if node.left != LEAF:
            as_subtree = cost[node.left] + cost[node.left + 1] + price_of_a_split
            if as_subtree < cost[number]:
                cost[number] = as_subtree
            else:
                node.left = LEAF


@step
def _misclassified(tallies: Array) -> float:
    whole = largest = 0
    for tally in tallies:
        whole += tally >> ROW_BITS
        largest = max(largest, tally >> ROW_BITS)
    return float(whole - largest)


@kernel
def _monotone_bounds(draft: Draft, n_nodes: int, directions: Array, constraint: Array) -> Array:
    """The least and greatest share of class 1 that each node may give.

    A split on a monotone feature fixes a share between those of its two sides, and nothing under
    either side may cross it. So no later split can undo the order. A node that only the feature's
    missing or special values reach is free of that feature's bounds. `constraint` numbers the
    monotone features, by column.
    """
    bounds = np.empty((n_nodes, 2))
    lows = np.zeros((n_nodes, constraint.max() + 1))
    highs = np.ones((n_nodes, constraint.max() + 1))
    for number in range(n_nodes):
        node = draft.nodes[number]
        low, high = lows[number].max(), highs[number].min()
        bounds[number, 0], bounds[number, 1] = low, high
        if node.left == LEAF:
            continue
        middle, bound, left = 0.0, constraint[node.feature], np.int64(node.left)
        for child in range(left, left + 2):
            for other in range(lows.shape[1]):
                lows[child, other], highs[child, other] = lows[number, other], highs[number, other]
            share = draft.tallies[child, 1] / (draft.tallies[child, 0] + draft.tallies[child, 1])
            middle += min(max(share, low), high) / 2
        if bound >= 0 and node.bin_set < EMPTY_SET:
            higher = int(directions[node.feature] > 0)
            lows[left + higher, bound], highs[left + 1 - higher, bound] = middle, middle
        elif bound >= 0:  # All ordinary values go the way of bin 0.
            free = left + 1 - np.int64(goes_right(draft.bin_sets, node.bin_set, 0))
            lows[free, bound], highs[free, bound] = 0, 1
    return bounds


@kernel
def _compact(
    draft: Draft, n_nodes: int, vote: bool, precedence: Array, bounds: Array, n_features: int
) -> tuple[Array, Array, Array, Array, Array]:
    """The fields of a `Tree`, from the nodes that can still be reached."""
    drafted, tallies, bin_sets = draft
    n_classes = len(precedence)
    nodes, cover = np.zeros(n_nodes, NODE), np.empty(n_nodes, np.float32)
    root_weight = float(_weight(tallies, 0) << ROW_BITS)
    factor_sets = np.empty((n_nodes // 2) * SET_WORDS, np.uint64)
    mixed = np.empty((n_nodes // 2 + 1, n_classes))
    gains = np.zeros(n_features)
    source = np.zeros(n_nodes, np.int64)  # The draft's number for each finished node.
    number, n_kept, n_sets, n_mixed = 0, 1, 0, 0
    while number < n_kept:
        old, new = drafted[source[number]], nodes[number]
        cover[number] = (_weight(tallies, source[number]) << ROW_BITS) / root_weight
        if old.left == LEAF:
            new.left, new.bin_set = number, EMPTY_SET
            _fill_shares(tallies, source[number], bounds, mixed[n_mixed])
            new.output = winner_of(mixed[n_mixed], precedence)
            if not vote and mixed[n_mixed, new.output] < 1:
                new.output, n_mixed = n_classes + n_mixed, n_mixed + 1
        else:
            new.left, new.feature, new.bin_set = n_kept, old.feature, old.bin_set
            source[n_kept], source[n_kept + 1] = old.left, old.left + 1
            n_kept += 2
            gains[old.feature] += old.gain
            if old.bin_set >= N_THRESHOLD_SETS:
                for word in range(SET_WORDS):
                    factor_sets[n_sets * SET_WORDS + word] = bin_sets[
                        old.bin_set * SET_WORDS + word
                    ]
                new.bin_set = N_THRESHOLD_SETS + n_sets
                n_sets += 1
        number += 1
    gains /= root_weight
    factor_sets = factor_sets[: n_sets * SET_WORDS].copy()
    return nodes[:n_kept], cover[:n_kept], factor_sets, mixed[:n_mixed].copy(), gains


@step
def _weight(tallies: Array, node: int) -> int:
    whole = 0
    for label in range(tallies.shape[1]):
        whole += tallies[node, label] >> ROW_BITS
    return whole


@step
def _fill_shares(tallies: Array, node: int, bounds: Array, shares: Array) -> None:
    whole = _weight(tallies, node)
    for label in range(len(shares)):
        shares[label] = (tallies[node, label] >> ROW_BITS) / whole
    if len(bounds) > 0:
        shares[1] = min(max(shares[1], bounds[node, 0]), bounds[node, 1])
        shares[0] = 1 - shares[1]
