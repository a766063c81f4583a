"""The one format in which every tree ensemble is stored and routed.

Every split is a set of bins that go right. That covers thresholds, factor levels and the way of
missing values alike, so routing a row never has to ask what kind of split it has met.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from service.ml.features.binning import MISSING_BIN
from service.runtime.arrays import Array
from service.runtime.compiling import step, unsigned

NODE = np.dtype(
    [
        ("left", np.uint32),  # The right child is the next node. A leaf points at itself.
        ("feature", np.uint32),
        ("bin_set", np.uint32),  # The row of `bin_sets` that holds the bins which go right.
        ("output", np.uint32),  # The row of `outputs` that a leaf gives.
    ]
)
SET_WORDS = 4  # 256 bins, 64 to a word


def pack_sets(members: Array) -> Array:
    """uint64 (sets, SET_WORDS), from bool (sets, 256)."""
    return np.ascontiguousarray(np.packbits(members, axis=1, bitorder="little")).view("<u8")


def unpack_sets(bin_sets: Array, which: Array) -> Array:
    """bool (len(which), 256): the members of these bin sets."""
    words = bin_sets.reshape(-1, SET_WORDS)[which]
    return np.unpackbits(words.view(np.uint8), axis=1, bitorder="little").astype(bool)


def _threshold_sets() -> Array:
    members = np.arange(256) >= np.repeat(np.arange(256), 2)[:, None]
    members[:, MISSING_BIN] = np.tile([False, True], 256)
    return pack_sets(members)


THRESHOLD_SETS = _threshold_sets()
"""The first rows of every `bin_sets`: all splits on numbers share them. See `threshold_set`."""
N_THRESHOLD_SETS = len(THRESHOLD_SETS)
EMPTY_SET = 2 * MISSING_BIN


@step
def threshold_set(first_bin_right: int, missing_goes_right: bool) -> int:
    """The number of the shared bin set that makes this split on a number."""
    return 2 * first_bin_right + int(missing_goes_right)


@step
def goes_right(bin_sets: Array, bin_set: int, value_bin: int) -> int:
    """1 if the bin is in the set, and else 0."""
    word = bin_sets[unsigned(bin_set * SET_WORDS + (value_bin >> 6))]
    return (word >> unsigned(value_bin & 63)) & unsigned(1)  # type: ignore[no-any-return]


@step
def fill_factor_set(order: Array, cut: int, right_is_heavier: bool, factor_set: Array) -> None:
    """Makes the bin set of a cut through a node's levels.

    It sends the lighter side right, so that every level not in the node stays with the heavier.
    """
    for word in range(SET_WORDS):
        factor_set[word] = 0
    for level in order[:cut] if right_is_heavier else order[cut:]:
        factor_set[unsigned(level >> 6)] |= unsigned(1) << unsigned(level & 63)


class Tree(NamedTuple):
    """One tree, numbered as if it stood alone in a forest."""

    nodes: Array
    cover: Array
    factor_sets: Array  # Its rows of `bin_sets` after the shared ones, flat.
    mixed_outputs: Array  # Its rows of `outputs` after the shared ones.
    gains: Array  # float64 (features,): Gini gain, as a share of the root's weight


class Forest(NamedTuple):
    """A row's score is the sum, over the trees, of the tree's weight times its leaf's output.

    The first `classes` rows of `outputs` are whole votes, shared by all pure and voting leaves.
    """

    nodes: Array  # NODE (nodes,)
    cover: Array  # float32 (nodes,): the share of its tree's training weight that reaches a node
    bin_sets: Array  # uint64 (sets * SET_WORDS,)
    outputs: Array  # float64 (outputs, classes)
    roots: Array  # uint32 (trees,)
    weights: Array  # float64 (trees,)

    @property
    def splits(self) -> Array:
        """The nodes that are not leaves."""
        return np.flatnonzero(self.nodes["left"] != np.arange(len(self.nodes), dtype=np.uint32))

    def only(self, trees: slice | Array) -> "Forest":
        """Only these trees. It shares the arrays of the whole."""
        return self._replace(roots=self.roots[trees], weights=self.weights[trees])


def join_trees(trees: Iterable[Tree]) -> Forest:
    """Lays trees end to end, each with a weight of 1, renumbering their nodes, sets and outputs.

    A bytearray grows in place, so trees that arrive one by one are never all held twice.
    """
    all_nodes, cover, outputs, roots = bytearray(), bytearray(), bytearray(), []
    bin_sets, sets_before, outputs_before = bytearray(THRESHOLD_SETS.data), 0, 0
    for tree in trees:
        n_classes, nodes = tree.mixed_outputs.shape[1], tree.nodes.view(np.uint32).copy().view(NODE)
        roots.append(len(all_nodes) // NODE.itemsize)
        if len(roots) == 1:
            outputs += np.eye(n_classes).tobytes()
        else:
            nodes["left"] += roots[-1]
            nodes["bin_set"] += (nodes["bin_set"] >= N_THRESHOLD_SETS) * np.uint32(sets_before)
            nodes["output"] += (nodes["output"] >= n_classes) * np.uint32(outputs_before)
        all_nodes += nodes.view(np.uint32).data
        cover += tree.cover.astype(np.float32, copy=False).tobytes()
        bin_sets += tree.factor_sets.tobytes()
        outputs += tree.mixed_outputs.astype(np.float64, copy=False).tobytes()
        sets_before += len(tree.factor_sets) // SET_WORDS
        outputs_before += len(tree.mixed_outputs)
    return Forest(
        np.frombuffer(all_nodes, NODE),
        np.frombuffer(cover, np.float32),
        np.frombuffer(bin_sets, np.uint64),
        np.frombuffer(outputs).reshape(-1, n_classes),
        np.array(roots, np.uint32),
        np.ones(len(roots)),
    )


def join_forests(forests: Sequence[Forest]) -> Forest:
    """All their trees as one forest, in order. They must have been grown on the same bins."""
    n_classes = forests[0].outputs.shape[1]
    # Each is renumbered as a whole, as if it were one tree.
    as_trees = [
        Tree(f.nodes, f.cover, f.bin_sets[THRESHOLD_SETS.size :], f.outputs[n_classes:], f.weights)
        for f in forests
    ]
    joined, weights = join_trees(as_trees), np.concatenate([forest.weights for forest in forests])
    roots = (forest.roots + first for forest, first in zip(forests, joined.roots, strict=True))
    return joined._replace(roots=np.concatenate(list(roots)), weights=weights)
