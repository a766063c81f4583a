from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.tree import DecisionTreeClassifier

from service.estimators import BaggingClassifier
from service.ml.features.binning import MISSING_BIN, UNSEEN_BIN, apply_bins, learn_bins
from service.ml.predictors.bags import bags_of
from service.ml.predictors.rowwise import tie_precedence
from service.ml.predictors.trees import histograms
from service.ml.predictors.trees.column_map import column_map_of
from service.ml.predictors.trees.ensemble import TreeEnsemble
from service.ml.predictors.trees.forest import join_forests, join_trees, pack_sets
from service.ml.predictors.trees.growing import Grower, training_set
from service.ml.predictors.trees.routing import sum_outputs
from service.ml.predictors.trees.sampling import bootstrap, new_stream
from service.ml.predictors.trees.splitting import GrowthParams
from tests.support import naive
from tests.support.data import messy_task

seeds = st.integers(0, 2**32 - 1)


def one_tree(matrix, labels, weights=None, factors=(), depth=99, split=2, leaf=1, cp=0.0):
    matrix = np.asarray(matrix, float).reshape(len(labels), -1)
    bins = learn_bins(matrix, np.isin(np.arange(matrix.shape[1]), factors))
    precedence = tie_precedence(labels, max(labels.max() + 1, 2))
    view = column_map_of(bins, np.zeros(matrix.shape[1], int), bins.is_factor)
    data = training_set(view, apply_bins(bins, matrix), labels, precedence)
    grower = Grower(data, view, GrowthParams(depth, split, leaf, matrix.shape[1], cp, False))
    tree = grower.grow(np.ones(len(labels)) if weights is None else weights, new_stream(0))
    return TreeEnsemble(bins, join_trees([tree]))


def leaves(ensemble, matrix):
    binned = apply_bins(ensemble.bins, np.asarray(matrix, float).reshape(len(matrix), -1))
    return np.array([naive.leaf_of(ensemble.forest, 0, row) for row in binned])


def binned_column(training, values, is_factor=False):
    bins = learn_bins(np.array(training, float)[:, None], np.array([is_factor]))
    return apply_bins(bins, np.array(values, float)[:, None])[:, 0].tolist()


@given(st.lists(st.floats(allow_infinity=False, allow_nan=False), min_size=1, max_size=255))
def test_up_to_255_values_each_get_their_own_bin_in_order(values):
    assert binned_column(values, values) == np.unique(values, return_inverse=True)[1].tolist()


def test_a_value_on_a_midpoint_goes_right_and_missing_has_its_own_bin():
    assert binned_column([1, 3], [1.999, 2, -1e308, 1e39, np.nan]) == [0, 1, 0, 1, MISSING_BIN]


def test_a_common_value_does_not_use_up_the_bins_of_the_rest():
    values = np.r_[np.zeros(90_000), np.arange(1, 10_001)]
    assert len(set(binned_column(values, values))) > 240


def test_a_new_level_joins_the_rare_ones_only_where_those_are_pooled():
    codes = np.r_[np.repeat([0, 1], 50), np.arange(2, 3000)]
    assert binned_column(codes, [0, 1, 2, 2999, 3000, -1], True) == [0, 1, 2, 2, 2, 2]
    for unpooled in (np.arange(20), np.repeat(np.arange(50), 10)):
        assert binned_column(unpooled, [3000, -1], True) == [UNSEEN_BIN] * 2


