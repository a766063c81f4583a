"""Slow and obvious versions of the kernels."""

import numpy as np


def goes_right(forest, node, value_bin):
    word = int(forest.bin_sets[4 * int(node["bin_set"]) + int(value_bin) // 64])
    return word >> (int(value_bin) % 64) & 1


def leaf_of(forest, tree, binned_row):
    number = int(forest.roots[tree])
    while (node := forest.nodes[number])["left"] != number:
        number = int(node["left"]) + goes_right(forest, node, binned_row[node["feature"]])
    return number


def tree_outputs(forest, binned):
    """(trees, rows, classes)"""
    leaves = [[leaf_of(forest, tree, row) for row in binned] for tree in range(len(forest.roots))]
    return forest.outputs[forest.nodes["output"][np.array(leaves)]]


def purity(labels, weights, side):
    """What a Gini split maximises."""
    sums = [np.bincount(labels[part], weights[part]) for part in (side, ~side)]
    return sum((total**2).sum() / total.sum() for total in sums)
