"""A sample with another mix of classes than its population, and the warnings about such faults."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from service.errors import Invalid
from service.ml.algorithms import ALGORITHMS
from service.ml.evaluation import guards
from service.ml.evaluation.drift import measure_drift
from service.ml.evaluation.metrics import Scored
from service.ml.training.train import train
from tests.support.data import as_csv, loans, public_file, read
from tests.support.training import codes, plan_for, trained


@pytest.fixture(scope="module")
def books():
    """A sample of half bad loans, and natural rows of which about 7% are."""
    bad, good = (rows for _, rows in loans(24_000).groupby("outcome"))
    return pd.concat([bad[:1500], good[:1500]]), pd.concat([bad[1500:2000], good[1500:8500]])


def validated_on(natural, sample, **request):
    table = read(as_csv(sample))
    plan = plan_for(table, validation={"dataset": "natural"}, **request)
    return train(table, read(as_csv(natural)), plan, 2, lambda stage, share: None)


def test_a_balanced_sample_is_seen_to_be_miscalibrated_on_natural_rows(books):
    result = validated_on(books[1], books[0], algorithm="logistic")
    metrics = result.metrics.validation
    assert (metrics.event_rate, metrics.mean_probability > 0.3) == (pytest.approx(1 / 15), True)
    assert "miscalibrated" in codes(result)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_population_rate_mends_it_and_leaves_the_ranking(books, algorithm):
    has_members = "n_estimators" in ALGORITHMS[algorithm].estimator.Params.model_fields
    request = {"algorithm": algorithm, "params": {"n_estimators": 40} if has_members else {}}
    plain = validated_on(books[1], books[0], **request).metrics.validation
    result = validated_on(books[1], books[0], population_rate=1 / 15, **request)
    assert result.metrics.validation.mean_probability == pytest.approx(1 / 15, abs=0.01)
    assert result.metrics.validation.auc == pytest.approx(plain.auc)
    assert "miscalibrated" not in codes(result)


def test_a_wrong_population_rate_is_caught_by_natural_rows(books):
    result = validated_on(books[1], books[0], algorithm="logistic", population_rate=0.2)
    assert "miscalibrated" in codes(result)


@pytest.mark.parametrize(("positive", "rate"), [("bad", 1 / 15), ("good", 14 / 15)])
def test_the_samples_own_figures_are_those_of_the_population(books, positive, rate):
    sample, natural = books
    result = trained(sample, algorithm="logistic", positive_class=positive, population_rate=rate)
    model, metrics = result.model, result.metrics.validation
    assert (metrics.event_rate, metrics.mean_probability) == pytest.approx((rate, rate), abs=0.01)
    assert metrics.auc_ci == pytest.approx(
        trained(sample, algorithm="logistic").metrics.validation.auc_ci
    )
    matrix = model.encoder.from_json(
        natural.astype(object).where(natural.notna(), None).to_dict("records")
    ).checked()
    of_features = np.array(
        [np.bincount(c, minlength=256) for c in result.drift_reference.bins_of(matrix).T]
    )
    of_scores = result.drift_reference.count_scores(model.predict_proba(matrix)[:, 0], 0)
    drift = measure_drift(
        result.drift_reference, "", model.description.inputs.features, of_features, of_scores, 0
    )
    assert max(drift.score_psi, drift.features[0].psi) < 0.05


def test_a_population_rate_needs_two_classes():
    with pytest.raises(Invalid, match="population_rate"):
        plan_for(read(as_csv(loans())), "housing", population_rate=0.1)


@given(st.integers(0, 2**32 - 1), st.sampled_from([30, 300, 5000]), st.sampled_from([0.02, 0.3]))
def test_right_probabilities_are_not_called_miscalibrated(seed, n_rows, rate):
    random = np.random.default_rng(seed)
    true = random.beta(2, 2 / rate - 2, n_rows)
    scored = Scored(np.column_stack([1 - true, true]), (random.random(n_rows) < true).astype(int))
    assert guards.miscalibration(scored, ["good", "bad"], 1) == []


def test_features_that_give_the_target_away_together_are_named():
    frame, noise = loans(2000), np.random.default_rng(0).normal(0, 1, 2000)
    frame = frame.assign(lent=noise, repaid=noise - (frame["outcome"] == "bad") / 2)
    (warning,) = trained(frame, algorithm="logistic").notices[1:]
    assert warning["code"] == "too_accurate"
    assert {"'lent'", "'repaid'"} == {
        f"'{name}'" for name in frame if f"'{name}'" in warning["message"]
    }


def test_lending_club_with_two_after_the_fact_columns_is_too_accurate():
    table, ignored = read(public_file("lending_club_loan_data.csv")), ["loan_status", "recoveries"]
    request = {"params": {"n_estimators": 50}}
    (warning,) = trained(table, "repaid", ignore=[*ignored, "total_pymnt"], **request).notices
    assert (warning["code"], warning["column"]) == ("too_accurate", "annual_return")
    ignored += ["total_pymnt", "annual_return", "collection_recovery_fee"]
    assert trained(table, "repaid", ignore=ignored, **request).notices == []
