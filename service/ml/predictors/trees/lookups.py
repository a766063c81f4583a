"""Trees of one feature each, which give a value for every bin. A sum of them is an additive model.

Stored in that form, a scorecard or thousands of stumps are scored, explained and exported like any
other forest.
"""

import numpy as np

from service.ml.predictors.trees.forest import (
    EMPTY_SET,
    N_THRESHOLD_SETS,
    NODE,
    Forest,
    Tree,
    join_trees,
    pack_sets,
)
from service.ml.predictors.trees.routing import sum_outputs
from service.runtime.arrays import Array

LEAST_COVER = 1e-9  # For bins that no training row has. Shapley values divide by the cover.


def lookup_tree(feature: int, values: Array, weights: Array) -> Tree:
    """`values` is (256, classes), and `weights` (256,) is the training weight in each bin."""
    # As bytes, since numpy compares rows field by field.
    as_bytes = np.ascontiguousarray(values).view(f"V{values[0].nbytes}").ravel()
    _, firsts, leaf_of = np.unique(as_bytes, return_index=True, return_inverse=True)
    outputs = values[firsts]
    n_splits, n_classes = len(outputs) - 1, values.shape[1]
    # A balanced tree, laid out as a heap: the splits come first, and then the leaves.
    reaches = np.zeros((2 * n_splits + 1, 256), bool)
    reaches[n_splits + leaf_of, np.arange(256)] = True
    for split in reversed(range(n_splits)):
        reaches[split] = reaches[2 * split + 1] | reaches[2 * split + 2]
    nodes, splits = np.zeros(len(reaches), NODE), np.arange(n_splits)
    nodes["left"] = np.r_[2 * splits + 1, n_splits + np.arange(len(outputs))]
    nodes["feature"][:n_splits] = feature
    nodes["bin_set"] = np.r_[N_THRESHOLD_SETS + splits, np.full(len(outputs), EMPTY_SET)]
    nodes["output"][n_splits:] = n_classes + np.arange(len(outputs))
    cover = (reaches @ weights / weights.sum()).clip(LEAST_COVER).astype(np.float32)
    return Tree(nodes, cover, pack_sets(reaches[2::2]).ravel(), outputs, np.zeros(0))


def merge_stumps(stumps: Forest, counts: Array) -> Forest:
    """The same model with one tree for each feature. `counts` (features, 256) are rows by bin."""
    every_bin = np.repeat(np.arange(256, dtype=np.uint8)[:, None], len(counts), axis=1)
    tested, trees = stumps.nodes["feature"][stumps.roots], []
    for feature in np.unique(tested).tolist():
        values = sum_outputs(stumps.only(tested == feature), every_bin)
        trees.append(lookup_tree(feature, values, counts[feature]))
    return join_trees(trees)
