"""Splits, and the guards against fooling oneself."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from service.errors import Invalid
from service.ml.algorithms import ALGORITHMS
from service.ml.algorithms.stratifying import stratified_positions
from service.ml.training import splits
from tests.support.data import as_csv, loans, public_file, read
from tests.support.training import codes, plan_for, trained

FEW = {"params": {"n_estimators": 30}}


@given(st.integers(0, 2**32 - 1), st.integers(2, 6), st.booleans())
def test_folds_keep_classes_in_proportion_and_groups_whole(seed, count, is_grouped):
    random = np.random.default_rng(seed)
    labels, groups = random.choice(3, 600, p=[0.7, 0.2, 0.1]), random.integers(0, 300, 600)
    folds = splits.folds(
        stratified_positions(labels, random, groups if is_grouped else None), count
    )
    assert (np.sum(folds, axis=0) == 1).all()
    for held in folds:
        if is_grouped:
            assert not set(groups[held]) & set(groups[~held])
            assert held.sum() == pytest.approx(600 / count, rel=0.2)
        else:
            assert np.bincount(labels[held]) == pytest.approx(np.bincount(labels) / count, abs=1)


def test_validation_by_time_holds_out_the_latest_days_whole():
    days = pd.to_datetime("2023-01-01") + pd.to_timedelta(
        np.random.default_rng(0).integers(0, 40, 400), "D"
    )
    table = read(as_csv(loans().assign(day=days), date_format="%d/%m/%Y"))
    plan = plan_for(table, validation={"method": "time", "column": "day", "fraction": 0.25})
    (held,) = plan.folds
    assert days[held].min() > days[~held].max()
    assert held.mean() == pytest.approx(0.25, abs=0.03)
    assert "day" not in [column.name for column in plan.columns]


@pytest.mark.parametrize(
    ("validation", "code"),
    [
        ({"method": "time", "column": "housing"}, "invalid_time"),
        ({"method": "time", "column": "income"}, "invalid_time"),
        ({"method": "cv", "group": "housing"}, "cannot_split"),
        ({"group": "outcome"}, "invalid_request"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(validation, code):
    with pytest.raises(Invalid) as raised:
        plan_for(read(as_csv(loans())), validation=validation)
    assert raised.value.code == code


@pytest.mark.parametrize("algorithm", ["random_forest", "adaboost", "gradient_boosting"])
def test_held_out_rows_never_shape_the_model(algorithm):
    frame = loans(600)
    (held,) = plan_for(read(as_csv(frame))).folds
    changed = frame.copy()
    changed.loc[held, ["income", "purpose", "age"]] = [7, "yacht", 200]
    first, second = (trained(data, algorithm=algorithm, **FEW).model for data in (frame, changed))
    assert first.description == second.description
    for name, array in first.predictor.arrays.items():
        np.testing.assert_array_equal(array, second.predictor.arrays[name])


@pytest.mark.parametrize(
    ("validation", "measured"), [({"method": "cv"}, 600), ({"refit": True}, 180)]
)
def test_cv_and_refit_serve_a_model_of_all_the_rows_and_say_so(validation, measured):
    result = trained(loans(600), validation=validation, **FEW)
    everything = trained(loans(600), validation={"method": "none"}, **FEW)
    assert result.rows == {"training": 600, "validation": measured, "left_out": 0}
    assert result.metrics.training == everything.metrics.training
    assert result.metrics.validation.auc < 0.85 < result.metrics.training.auc
    assert "trained_on_all_rows" in codes(result)


def coin_flips(n_rows):
    return loans(n_rows).assign(outcome=np.random.default_rng(1).choice(["bad", "good"], n_rows))


@pytest.mark.parametrize("method", ["holdout", "cv"])
def test_copies_fool_a_random_split_with_warnings_but_not_a_grouped_one(method):
    frame = pd.concat([coin_flips(500)] * 4)
    params = {"n_estimators": 30, "min_samples_leaf": 1}
    fooled = trained(frame, ignore=["application_id"], validation={"method": method}, params=params)
    assert fooled.metrics.validation.auc > 0.9
    assert {"training_overlap", "duplicate_rows"} <= set(codes(fooled))
    honest = trained(frame, validation={"method": method, "group": "application_id"}, params=params)
    assert honest.metrics.validation.auc == pytest.approx(0.5, abs=0.1)
    assert honest.metrics.validation.log_loss < 0.72, "calibration, too, kept the groups whole"
    assert (honest.metrics.oob, honest.metrics.validation.auc_ci) == (None, None)
    assert honest.importance.measured_on == "validation"


@pytest.mark.parametrize("class_weight", [None, "balanced", {"bad": 20}])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_coin_flips_cannot_be_predicted(algorithm, class_weight):
    result = trained(coin_flips(3000), algorithm=algorithm, params={"class_weight": class_weight})
    for metrics in filter(None, (result.metrics.validation, result.metrics.oob)):
        assert metrics.auc == pytest.approx(0.5, abs=0.05)
    assert "target_leak" not in codes(result)


@pytest.mark.parametrize(
    "leak",
    [
        lambda bad, noise: np.where(bad, "charged off", "paid"),
        lambda bad, noise: bad + noise / 5,
        lambda bad, noise: np.where(bad, noise, np.nan),
        lambda bad, noise: np.where(bad, 0, np.sign(noise)),
    ],
)
def test_a_feature_that_gives_the_target_away_is_named(leak):
    frame = loans(300)
    frame["later"] = leak(frame["outcome"] == "bad", np.random.default_rng(0).normal(size=300))
    notices = trained(frame, **FEW).notices
    assert [found["column"] for found in notices if found["code"] == "target_leak"] == ["later"]


def test_too_few_events_draw_a_warning():
    assert "few_events" in codes(trained(loans(100), **FEW))
    assert "few_events" not in codes(trained(loans(600), **FEW))


@pytest.mark.parametrize(
    ("name", "target", "leaks"),
    [
        ("lending_club_loan_data.csv", "repaid", True),
        ("germandata.txt", "y", False),
        ("hmeq.csv", "BAD", False),
    ],
)
def test_of_the_public_files_only_lending_club_draws_a_warning(name, target, leaks):
    notices = trained(read(public_file(name)), target, **FEW).notices
    assert (
        ("target_leak", "loan_status") in [(n["code"], n["column"]) for n in notices]
        if leaks
        else notices == []
    )


def test_a_feature_that_gives_one_class_of_many_away_is_named():
    frame = loans(300).assign(later=lambda f: f["housing"] == "own")
    assert "target_leak" in codes(trained(frame, "housing", **FEW))