@settings(max_examples=150)
@given(seeds, st.booleans(), st.integers(2, 4), st.integers(1, 4))
def test_a_stump_finds_the_best_of_all_possible_splits(seed, is_factor, n_classes, leaf):
    random = np.random.default_rng(seed)
    if is_factor:  # Where ordering the levels is known to be exact.
        n_classes, leaf = 2, 1
    n_rows = int(random.integers(12, 60))
    values = random.integers(0, 6 if is_factor else 30, n_rows).astype(float)
    values[random.random(n_rows) < random.choice([0, 0.3])] = np.nan
    labels, weights = random.permutation(n_rows) % n_classes, random.uniform(0.1, 3, n_rows)
    missing, distinct = np.isnan(values), np.unique(values[~np.isnan(values)])
    if is_factor:
        sets = [c for size in range(len(distinct) + 1) for c in combinations(distinct, size)]
        sides = [np.isin(values, chosen) for chosen in sets]
    else:
        sides = [(values <= cut) | (missing & left) for cut in distinct for left in (False, True)]
    allowed = [side for side in sides if min(side.sum(), (~side).sum()) >= leaf]

    stump = one_tree(values, labels, weights, [0] * is_factor, depth=1, leaf=leaf)

    best = max(naive.purity(labels, weights, side) for side in allowed)
    assert naive.purity(labels, weights, leaves(stump, values) == 1) == pytest.approx(best, 1e-7)


@pytest.mark.parametrize("leaf", [20, 60])
def test_a_deep_weighted_tree_equals_scikit_learns(leaf):
    matrix, labels = load_digits(return_X_y=True)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(labels))
    theirs = DecisionTreeClassifier(min_samples_leaf=leaf, max_depth=5, random_state=0)
    expected = theirs.fit(matrix, labels, weights).predict_proba(matrix)
    ours = one_tree(matrix, labels, weights, depth=5, leaf=leaf).predict(matrix)
    np.testing.assert_allclose(ours, expected, atol=1e-6)


@pytest.mark.parametrize(("n_classes", "depth"), [(2, None), (2, 3), (3, None)])
def test_subtracting_histograms_grows_the_same_trees_as_adding_them_up(
    monkeypatch, n_classes, depth
):
    matrix, labels = messy_task(20_000, n_classes)
    weights = np.random.default_rng(0).exponential(size=len(labels))

    def grown():
        settings = {"max_depth": depth, "min_samples_leaf": 5, "categorical_features": [2]}
        model = BaggingClassifier(3, **settings, random_state=0)
        return model.fit(matrix, labels, weights).predictor_.arrays

    subtracted = grown()
    monkeypatch.setattr(histograms, "ROWS_PER_CACHED_CELL", 1000)
    np.testing.assert_equal(subtracted, grown())


@given(seeds, st.integers(1, 30), st.integers(2, 80), st.integers(1, 6))
def test_size_limits_count_rows_whatever_they_weigh(seed, leaf, split, depth):
    matrix, labels = messy_task(200, 3, seed)
    weights = np.random.default_rng(seed).lognormal(0, 3, 200)
    tree = one_tree(matrix, labels, weights, [2], depth, split, leaf)
    nodes = tree.forest.nodes
    sizes, depths = np.bincount(leaves(tree, matrix), minlength=len(nodes)), np.zeros(len(nodes))
    parents = np.flatnonzero(nodes["left"] != np.arange(len(nodes)))
    assert np.delete(sizes, parents).min() >= leaf
    for parent in parents[::-1]:
        children = [nodes["left"][parent], nodes["left"][parent] + 1]
        sizes[parent], depths[parent] = sizes[children].sum(), depths[children].max() + 1
        assert sizes[parent] >= split
    assert depths[0] <= depth


def test_cp_keeps_a_split_only_if_it_removes_more_than_that_share_of_the_errors():
    # The root misclassifies 40. One split removes 36 of them, and a second the other 4.
    values, labels = np.arange(100), np.repeat([1, 0, 1], [36, 60, 4])
    sizes = [len(one_tree(values, labels, cp=cp).forest.nodes) for cp in (0.099, 0.1, 0.89, 0.9)]
    assert sizes == [5, 3, 3, 1]


def test_cp_keeps_a_useless_split_that_leads_to_good_ones():
    matrix = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], 10, axis=0)
    labels = matrix[:, 0] ^ matrix[:, 1]
    assert len(one_tree(matrix, labels, cp=0.3).forest.nodes) == 7
    assert len(one_tree(matrix, labels, cp=0.34).forest.nodes) == 1


