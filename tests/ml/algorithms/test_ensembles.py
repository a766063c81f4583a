import numpy as np
import pytest
from sklearn import ensemble
from sklearn.datasets import load_digits

from service.estimators import AdaBoostClassifier, BaggingClassifier, RandomForestClassifier
from service.ml.features.binning import apply_bins
from service.ml.predictors.rowwise import likeliest
from tests.support import naive
from tests.support.data import messy_task


def test_the_three_ways_to_aggregate_combine_the_same_trees():
    matrix, labels = messy_task(301)
    fits = {
        way: BaggingClassifier(
            7, max_depth=3, min_samples_leaf=1, aggregation=way, random_state=1
        ).fit(matrix, labels)
        for way in ("mean", "vote", "weighted_vote")
    }
    mean = fits["mean"].predictor_
    shares = naive.tree_outputs(mean.forest, apply_bins(mean.bins, matrix))
    said = np.array([likeliest(tree, fits["mean"].precedence_) for tree in shares])
    expected = {
        "mean": shares[:, :, 1].mean(axis=0),
        "vote": said.mean(axis=0),
        "weighted_vote": np.average(said, axis=0, weights=(said == labels).mean(axis=1)),
    }
    for way, model in fits.items():
        np.testing.assert_allclose(model.predict_proba(matrix)[:, 1], expected[way])


def test_a_tie_goes_to_the_class_that_is_more_frequent_in_training():
    matrix, labels = np.array([[0], [0], [1], [1], [1]]), np.array(["a", "b", "b", "b", "b"])
    assert AdaBoostClassifier(1, max_depth=1).fit(matrix, labels).predict([[0]]) == ["b"]
    assert likeliest(np.array([[0.4, 0.2, 0.4]]), np.array([1, 2, 0])) == [2]


@pytest.mark.parametrize(("max_samples", "drawn"), [(1.0, 632), (0.2, 181), (50, 49)])
def test_max_samples_sets_the_size_of_the_bootstrap(max_samples, drawn):
    model = RandomForestClassifier(40, max_samples=max_samples, random_state=0)
    bags = np.unpackbits(model.fit(*messy_task(1000)).bags_, axis=1)
    assert bags.sum(axis=1).mean() == pytest.approx(drawn, rel=0.02)


def test_max_features_varies_the_first_split():
    def first_splits(max_features):
        model = RandomForestClassifier(40, max_features=max_features, random_state=0)
        forest = model.fit(*messy_task()).predictor_.forest
        return set(forest.nodes["feature"][forest.roots].tolist())

    assert (first_splits(1), first_splits(1.0)) == ({0, 1, 2, 3}, {0})


@pytest.mark.parametrize("learning_rate", [1.0, 0.5])
def test_zhu_with_many_classes_equals_scikit_learns_samme(learning_rate):
    matrix, labels = load_digits(return_X_y=True)
    # Uneven weights rule out ties within a leaf, which scikit-learn breaks in another way.
    weights = np.random.default_rng(0).uniform(1, 2, len(labels))
    ours = AdaBoostClassifier(30, max_depth=1, learning_rate=learning_rate).fit(
        matrix, labels, weights
    )
    theirs = ensemble.AdaBoostClassifier(
        n_estimators=30, learning_rate=learning_rate, random_state=0
    )
    theirs.fit(matrix, labels, weights)
    np.testing.assert_allclose(ours.predictor_.forest.weights, theirs.estimator_weights_, 1e-9)
    np.testing.assert_array_equal(ours.predict(matrix), theirs.predict(matrix))


@pytest.mark.parametrize(
    ("values", "reason"),
    [([0, 0, 1, 1], "made no errors"), ([0, 1, 0, 1], "no better than chance")],
)
@pytest.mark.parametrize("coefficient", ["breiman", "freund", "zhu"])
def test_boosting_ends_when_a_tree_is_perfect_or_useless(values, reason, coefficient):
    matrix, labels = np.array(values)[:, None], [0, 0, 1, 1]
    stopped = AdaBoostClassifier(50, max_depth=1, coefficient=coefficient).fit(matrix, labels)
    assert reason in stopped.stop_reason_
    resampled = AdaBoostClassifier(50, max_depth=1, coefficient=coefficient, resample=True).fit(
        matrix, labels
    )
    assert len(resampled.predictor_.forest.roots) == 50
    for model in (stopped, resampled):
        np.testing.assert_allclose(model.predict_proba(matrix).sum(axis=1), 1)
