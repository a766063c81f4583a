"""Exact path-dependent Shapley values of a forest, by Gauss-Legendre quadrature.

Take a leaf, and a feature on its path. Let z be the share of the training weight that the
feature's splits pass towards the leaf, and o be 1 if the row itself passes them all, or else 0.
With g(t) = z(1 - t) + ot, the leaf adds to that feature's value

    value x (o - z) x the integral from 0 to 1 of the product of the other features' g(t).

The product is a polynomial, so a few points integrate it exactly. One pass down the tree builds
every leaf's product at those points, and one pass up shares it out among the splits above.
"""

from typing import NamedTuple

import numpy as np

from service.ml.predictors.trees.forest import Forest, goes_right
from service.runtime.arrays import Array
from service.runtime.compiling import kernel, step, unsigned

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
    n_points: Array  # int64 (trees,)
    points: Array  # float64 (most + 1, most): row n holds the n points of that rule
    point_weights: Array
    base: float  # The mean output over the training weight.


def prepare(forest: Forest, leaf_values: Array) -> Paths:
    """`leaf_values` has a value for each row of the forest's outputs."""
    splits, z, values, tree_starts, n_points, base = _trace_paths(forest, leaf_values)
    most = int(n_points.max(initial=1))
    points, weights = np.zeros((2, most + 1, most))
    for count in range(1, most + 1):
        roots, read_weights = np.polynomial.legendre.leggauss(count)
        points[count, :count], weights[count, :count] = (roots + 1) / 2, read_weights / 2
    return Paths(splits, z, values, tree_starts, n_points, points.copy(), weights.copy(), base)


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
    """By node, or by node and point. Node 0 stands for a feature not yet met: its g is 1."""

    products: Array
    inverses: Array  # 1 / g of the feature that led to the node
    passes: Array  # o
    surplus: Array  # o - z


@kernel
def shapley_values(paths: Paths, bin_sets: Array, binned: Array) -> Array:
    """float64 (rows, features)."""
    n_nodes, most = 2 * np.diff(paths.tree_starts).max() + 2, paths.points.shape[1]
    scratch = _Scratch(
        np.ones(n_nodes * most), np.ones(n_nodes * most), np.ones(n_nodes), np.zeros(n_nodes)
    )
    contributions = np.zeros(binned.shape)
    for tree in range(len(paths.n_points)):
        start = paths.tree_starts[tree]
        end = paths.tree_starts[tree + 1]
        count = paths.n_points[tree]
        scratch.inverses[:count] = 1
        for row in range(len(binned)):
            _pass_down(paths, start, end, count, bin_sets, binned[row], scratch)
            _pass_up(paths, start, end, count, scratch, contributions[row])
    return contributions


@step
def _pass_down(
    paths: Paths, start: int, end: int, count: int, bin_sets: Array, row: Array, scratch: _Scratch
) -> None:
    products, inverses, passes, surplus = scratch
    for point in range(count):
        products[count + point] = 1
    for at in range(start, end):
        split, number = paths.splits[unsigned(at)], unsigned(at)
        z_left, z_right = paths.z[number, 0], paths.z[number, 1]
        left_value, right_value = paths.values[number, 0], paths.values[number, 1]
        o_right = passes[split.earlier] * goes_right(bin_sets, split.bin_set, row[split.feature])
        o_left = passes[split.earlier] - o_right
        passes[split.left], passes[unsigned(split.left + 1)] = o_left, o_right
        surplus[split.left], surplus[unsigned(split.left + 1)] = o_left - z_left, o_right - z_right
        node, earlier, left = split.node * count, split.earlier * count, split.left * count
        for point in range(count):
            t = paths.points[unsigned(count), point]
            g_left, g_right = z_left + (o_left - z_left) * t, z_right + (o_right - z_right) * t
            others = products[unsigned(node + point)] * inverses[unsigned(earlier + point)]
            inverse_of_both = 1 / (g_left * g_right)
            products[unsigned(left + point)] = others * g_left * left_value
            products[unsigned(left + count + point)] = others * g_right * right_value
            inverses[unsigned(left + point)] = inverse_of_both * g_right
            inverses[unsigned(left + count + point)] = inverse_of_both * g_left


@step
def _pass_up(
    paths: Paths, start: int, end: int, count: int, scratch: _Scratch, contributions: Array
) -> None:
    """A split credits its feature for all the leaves below, less what an earlier one will."""
    products, inverses, _, surplus = scratch
    for at in range(end - 1, start - 1, -1):
        split = paths.splits[unsigned(at)]
        node, earlier, left = split.node * count, split.earlier * count, split.left * count
        of_left = of_right = of_earlier = 0.0
        for point in range(count):
            on_left = products[unsigned(left + point)]
            on_right = products[unsigned(left + count + point)]
            weight = paths.point_weights[unsigned(count), point]
            of_left += weight * on_left * inverses[unsigned(left + point)]
            of_right += weight * on_right * inverses[unsigned(left + count + point)]
            of_earlier += weight * (on_left + on_right) * inverses[unsigned(earlier + point)]
            products[unsigned(node + point)] = on_left + on_right
        credit = surplus[split.left] * of_left + surplus[unsigned(split.left + 1)] * of_right
        contributions[split.feature] += credit - surplus[split.earlier] * of_earlier
