import numpy as np
import pytest

from service.estimators import BaggingClassifier, RandomForestClassifier
from service.ml.evaluation.importance import measure_importance
from service.ml.features.binning import apply_bins
from service.ml.predictors.base import ShuffleRows
from service.ml.predictors.trees.routing import sum_outputs
from service.ml.predictors.trees.shuffling import Shuffle, add_output_changes, error_changes
from tests.support import naive
from tests.support.data import messy_task


def importance(matrix, labels, factors, n_jobs=1):
    model = RandomForestClassifier(200, categorical_features=factors, random_state=0)
    model.fit(matrix, labels)
    names, probe = (
        list(map(str, range(matrix.shape[1]))),
        ShuffleRows(matrix, labels, None, model.bags_),
    )
    gains = model.feature_importances_
    return measure_importance(model.predictor_, names, gains, probe, model.precedence_, 0, n_jobs)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_rerouting_the_detours_equals_scoring_a_shuffled_copy(n_classes):
    matrix, labels = messy_task(900, n_classes)
    model = RandomForestClassifier(4, min_samples_leaf=2, categorical_features=[2], random_state=0)
    forest, bags = model.fit(matrix, labels).predictor_.forest, model.bags_
    binned, shifts = apply_bins(model.predictor_.bins, matrix), np.array([5, 899, 300, 1])
    shuffle, weights = Shuffle(binned, bags, np.tile(shifts, (4, 1))), np.linspace(1, 2, 900)
    changes = np.zeros((4, 900, n_classes))
    add_output_changes(forest, shuffle, 0, 900, changes)
    of_tree = error_changes(forest, shuffle, 2, forest.outputs.argmax(axis=1), labels, weights)

    def tree_error(rows):
        wrong = naive.tree_outputs(forest, rows)[2].argmax(axis=1) != labels
        return np.average(
            wrong, weights=weights * (1 - np.unpackbits(bags[2], bitorder="little")[:900])
        )

    for feature, shift in enumerate(shifts):
        shuffled = binned.copy()
        shuffled[:, feature] = np.roll(binned[:, feature], -shift)
        expected = sum_outputs(forest, shuffled, bags) - sum_outputs(forest, binned, bags)
        np.testing.assert_allclose(changes[feature], expected, atol=1e-12)
        assert of_tree[feature] == pytest.approx(tree_error(shuffled) - tree_error(binned))


@pytest.mark.parametrize("aggregation", ["mean", "vote"])
@pytest.mark.parametrize("base", ["tree", "mlp", "logistic"])
def test_the_changes_from_shuffling_are_those_of_a_shuffled_copy(base, aggregation):
    matrix, labels = messy_task(200, 3)
    settings = {"base": base, "aggregation": aggregation, "categorical_features": [2]}
    model = BaggingClassifier(3, **settings, random_state=0).fit(matrix, labels)
    shifts = np.array([5, 199, 60, 1])
    found = model.predictor_.shuffled_changes(matrix, model.bags_, shifts, 2)
    for feature, shift in enumerate(shifts):
        shuffled = matrix.copy()
        shuffled[:, feature] = np.roll(matrix[:, feature], -shift)
        expected = model.predictor_.sums(shuffled, model.bags_) - model.predictor_.sums(
            matrix, model.bags_
        )
        np.testing.assert_allclose(found[feature], expected, atol=1e-12)


@pytest.mark.parametrize("factors", [[2], [2, 4]])
def test_a_column_of_random_ids_has_an_importance_near_zero(factors):
    matrix, labels = messy_task(2000)
    matrix = np.column_stack([matrix, np.random.default_rng(1).permutation(2000)])
    found = importance(matrix, labels, factors).features
    ids = next(feature for feature in found if feature.name == "4")
    assert found[0].name == "0"
    assert max(map(abs, (ids.auc_drop, ids.error_increase, ids.tree_error_increase))) < 0.006
    assert sum(feature.impurity for feature in found) == pytest.approx(100)


def test_importance_does_not_depend_on_the_thread_count():
    assert importance(*messy_task(), [2], n_jobs=1) == importance(*messy_task(), [2], n_jobs=3)
