"""Exact path-dependent Shapley values of a forest, by Gauss-Legendre quadrature.

Take a leaf, and a feature on its path. Let z be the share of the training weight that the
feature's splits pass towards the leaf, and o be 1 if the row itself passes them all, or else 0.
With g(t) = z(1 - t) + ot, the leaf adds to that feature's value

    value x (o - z) x the integral from 0 to 1 of the product of the other features' g(t).

The product is a polynomial, so a few points integrate it exactly. One pass down the tree builds
every leaf's product at those points, and one pass up shares it out among the splits above. The
points are taken WIDTH at a time, as one vector.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss

from service.ml.predictors.trees.forest import Forest, goes_right
from service.runtime.arrays import Array
from service.runtime.compiling import kernel, step, unsigned
from service.runtime.vectors import WIDTH, load, repeated, store, total

SPLIT = np.dtype(
    [
        ("node", np.uint32),  # These three count from 1 at the tree's root.
        ("left", np.uint32),
        ("earlier", np.uint32),  # Where the path last left a split on this feature; 0 if nowhere.
        ("feature", np.uint32),
        ("bin_set", np.uint32),
    ]
)


class Paths(NamedTuple):
    """What the passes need of a forest that does not depend on the row."""

    splits: Array  # SPLIT (splits,), parents first
    z: Array  # float64 (splits, 2): for each child
    values: Array  # float64 (splits, 2): a leaf's value, or 1 for a child that splits again
    tree_starts: Array  # int64 (trees + 1,): into `splits`
    n_vectors: Array  # int64 (trees,): how many vectors of points each needs
    # float64 (vectors, WIDTH): the rule of one vector, then that of two, and so on
    points: Array
    point_weights: Array
    base: float  # The mean output over the training weight.


def prepare(forest: Forest, leaf_values: Array) -> Paths:
    """`leaf_values` has a value for each row of the forest's outputs."""
    splits, z, values, tree_starts, n_points, base = _trace_paths(forest, leaf_values)
    n_vectors = -(-n_points // WIDTH)
    rules = [leggauss(WIDTH * count) for count in range(1, int(n_vectors.max(initial=1)) + 1)]
    roots, weights = (np.concatenate(part).reshape(-1, WIDTH) for part in zip(*rules, strict=True))
    return Paths(splits, z, values, tree_starts, n_vectors, (roots + 1) / 2, weights / 2, base)


@kernel
def _trace_paths(
    forest: Forest, leaf_values: Array
) -> tuple[Array, Array, Array, Array, Array, float]:
    nodes, cover, roots = forest.nodes, forest.cover, forest.roots
    n_splits = (len(nodes) - len(roots)) // 2
    splits, z, values = np.empty(n_splits, SPLIT), np.empty((n_splits, 2)), np.empty((n_splits, 2))
    starts, n_points = np.zeros(len(roots) + 1, np.int64), np.zeros(len(roots), np.int64)
    at, base = 0, 0.0
    for tree in range(len(roots)):
        before = np.int64(roots[tree]) - 1
        size = (roots[tree + 1] if tree + 1 < len(roots) else len(nodes)) - before
        parent, distinct = np.zeros(size, np.int64), np.zeros(size, np.int64)
        passed, reach, is_silent = np.ones(size), np.ones(size), True
        for number in range(1, size):
            node = nodes[before + number]
            if node.left == before + number:
                base += reach[number] * forest.weights[tree] * leaf_values[node.output]
                is_silent &= leaf_values[node.output] == 0
                continue
            earlier = number
            while earlier > 1 and nodes[before + parent[earlier]].feature != node.feature:
                earlier = parent[earlier]
            split = splits[at]
            split.node = number
            split.left = node.left - before
            split.earlier = earlier * (earlier > 1)
            split.feature, split.bin_set = node.feature, node.bin_set
            for side in range(2):
                child = split.left + side
                share = cover[node.left + side] / (
                    np.float64(cover[node.left]) + cover[node.left + 1]
                )
                parent[child], reach[child] = number, reach[number] * share
                distinct[child] = distinct[number] + (split.earlier == 0)
                passed[child] = z[at, side] = passed[split.earlier] * share
                values[at, side] = 1
                if nodes[before + child].left == before + child:
                    values[at, side] = (
                        forest.weights[tree] * leaf_values[nodes[before + child].output]
                    )
            at += 1
        at = starts[tree] if is_silent else at  # Such as a boosted tree of another class.
        starts[tree + 1], n_points[tree] = at, (distinct.max() + 1) // 2
    return splits[:at], z[:at], values[:at], starts, n_points, base


class _Scratch(NamedTuple):
    """By node. Node 0 stands for a feature not yet met: its g is 1."""

    products: Array  # (nodes, WIDTH)
    inverses: Array  # (nodes, WIDTH): 1 / g of the feature that led to the node
    passes: Array  # o
    surplus: Array  # o - z


@kernel
def shapley_values(paths: Paths, bin_sets: Array, binned: Array) -> Array:
    """float64 (rows, features)."""
    n_nodes = 2 * np.diff(paths.tree_starts).max() + 2
    scratch = _Scratch(
        np.ones((n_nodes, WIDTH)), np.ones((n_nodes, WIDTH)), np.ones(n_nodes), np.zeros(n_nodes)
    )
    contributions = np.zeros(binned.shape)
    for tree, n_vectors in enumerate(paths.n_vectors):
        start, end = paths.tree_starts[tree], paths.tree_starts[tree + 1]
        first = n_vectors * (n_vectors - 1) // 2
        for row in range(len(binned)):
            for vector in range(first, first + n_vectors):
                _pass_down(paths, start, end, vector, bin_sets, binned[row], scratch)
                _pass_up(paths, start, end, scratch, contributions[row])
    return contributions


@step
def _pass_down(
    paths: Paths, start: int, end: int, vector: int, bin_sets: Array, row: Array, scratch: _Scratch
) -> None:
    products, inverses, passes, surplus = scratch
    t = load(paths.points, vector)
    store(products, 1, load(paths.point_weights, vector))  # Every product then has its weight.
    for at in range(unsigned(start), unsigned(end)):
        split = paths.splits[at]
        earlier, left, right = split.earlier, split.left, unsigned(split.left + 1)
        z_left, z_right = paths.z[at, 0], paths.z[at, 1]
        o_right = passes[earlier] * goes_right(bin_sets, split.bin_set, row[split.feature])
        o_left = passes[earlier] - o_right
        g_left = repeated(z_left) + repeated(o_left - z_left) * t
        g_right = repeated(z_right) + repeated(o_right - z_right) * t
        others = load(products, split.node) * load(inverses, earlier)
        inverse_of_both = repeated(1) / (g_left * g_right)
        store(products, left, others * (g_left * repeated(paths.values[at, 0])))
        store(products, right, others * (g_right * repeated(paths.values[at, 1])))
        store(inverses, left, inverse_of_both * g_right)
        store(inverses, right, inverse_of_both * g_left)
        passes[left], passes[right] = o_left, o_right
        surplus[left], surplus[right] = o_left - z_left, o_right - z_right


@step
def _pass_up(paths: Paths, start: int, end: int, scratch: _Scratch, contributions: Array) -> None:
    """A split credits its feature for all the leaves below, less what an earlier one will."""
    products, inverses, _, surplus = scratch
    for at in range(end - 1, start - 1, -1):
        split = paths.splits[unsigned(at)]
        earlier, left, right = split.earlier, split.left, unsigned(split.left + 1)
        on_left, on_right = load(products, left), load(products, right)
        credit = on_left * (load(inverses, left) * repeated(surplus[left]))
        credit = credit + on_right * (load(inverses, right) * repeated(surplus[right]))
        on_both = on_left + on_right
        credit = credit + on_both * (load(inverses, earlier) * repeated(-surplus[earlier]))
        store(products, split.node, on_both)
        contributions[split.feature] += total(credit)