@pytest.mark.parametrize("common", [0, 1])
def test_unseen_levels_and_new_gaps_follow_the_larger_side(common):
    labels = np.repeat([common, 1 - common], [30, 10])
    for factors, strangers in (([0], [7, -1, np.nan]), ([], [np.nan])):
        tree = one_tree(labels, labels, factors=factors)
        assert (tree.predict(np.array(strangers, float)[:, None])[:, common] == 1).all()


def test_an_unseen_level_is_not_taken_for_a_missing_one():
    values, labels = np.repeat([0, 1, np.nan], 10), np.repeat([0, 0, 1], 10)
    tree = one_tree(values, labels, factors=[0])
    assert tree.predict(np.array([[np.nan], [5]]))[:, 1].tolist() == [1, 0]


@pytest.mark.parametrize(("n_rows", "n_classes"), [(1, 2), (7, 3), (513, 2), (1100, 5)])
def test_routing_equals_walking_each_row(n_rows, n_classes):
    matrix, labels = messy_task(1100, n_classes)
    model = BaggingClassifier(9, min_samples_leaf=2, aggregation="mean", categorical_features=[2])
    ensemble = model.fit(matrix, labels).predictor_
    binned = apply_bins(ensemble.bins, matrix[:n_rows])
    outputs = naive.tree_outputs(ensemble.forest, binned)
    out_of_bag = 1 - np.unpackbits(model.bags_, axis=1, bitorder="little")[:, :n_rows, None]
    np.testing.assert_allclose(sum_outputs(ensemble.forest, binned), outputs.sum(axis=0))
    np.testing.assert_allclose(
        sum_outputs(ensemble.forest, binned, model.bags_), (outputs * out_of_bag).sum(axis=0)
    )


@pytest.mark.parametrize("seed", range(8))
def test_many_rows_get_exactly_the_sums_that_a_few_do(seed):
    """Many go down a small tree by columns, and a few by walking."""
    random = np.random.default_rng(seed)
    matrix, labels = messy_task(1500, 2 + seed % 2)
    matrix[:, 2] = random.integers(0, [5, 70, 130, 254][seed % 4], len(matrix))
    forests = [
        BaggingClassifier(2, min_samples_leaf=leaf, categorical_features=[2], random_state=seed)
        .fit(matrix, labels)
        .predictor_.forest
        for leaf in (2000, 100, 1, 3, 10)
    ]
    forest = join_forests(forests)
    # Any set at all must work: with runs that cross words, empty, full, and of single bins.
    sets = np.cumsum(random.random((64, 256)) < random.choice([0, 0.01, 0.05, 1], (64, 1)), axis=1)
    odd_sets = pack_sets((sets + np.arange(64)[:, None]) % 2 == 1).ravel()
    changed = random.choice(forest.splits, len(forest.splits) // 20)
    forest.nodes["bin_set"][changed] = len(forest.bin_sets) // 4 + changed % 64
    forest = forest._replace(
        bin_sets=np.r_[forest.bin_sets, odd_sets], weights=random.random(len(forest.roots))
    )
    binned = random.integers(0, 256, (2048, matrix.shape[1]), np.uint8)
    bags = random.integers(0, 256, (len(forest.roots), 256), np.uint8)
    by_few = [
        sum_outputs(forest, binned[at : at + 32], bags_of(bags, at + np.arange(32)))
        for at in range(0, 2048, 32)
    ]
    for n_rows in (50, 200, 777, 2048):
        assert (sum_outputs(forest, binned[:n_rows], bags) == np.vstack(by_few)[:n_rows]).all()


def test_a_bootstrap_leaves_out_about_a_third():
    counts = bootstrap(new_stream(5), 100_000, 100_000)
    assert counts.sum() == 100_000
    assert (counts == 0).mean() == pytest.approx(np.exp(-1), abs=0.005)
