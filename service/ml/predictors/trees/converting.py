"""Converts scikit-learn's histogram gradient boosting, fitted on our bins, to our tree format.

This is the one place that reads scikit-learn's private attributes. A test holds the two equal.
"""

from typing import Any

import numpy as np

from service.ml.features.binning import MISSING_BIN, UNSEEN_BIN
from service.ml.predictors.trees.forest import EMPTY_SET, N_THRESHOLD_SETS, NODE, Tree, pack_sets
from service.runtime.arrays import Array


def as_numbers(binned: Array) -> Array:
    return np.where(binned == MISSING_BIN, np.nan, binned)


def convert(booster: Any, is_factor: Array) -> tuple[list[Tree], Array]:
    """The trees, round by round, and the log-odds that they are added to."""
    n_classes = len(booster.classes_)
    # scikit-learn moves the factors to the front, and numbers each one's levels afresh.
    columns = np.argsort(~is_factor, kind="stable")
    levels = []
    if is_factor.any():
        encoded = booster._preprocessor.named_transformers_["encoder"].categories_
        levels = [seen[~np.isnan(seen)].astype(np.int64) for seen in encoded]
    trees = [
        _convert_tree(tree, label + (n_classes == 2), n_classes, columns, levels)
        for of_round in booster._predictors
        for label, tree in enumerate(of_round)
    ]
    intercept = booster._baseline_prediction.ravel()
    return trees, np.r_[0, intercept] if n_classes == 2 else intercept


def _convert_tree(
    tree: Any, label: int, n_classes: int, columns: Array, levels: list[Array]
) -> Tree:
    # Renumbered, so that the children of the nth split are the nodes 2n + 1 and 2n + 2.
    parents = tree.nodes[tree.nodes["is_leaf"] == 0]
    old = tree.nodes[np.r_[0, np.column_stack([parents["left"], parents["right"]]).ravel()]]
    is_leaf = old["is_leaf"] == 1
    new_left = np.zeros(len(old), np.int64)
    new_left[parents["left"]] = 1 + 2 * np.arange(len(parents))

    nodes = np.zeros(len(old), NODE)
    nodes["left"] = np.where(is_leaf, np.arange(len(old)), new_left[old["left"]])
    nodes["feature"] = np.where(is_leaf, 0, columns[old["feature_idx"]])
    first_bin_right = np.floor(old["num_threshold"].clip(0, MISSING_BIN - 1)) + 1
    thresholds = 2 * first_bin_right + (old["missing_go_to_left"] == 0)
    nodes["bin_set"] = np.where(is_leaf, EMPTY_SET, thresholds)
    nodes["output"][is_leaf] = n_classes + np.arange(is_leaf.sum())

    on_factors = np.flatnonzero(~is_leaf & (old["is_categorical"] == 1))
    nodes["bin_set"][on_factors] = N_THRESHOLD_SETS + np.arange(len(on_factors))
    members = np.empty((len(on_factors), 256), bool)
    for goes_right, node in zip(members, old[on_factors], strict=True):
        bits = tree.raw_left_cat_bitsets[node["bitset_idx"]].view(np.uint8)
        seen = levels[node["feature_idx"]]
        goes_right[:] = not node["missing_go_to_left"]
        goes_right[seen] = np.unpackbits(bits, bitorder="little")[: len(seen)] == 0
        goes_right[UNSEEN_BIN] = 2 * tree.nodes["count"][node["right"]] > node["count"]

    outputs = np.zeros((is_leaf.sum(), n_classes))
    outputs[:, label] = old["value"][is_leaf]
    gains = np.bincount(nodes["feature"], np.where(is_leaf, 0, old["gain"]), len(columns))
    cover = (old["count"] / old["count"][0]).astype(np.float32)
    return Tree(nodes, cover, pack_sets(members).ravel(), outputs, gains)
