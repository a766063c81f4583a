"""The one suite that every algorithm passes."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from tests.support.data import messy_task
from tests.support.variety import VARIETY

pytestmark = pytest.mark.parametrize("variety", VARIETY, ids=str)


@pytest.mark.filterwarnings("ignore")
def test_it_keeps_scikit_learns_contract(variety):
    draws = "A bootstrap of weighted rows is not one of repeated rows, in scikit-learn either."
    excused = {"check_sample_weight_equivalence_on_dense_data": draws} if variety.draws else {}
    # Size limits count rows, so only without them is a weight the same as repeating a row.
    free = {"min_samples_split": 2, "min_samples_leaf": 1} if variety.name == "tree" else {}
    results = check_estimator(variety.make(**free), expected_failed_checks=excused, on_fail=None)
    assert len(results) > 50
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_its_defaults_are_those_of_the_api(variety):
    estimator = variety.algorithm.estimator
    assert estimator.Params().model_dump().items() <= estimator().get_params().items()


@pytest.mark.parametrize("n_classes", [2, 4])
def test_it_learns_from_numbers_factors_and_gaps(variety, n_classes):
    n_classes = variety.n_classes(n_classes)
    model = variety.make(categorical_features=[2]).fit(*messy_task(900, n_classes))
    matrix, labels = messy_task(900, n_classes, seed=1)
    probabilities = model.predict_proba(matrix)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert roc_auc_score(labels == 0, probabilities[:, 0]) > 0.87


def test_the_same_seed_gives_the_same_model_on_any_number_of_threads(variety):
    matrix, labels = messy_task()
    fits = [variety.make(categorical_features=[2], n_jobs=n).fit(matrix, labels) for n in (1, 2, 5)]
    many = np.tile(matrix, (30, 1))
    for other in fits[1:]:
        np.testing.assert_array_equal(other.predict_proba(many), fits[0].predict_proba(many))


def test_a_row_scores_the_same_alone_as_in_a_batch(variety):
    matrix, labels = messy_task(n_classes=variety.n_classes(3))
    model = variety.make(categorical_features=[2]).fit(matrix, labels)
    alone = np.vstack([model.predict_proba(matrix[at : at + 1]) for at in range(40)])
    np.testing.assert_array_equal(alone, model.predict_proba(matrix)[:40])


def test_rows_without_weight_play_no_part(variety):
    matrix, labels = messy_task()
    weights = np.arange(len(labels)) % 3 > 0
    with_them = variety.make().fit(matrix, np.where(weights, labels, 1 - labels), weights)
    without = variety.make().fit(matrix[weights], labels[weights])
    np.testing.assert_array_equal(with_them.predict_proba(matrix), without.predict_proba(matrix))


def test_a_class_weight_is_a_weight_on_that_classs_rows(variety):
    matrix, labels = messy_task()
    by_class = variety.make(class_weight={0: 1, 1: 4}).fit(matrix, labels)
    by_row = variety.make().fit(matrix, labels, np.where(labels, 4.0, 1.0))
    np.testing.assert_allclose(
        by_class.predict_proba(matrix), by_row.predict_proba(matrix), atol=1e-6
    )


def test_thousands_of_levels_neither_fail_nor_swamp_the_signal(variety):
    matrix, labels = messy_task(6000)
    matrix = np.column_stack([matrix, np.random.default_rng(0).integers(0, 3000, 6000)])
    model = variety.make(categorical_features=[2, 4]).fit(matrix[:4000], labels[:4000])
    assert roc_auc_score(labels[4000:], model.predict_proba(matrix[4000:])[:, 1]) > 0.9


def test_huge_numbers_and_empty_columns_give_probabilities(variety):
    matrix, labels = messy_task(200)
    matrix[:, 3] = np.nan
    model = variety.make(categorical_features=[2]).fit(matrix, labels)
    strange = np.array([[1e39, -1e300, 99, 5], [1.7e308, 1.7e308, 0, 0], [np.nan] * 4])
    np.testing.assert_allclose(model.predict_proba(strange).sum(axis=1), 1)


def test_it_works_in_a_pipeline_and_a_search(variety):
    pipeline = make_pipeline(StandardScaler(), variety.make())
    grid = {f"{pipeline.steps[-1][0]}__class_weight": [None, "balanced"]}
    assert GridSearchCV(pipeline, grid, cv=2).fit(*messy_task()).best_score_ > 0.75
