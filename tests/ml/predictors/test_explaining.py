from itertools import combinations
from math import factorial

import numpy as np
import pytest
from sklearn.datasets import load_digits

from service.errors import Invalid
from service.estimators import (
    AdaBoostClassifier,
    BaggingClassifier,
    LogisticClassifier,
    RandomForestClassifier,
)
from service.ml.features.binning import apply_bins
from tests.support import naive
from tests.support.data import messy_task
from tests.support.shap_trees import for_shap
from tests.support.variety import VARIETY

OF_TREES = [v for v in VARIETY if v.name != "logistic" and "base" not in v.options]


def raw_output(predictor, matrix, label):
    if predictor.intercept is None:
        return predictor.predict(matrix)[:, label]
    scores = predictor.sums(matrix)[:, : len(predictor.intercept)] + predictor.intercept
    return scores[:, label] - (scores[:, 1 - label] if scores.shape[1] == 2 else 0)


def expected_output(forest, number, row, known):
    """Follows the row where the feature is known, and the training weight where it is not."""
    node = forest.nodes[number]
    if (left := int(node["left"])) == number:
        return forest.outputs[node["output"]]
    if node["feature"] in known:
        return expected_output(
            forest, left + naive.goes_right(forest, node, row[node["feature"]]), row, known
        )
    below = [expected_output(forest, left + side, row, known) for side in (0, 1)]
    return np.average(below, axis=0, weights=forest.cover[left : left + 2].astype(float))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("variety", OF_TREES, ids=str)
def test_contributions_equal_brute_force_with_factors_gaps_and_special_values(variety, n_classes):
    n_classes = variety.n_classes(n_classes)
    matrix, labels = messy_task(150, n_classes)
    few = {"n_estimators": 3} if "n_estimators" in variety.params else {}
    model = variety.make(categorical_features=[2], special_values={1: [3, 7]}, **few)
    predictor, label = model.fit(matrix, labels).predictor_, n_classes - 2
    rows = np.array([[0.3, np.nan, 1, 0], [-1, 7, 99, 2], [np.nan, 12, np.nan, -1]])
    explainer, forest = predictor.explainer(label), predictor.forest
    found = explainer.contributions(rows)
    np.testing.assert_allclose(
        explainer.base + found.sum(axis=1), raw_output(predictor, rows, label), atol=1e-12
    )

    for row, contributions in zip(apply_bins(predictor.bins, rows), found, strict=True):
        worth = {}
        for known in (c for size in range(5) for c in combinations(range(4), size)):
            sums = forest.weights @ [
                expected_output(forest, int(root), row, known) for root in forest.roots
            ]
            other = sums[1 - label] * (n_classes == 2)
            worth[frozenset(known)] = (
                sums[label] / sums.sum() if predictor.intercept is None else sums[label] - other
            )
        expected = [
            sum(
                factorial(len(known))
                * factorial(3 - len(known))
                / 24
                * (worth[known | {feature}] - value)
                for known, value in worth.items()
                if feature not in known
            )
            for feature in range(4)
        ]
        np.testing.assert_allclose(contributions, expected, atol=1e-12)


def test_contributions_of_deep_trees_equal_the_shap_packages():
    matrix, labels = load_digits(return_X_y=True)
    predictor = (
        RandomForestClassifier(8, min_samples_leaf=1, random_state=0).fit(matrix, labels).predictor_
    )
    theirs, ours = for_shap(predictor, label=3), predictor.explainer(3)
    found = ours.contributions(matrix[:40], n_jobs=2)
    expected = theirs.shap_values(apply_bins(predictor.bins, matrix[:40]).astype(float))
    np.testing.assert_allclose(found, expected, atol=1e-13)
    assert ours.base == pytest.approx(np.ravel(theirs.expected_value)[0], abs=1e-13)
    unused = np.setdiff1d(range(64), predictor.forest.nodes["feature"][predictor.forest.splits])
    assert len(unused) > 2
    assert (found[:, unused] == 0).all()


def test_a_linear_models_contributions_equal_the_shap_packages():
    import shap

    matrix, labels = messy_task(90)
    matrix = np.nan_to_num(matrix)
    model = LogisticClassifier(categorical_features=[2]).fit(matrix, labels)

    def log_odds(rows):
        return np.diff(np.log(model.predict_proba(rows)))[:, 0]

    expected = shap.ExactExplainer(log_odds, matrix)(matrix[:3])
    ours = model.predictor_.explainer(1)
    np.testing.assert_allclose(ours.contributions(matrix[:3]), expected.values, atol=1e-9)
    assert ours.base == pytest.approx(expected.base_values[0])


def test_what_cannot_be_exact_is_refused():
    with pytest.raises(Invalid, match="exact"):
        BaggingClassifier(2, base="logistic").fit(*messy_task()).predictor_.explainer(1)


@pytest.mark.parametrize("resample", [False, True])
def test_adaboosts_base_is_the_mean_training_row_and_not_the_mean_hard_case(resample):
    matrix, labels = messy_task(800)
    labels = labels * (matrix[:, 0] > 0.5)
    model = AdaBoostClassifier(30, max_depth=4, resample=resample, random_state=0)
    explainer = model.fit(matrix, labels).predictor_.explainer(1)
    assert explainer.base == pytest.approx(explainer.outputs(matrix).mean(), abs=1e-5)
