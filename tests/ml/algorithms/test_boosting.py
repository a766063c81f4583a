"""The boosting kernels, against a naive version and against scikit-learn's booster."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss, roc_auc_score
from threadpoolctl import threadpool_limits

from service.estimators import GradientBoostingClassifier
from service.ml.predictors.boosting import growing, histograms, rounds
from tests.support.data import messy_task
from tests.support.training import trained

PLAIN = {"early_stopping": False, "max_features": 1.0, "learning_rate": 0.3, "random_state": 0}


@pytest.fixture(autouse=True)
def one_openmp_thread():
    """On a busy machine, scikit-learn's booster takes a hundred times as long on two."""
    with threadpool_limits(1, "openmp"):
        yield


def naive_boost(matrix, labels, weights, n_rounds, n_leaves, least_rows, l2):
    """Tries every split of every leaf in plain floats. Column 2 is a factor."""
    n_classes = int(labels.max()) + 1
    scores = np.tile(np.log(np.bincount(labels, weights)), (len(labels), 1))
    splits = []
    for at, column in enumerate(matrix.T):
        if at != 2:
            for threshold in np.unique(column[~np.isnan(column)]):
                splits += [column <= threshold, (column <= threshold) | np.isnan(column)]
    levels = np.nan_to_num(matrix[:, 2], nan=-1)
    for _ in range(n_rounds):
        probabilities = softmax(scores, axis=1)
        for label in range(n_classes == 2, n_classes):
            p = probabilities[:, label]
            g, h = weights * (p - (labels == label)), weights * p * (1 - p)

            def worth(rows, g=g, h=h):
                return g[rows].sum() ** 2 / (h[rows].sum() + l2)

            def options(leaf, g=g, h=h):
                def ratio(level):
                    return g[leaf & (levels == level)].sum() / (
                        h[leaf & (levels == level)].sum() + 10
                    )

                order = sorted(np.unique(levels[leaf]), key=ratio)
                for side in splits + [np.isin(levels, order[:n]) for n in range(1, len(order))]:
                    left, right = leaf & side, leaf & ~side
                    if min(left.sum(), right.sum()) >= least_rows:
                        yield worth(left) + worth(right) - worth(leaf), left, right

            leaves = [np.ones(len(labels), bool)]
            while len(leaves) < n_leaves:
                tries = [
                    (*option, at) for at, leaf in enumerate(leaves) for option in options(leaf)
                ]
                gain, left, right, at = max(tries, key=lambda t: t[0], default=[0] * 4)
                if gain <= 0:
                    break
                leaves[at : at + 1] = left, right
            for leaf in leaves:
                scores[leaf, label] -= 0.3 * g[leaf].sum() / (h[leaf].sum() + l2)
    return softmax(scores, axis=1)


