"""What models choose for themselves."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_circles, make_classification

from service.estimators import AdaBoostClassifier, BaggingClassifier, RandomForestClassifier
from service.ml.algorithms import adaboost, bootstrapping, forest_tuning
from service.ml.training.fitting import fit_model
from service.ml.training.train import read_rows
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


def test_leaves_are_not_made_so_small_that_the_model_passes_its_size(monkeypatch):
    matrix, labels = make_classification(8000, n_informative=10, flip_y=0, random_state=0)
    free = RandomForestClassifier(100, random_state=0).fit(matrix, labels)
    monkeypatch.setattr(forest_tuning, "MOST_BYTES", 2_000_000 + 2 * matrix.nbytes)
    held = RandomForestClassifier(100, random_state=0).fit(matrix, labels)
    sizes = [sum(part.nbytes for part in model.predictor_.forest) for model in (held, free)]
    assert sizes[0] < 2_000_000 < sizes[1]
    assert "over 2 MB" in held.chosen_[0].reason


@pytest.mark.parametrize("kind", [RandomForestClassifier, BaggingClassifier])
def test_trees_take_a_small_sample_of_many_rows_unless_all_of_them_clearly_help(kind, monkeypatch):
    monkeypatch.setattr(bootstrapping, "ENOUGH_DRAWS", 2000)
    random = np.random.default_rng(0)
    matrix = random.random((20_000, 3))
    noisy = random.random(20_000) < 0.2 + 0.3 * matrix[:, 0]
    intricate = (
        np.sin(25 * matrix[:, 0]) + np.sin(25 * matrix[:, 1]) + np.sin(25 * matrix[:, 2]) > 0
    )
    for labels, n_draws in ((noisy, 2000), (intricate, 20_000)):
        model = kind(100, random_state=0).fit(matrix, labels)
        assert chosen(model)["max_samples"] == n_draws
        n_in_bag = np.unpackbits(model.bags_, axis=1).sum(axis=1).mean()
        assert n_in_bag == pytest.approx(20_000 * (1 - np.exp(-n_draws / 20_000)), rel=0.01)
    assert "max_samples" not in chosen(kind(30, max_samples=1.0).fit(matrix, noisy))


def test_many_noisy_rows_get_larger_leaves_than_the_first_size_tried():
    random = np.random.default_rng(0)
    matrix = random.normal(size=(40_000, 4))
    labels = random.random(40_000) < 0.4 + 0.1 * (matrix[:, 0] > 0)
    model = RandomForestClassifier(50, random_state=0).fit(matrix, labels)
    assert chosen(model)["min_samples_leaf"] > forest_tuning.FIRST_SIZE


@pytest.mark.parametrize(
    ("algorithm", "params"),
    [
        ("adaboost", {"n_estimators": 50, "max_depth": 1}),
        ("gradient_boosting", {}),
    ],
)
def test_boosting_is_calibrated_on_its_trial_and_reports_even_progress(algorithm, params):
    table, shares = read(as_csv(loans(60_000))), []
    plan = plan_for(table, algorithm=algorithm, params=params)
    schema, rows = read_rows(table, plan)
    fitted = fit_model(plan, schema, rows, plan.ordering, 2, shares.append)
    assert len(fitted.out_of_sample.labels) == pytest.approx(12_000, abs=2)
    assert fitted.scores_new_rows_alike
    assert shares[-1] >= 0.5
    fresh = loans(40_000, seed=3)
    matrix = fitted.model.encoder.from_json(as_json_rows(fresh)).checked()
    predicted = fitted.model.predict_proba(matrix)[:, 0].mean()
    assert predicted == pytest.approx((fresh["outcome"] == "bad").mean(), abs=0.015)


def test_the_fit_that_calibrates_adaboost_changes_nothing_of_it(monkeypatch):
    monkeypatch.setattr(adaboost, "MOST_ROWS_FOR_FOLDS", 100)
    params = {"n_estimators": 20, "max_depth": 2, "resample": True}
    table = read(as_csv(loans(500)))
    schema, rows = read_rows(table, plan_for(table))
    alone, beside = (
        fit_model(plan, schema, rows, plan.ordering, 2, lambda share: None).fit
        for way in ("none", "auto")
        for plan in [plan_for(table, algorithm="adaboost", params=params, calibration=way)]
    )
    np.testing.assert_equal(alone.predictor.arrays, beside.predictor.arrays)
    assert alone.fold_models == ()
    assert beside.fold_models[0].held.sum() == pytest.approx(100, abs=1)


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
