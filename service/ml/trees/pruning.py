"""Turns the grower's draft into a finished tree: prunes it by `cp`, and labels its leaves."""

from typing import NamedTuple

import numpy as np

from service.ml.arrays import Array
from service.ml.trees.compiling import kernel, step
from service.ml.trees.forest import EMPTY_SET, N_THRESHOLD_SETS, NODE, SET_WORDS, Tree
from service.ml.trees.splitting import MAX_ROWS, ROW_BITS, Rules

LEAF = 0  # As a `left`: the root is nobody's child.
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
    draft: Draft, n_nodes: int, rules: Rules, precedence: Array, n_features: int
) -> Tree:
    if rules.cp > 0:
        _prune(draft, n_nodes, rules.cp)
    return Tree(*_compact(draft, n_nodes, rules.vote, precedence, n_features))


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
def _compact(
    draft: Draft, n_nodes: int, vote: bool, precedence: Array, n_features: int
) -> tuple[Array, Array, Array, Array]:
    """The fields of a `Tree`, from the nodes that can still be reached."""
    drafted, tallies, bin_sets = draft
    n_classes = len(precedence)
    nodes = np.zeros(n_nodes, NODE)
    factor_sets = np.empty((n_nodes // 2) * SET_WORDS, np.uint64)
    mixed = np.empty((n_nodes // 2 + 1, n_classes))
    gains = np.zeros(n_features)
    source = np.zeros(n_nodes, np.int64)  # The draft's number for each finished node.
    number, n_kept, n_sets, n_mixed = 0, 1, 0, 0
    while number < n_kept:
        old, new = drafted[source[number]], nodes[number]
        if old.left == LEAF:
            new.left, new.bin_set = number, EMPTY_SET
            new.output = _label_leaf(tallies, source[number], vote, precedence, mixed, n_mixed)
            n_mixed += new.output >= n_classes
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
    gains /= tallies[0].sum()
    return nodes[:n_kept], factor_sets[: n_sets * SET_WORDS].copy(), mixed[:n_mixed].copy(), gains


@step
def _label_leaf(
    tallies: Array, node: int, vote: bool, precedence: Array, mixed: Array, n_mixed: int
) -> int:
    """The leaf's row of `outputs`: its majority class, or class shares newly put in `mixed`."""
    winner, whole = precedence[0], 0
    for label in precedence:
        whole += tallies[node, label]
        if tallies[node, label] >> ROW_BITS > tallies[node, winner] >> ROW_BITS:
            winner = label
    if vote or whole & MAX_ROWS == tallies[node, winner] & MAX_ROWS:
        return int(winner)
    for label in precedence:
        mixed[n_mixed, label] = (tallies[node, label] >> ROW_BITS) / (whole >> ROW_BITS)
    return len(precedence) + n_mixed