@settings(max_examples=12)
@given(st.integers(0, 1000), st.sampled_from([2, 3]), st.sampled_from([3, 12]))
def test_it_equals_a_naive_booster(seed, n_classes, least_rows):
    matrix, labels = messy_task(150, n_classes, seed)
    matrix, weights = matrix.round(1), np.random.default_rng(seed).uniform(0.5, 2, 150)
    model = GradientBoostingClassifier(
        3, max_leaf_nodes=5, min_samples_leaf=least_rows, categorical_features=[2], **PLAIN
    ).fit(matrix, labels, weights)
    expected = naive_boost(matrix, labels, weights, 3, 5, least_rows, 3.0)
    np.testing.assert_allclose(model.predict_proba(matrix), expected, atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_on_numbers_and_gaps_it_equals_scikit_learns(n_classes):
    # With under 255 values a column, both have a bin for each value. Random weights prevent ties.
    matrix, labels = messy_task(1500, n_classes)
    matrix, weights = matrix.round(1), np.random.default_rng(0).uniform(0.5, 2, 1500)
    shared = PLAIN | {"max_leaf_nodes": 8, "max_depth": 4, "l2_regularization": 1.0}
    theirs = HistGradientBoostingClassifier(max_iter=10, **shared).fit(matrix, labels, weights)
    ours = GradientBoostingClassifier(10, **shared).fit(matrix, labels, weights)
    # Our gradients are rounded to integers, of some 15 bits here.
    np.testing.assert_allclose(ours.predict_proba(matrix), theirs.predict_proba(matrix), atol=1e-3)


@pytest.mark.parametrize("extra", [{"categorical_features": [2]}, {"monotonic_cst": [1, 0, 0, -1]}])
def test_with_factors_or_constraints_it_is_as_accurate_as_scikit_learns(extra):
    # The trees differ: theirs set rare levels aside, and hold splits of missing values in order.
    (matrix, labels), new = messy_task(4000), messy_task(8000, seed=1)
    shared = PLAIN | extra | {"learning_rate": 0.1, "max_leaf_nodes": 8, "l2_regularization": 1.0}
    ours, theirs = (
        log_loss(new[1], model.fit(matrix, labels).predict_proba(new[0]))
        for model in (
            GradientBoostingClassifier(60, **shared),
            HistGradientBoostingClassifier(max_iter=60, **shared),
        )
    )
    assert ours == pytest.approx(theirs, rel=0.015)


def test_tiles_blocks_and_a_lack_of_memory_change_nothing(monkeypatch):
    matrix, labels = messy_task(5000, 3)

    def fit():
        model = GradientBoostingClassifier(4, categorical_features=[2], **PLAIN)
        return model.fit(matrix, labels).predictor_.arrays

    expected = fit()
    monkeypatch.setattr(growing, "HISTOGRAM_BYTES", 15_000)
    monkeypatch.setattr(histograms, "CELLS_IN_A_BLOCK", 100)
    np.testing.assert_equal(fit(), expected)


def test_classes_grown_side_by_side_give_the_same_model():
    matrix, labels = messy_task(15_000, 5)
    one, three = (
        GradientBoostingClassifier(5, n_jobs=n, random_thresholds=True, random_state=0).fit(
            matrix, labels
        )
        for n in (1, 3)
    )
    np.testing.assert_equal(one.predictor_.arrays, three.predictor_.arrays)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("histogram_bytes", [15_000, 2**27])
def test_rows_added_up_in_threads_give_the_same_model(monkeypatch, n_classes, histogram_bytes):
    matrix, labels = messy_task(3000, n_classes)
    monkeypatch.setattr(rounds, "CELLS_FOR_A_THREAD", 400)
    monkeypatch.setattr(rounds, "COST_OF_A_PART", 0)
    monkeypatch.setattr(growing, "HISTOGRAM_BYTES", histogram_bytes)
    one, seven = (
        GradientBoostingClassifier(5, n_jobs=n, early_stopping=False, random_state=0).fit(
            matrix, labels
        )
        for n in (1, 7)
    )
    np.testing.assert_equal(one.predictor_.arrays, seven.predictor_.arrays)


@pytest.mark.parametrize(
    ("depth", "rows", "is_random"), list(itertools.product([2, None], [1, 90], [False, True]))
)
def test_every_tree_keeps_its_limits_whatever_its_rows_weigh(depth, rows, is_random):
    matrix, labels = messy_task(1000)
    limits = {"max_depth": depth, "min_samples_leaf": rows, "max_leaf_nodes": 9}
    model = GradientBoostingClassifier(20, random_thresholds=is_random, **limits, **PLAIN)
    forest = model.fit(matrix, labels, np.geomspace(1e-3, 1e3, 1000)).predictor_.forest
    assert 3 < np.diff(forest.roots).max() <= (7 if depth else 17)
    assert (forest.cover * 1000).round().min() >= rows


def test_a_million_rows_lose_nothing_to_rounding():
    random = np.random.default_rng(0)
    groups = random.integers(0, 4, 1_100_000)
    labels = random.random(len(groups)) < np.array([0.001, 0.01, 0.1, 0.5])[groups]
    model = GradientBoostingClassifier(50, l2_regularization=0.0, **PLAIN).fit(
        groups[:, None], labels
    )
    rates = np.bincount(groups, labels) / np.bincount(groups)
    assert model.predict_proba(np.arange(4)[:, None])[:, 1] == pytest.approx(rates, rel=0.01)


def test_labels_that_separate_with_no_penalty_still_give_numbers():
    matrix = np.arange(200.0)[:, None]
    free = {"l2_regularization": 0.0, "min_samples_leaf": 1, "learning_rate": 1.0}
    model = GradientBoostingClassifier(500, **PLAIN | free).fit(matrix, matrix[:, 0] // 50)
    assert model.predict_proba(matrix).max(axis=1).min() > 0.99
    assert model.score(matrix, matrix[:, 0] // 50) == 1


def test_it_stops_early_on_noise_and_late_on_signal():
    matrix, labels = messy_task(2000)
    noise, signal = (
        GradientBoostingClassifier(categorical_features=[2], random_state=0).fit(matrix, y)
        for y in (np.random.default_rng(0).permutation(labels), labels)
    )
    assert noise.predictor_.n_members < 15 < 80 < signal.predictor_.n_members < 1000
    new, truth = messy_task(2000, seed=1)
    # The rule that made the labels, which no model can beat.
    ideal = roc_auc_score(truth, new[:, 0] + np.isin(new[:, 2], (1, 4)) + np.isnan(new[:, 1]))
    assert roc_auc_score(truth, signal.predict_proba(new)[:, 1]) > ideal - 0.01


def test_it_is_not_calibrated_by_a_fit_that_saw_no_events():
    x, day = np.random.default_rng(0).normal(size=300), np.arange(300)
    frame = pd.DataFrame({"x": x, "day": day, "outcome": ((day > 190) & (x > 0)).astype(int)})
    validation = {"method": "time", "column": "day"}
    metrics = trained(frame, algorithm="gradient_boosting", validation=validation).metrics.training
    assert metrics.mean_probability == pytest.approx(metrics.event_rate, abs=0.03)
