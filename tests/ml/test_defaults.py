"""What models choose for themselves."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_circles

from service.estimators import AdaBoostClassifier, BaggingClassifier, RandomForestClassifier
from service.ml.algorithms.leaf_size import FIRST_SIZE
from service.ml.fitting import fit_model
from service.ml.train import read_rows
from tests.support.data import as_csv, as_json_rows, loans, read
from tests.support.training import plan_for, trained


def chosen(model):
    return {choice.parameter: choice.value for choice in model.chosen_}


@pytest.mark.parametrize("kind", [RandomForestClassifier, BaggingClassifier])
def test_leaves_are_small_for_clean_labels_and_large_for_noisy_ones(kind):
    matrix, labels = make_circles(5000, noise=0.02, random_state=0)
    noisy = labels ^ (np.random.default_rng(0).random(5000) < 0.3)
    clean_leaf, noisy_leaf = (
        chosen(kind(100, random_state=0).fit(matrix, y))["min_samples_leaf"]
        for y in (labels, noisy)
    )
    assert clean_leaf <= 3
    assert noisy_leaf >= 27


def test_many_noisy_rows_get_larger_leaves_than_the_first_size_tried():
    random = np.random.default_rng(0)
    matrix = random.normal(size=(40_000, 4))
    labels = random.random(40_000) < 0.4 + 0.1 * (matrix[:, 0] > 0)
    model = RandomForestClassifier(50, random_state=0).fit(matrix, labels)
    assert chosen(model)["min_samples_leaf"] > FIRST_SIZE


@pytest.mark.parametrize("algorithm", ["adaboost", "gradient_boosting"])
def test_boosting_is_calibrated_on_its_trial_and_reports_even_progress(algorithm):
    table, shares = read(as_csv(loans(15_000))), []
    plan = plan_for(table, algorithm=algorithm)
    schema, rows = read_rows(table, plan)
    fitted = fit_model(plan, schema, rows, plan.ordering, 2, shares.append)
    assert len(fitted.out_of_sample.labels) == pytest.approx(3000, abs=2)
    assert fitted.is_steady
    assert shares[-1] >= 0.5
    fresh = loans(5000, seed=3)
    matrix = fitted.model.encoder.from_json(as_json_rows(fresh)).checked()
    predicted = fitted.model.predict_proba(matrix)[:, 0].mean()
    assert predicted == pytest.approx((fresh["outcome"] == "bad").mean(), abs=0.02)


def test_adaboost_grows_deeper_trees_for_many_classes():
    matrix, labels = load_digits(return_X_y=True)
    model = AdaBoostClassifier(random_state=0).fit(matrix[::2], labels[::2])
    assert chosen(model)["max_depth"] >= 4
    assert model.score(matrix[1::2], labels[1::2]) > 0.93


def test_with_groups_the_leaf_size_is_not_chosen_on_copies():
    frame = loans(1500).iloc[np.arange(6000) % 1500]
    fooled, honest = (
        trained(
            frame, ignore=["application_id"], validation=validation, params={"n_estimators": 100}
        ).chosen[0]
        for validation in ({}, {"group": "application_id"})
    )
    assert fooled.value == 1
    assert honest.value >= 9
