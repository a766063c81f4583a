import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from service.credit.deciding import referral_warnings
from service.credit.fairness import GroupCounter
from service.credit.policy import Points
from service.errors import Invalid
from service.ml.algorithms import ALGORITHMS
from service.ml.evaluation.drift import measure_drift, psi
from service.ml.evaluation.drift_reference import count_bins
from service.ml.features.binning import apply_bins
from service.workflows.demo_data import EXAMPLE_ROW
from tests.support.data import as_csv, as_json_rows, loans, messy_task, read
from tests.support.training import plan_for, trained

CODES = [-9, -8, 5]
MONOTONE = [
    ("random_forest", {"n_estimators": 25}),
    ("bagging", {"n_estimators": 25, "aggregation": "weighted_vote", "cp": 0.002}),
    ("gradient_boosting", {"n_estimators": 30, "early_stopping": False}),
    ("tree", {"max_depth": 20, "min_samples_leaf": 1}),
]


@settings(max_examples=40)
@given(
    st.integers(0, 10**6),
    st.sampled_from(MONOTONE),
    st.sampled_from(["auto", "sigmoid", "isotonic"]),
    st.sampled_from([0, 1]),
    st.sampled_from(["increasing", "decreasing"]),
)
def test_probabilities_are_monotone_after_calibration(seed, kind, calibration, positive, way):
    matrix, labels = messy_task(300, seed=seed)
    matrix[::7, 1] = -9
    frame = pd.DataFrame(matrix, columns=list("abcd")).assign(outcome=labels)
    model = trained(
        frame,
        algorithm=kind[0],
        params=kind[1],
        categorical=["c"],
        monotone={"a": "increasing", "b": way},
        special_values={"b": CODES},
        positive_class=positive,
        calibration=calibration,
    ).model
    for at, values, sign in (
        (0, np.linspace(-4, 4, 40), 1),
        (1, np.setdiff1d(np.arange(-10, 22), CODES), 1 if way == "increasing" else -1),
    ):
        rows = np.repeat(matrix[:40], len(values), axis=0)
        rows[:, at] = np.tile(values, 40)
        curves = model.predict_proba(rows)[:, positive].reshape(40, -1)
        assert (sign * np.diff(curves) >= -1e-12).all()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_special_value_is_its_own_case_and_exempt_from_order(algorithm):
    random = np.random.default_rng(0)
    months = np.where(
        random.random(3000) < 0.4, random.choice([-9, -8, -7], 3000), random.integers(0, 60, 3000)
    )
    risk = np.select([months == -8, months < 0], [0.9, 0.05], 0.1 + months / 100)
    frame = pd.DataFrame({"months": months, "outcome": random.random(3000) < risk})
    monotone = {} if algorithm in ("adaboost", "logistic") else {"months": "increasing"}
    model = trained(
        frame, algorithm=algorithm, special_values={"months": [-7, -8, -9]}, monotone=monotone
    ).model
    rows = np.array([[-9], [-8], [-7], [10], [50.0]])
    assert model.predict_proba(rows)[:, 1] == pytest.approx([0.05, 0.9, 0.05, 0.2, 0.6], abs=0.12)
    assert model.description.inputs.features[0].low == 0
    assert model.novelty.marks(np.array([[-8], [-6.0]])).tolist() == [[False], [True]]


@pytest.mark.parametrize(
    "request_",
    [
        {"algorithm": "adaboost"},
        {"algorithm": "logistic"},
        {"algorithm": "bagging", "params": {"base": "mlp"}},
        {"target": "housing"},
        {"categorical": ["age"]},
    ],
)
def test_monotonicity_is_refused_where_it_cannot_be_guaranteed(request_):
    with pytest.raises(Invalid, match="monotone"):
        plan_for(read(as_csv(loans())), monotone={"age": "decreasing"}, **request_)


@given(st.floats(0.001, 1000), st.integers(5, 100))
def test_points_rise_by_pdo_when_the_odds_double(odds, pdo):
    points = Points(pdo=pdo)
    assert points.of(1 / (1 + 2 * odds)) - points.of(1 / (1 + odds)) == pytest.approx(pdo, abs=1)


def test_points_are_anchored_and_finite():
    assert [Points().of(p) for p in (1 / 51, 0.46, 0, 1)] == [600, 492, 886, 88]


def test_psi_follows_its_formula_and_stays_finite_with_an_empty_bin():
    expected = 0.3 * np.log(0.8 / 0.5) - 0.3 * np.log(0.2 / 0.5)
    assert psi(np.array([5e5, 5e5, 0]), np.array([8e5, 2e5, 0])) == pytest.approx(expected, 1e-5)
    assert 0.25 < psi(np.array([500, 500, 0]), np.array([0, 500, 500])) < 20


def test_a_special_value_that_training_lacked_is_a_doubt():
    frame = loans().assign(late_payments=lambda f: f["late_payments"].replace(2, -7))
    model = trained(frame, algorithm="logistic", special_values={"late_payments": [-7, -9]}).model
    matrix = model.encoder.from_json(
        [EXAMPLE_ROW | {"late_payments": code} for code in (-7, -9)]
    ).checked()
    assert {row: own[0]["code"] for row, own in referral_warnings(model, matrix).items()} == {
        1: "unseen_level"
    }


def test_far_outside_begins_a_quarter_of_the_range_beyond_it():
    frame = loans().assign(amount=np.tile([50_000, 60_000, 89_900, 10_000], 100))
    model = trained(frame, algorithm="tree").model
    rows = [EXAMPLE_ROW | {"amount": amount} for amount in (89_900, 109_000, 111_000, 150_000)]
    assert list(referral_warnings(model, model.encoder.from_json(rows).checked())) == [2, 3]


def with_towns(n_rows, seed):
    towns = np.random.default_rng(seed).zipf(1.2, n_rows)
    frame = loans(n_rows, seed).assign(town=[f"town {number}" for number in towns])
    return frame.assign(outcome=frame["outcome"].where(towns < 100, "bad"))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_new_town_is_one_more_rare_one_and_neither_a_doubt_nor_drift(algorithm):
    result, fresh = trained(with_towns(2000, 1), algorithm=algorithm), with_towns(1500, 2)
    model, town = result.model, result.model.description.inputs.features[-1]
    assert (~fresh["town"].isin(town.levels)).mean() > 0.25
    rare = town.levels[town.level_counts.index(1)]
    rows = [EXAMPLE_ROW | {"town": name} for name in (rare, "nowhere", "town 1")]
    matrix = model.encoder.from_json([*rows, rows[0] | {"purpose": "yacht"}]).checked()
    of_rare, of_new, of_commonest, _ = model.predict_proba(matrix)[:, 0]
    assert of_new > of_commonest
    # Trees give even a rare level a rate of its own, and a new one the mean.
    assert of_rare == of_new or algorithm != "logistic"
    assert list(referral_warnings(model, matrix)) == [3], (
        "a small factor's new level is still a doubt"
    )
    assert drift(result, fresh) < 0.1


def drift(result, frame):
    model, drift_reference = result.model, result.drift_reference
    matrix = model.encoder.from_json(as_json_rows(frame)).checked()
    of_features = count_bins(apply_bins(drift_reference.features.bins, matrix))
    of_scores = drift_reference.count_scores(model.predict_proba(matrix)[:, 0], 0)
    found = measure_drift(
        drift_reference, "", model.description.inputs.features, of_features, of_scores, 0
    )
    return max(found.score_psi, found.features[0].psi)


@pytest.mark.parametrize(
    "validation", [{"refit": True}, {"method": "cv", "folds": 3}, {"method": "none"}]
)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_model_of_all_the_rows_sees_no_drift_in_fresh_ones(algorithm, validation):
    assert (
        drift(trained(loans(1500), algorithm=algorithm, validation=validation), loans(3000, seed=4))
        < 0.1
    )


def test_the_baseline_of_an_undersampled_book_follows_its_weights():
    frame = loans(12_000)
    kept = frame[(frame["outcome"] == "bad") | (frame.index % 8 == 0)]
    kept = kept.assign(w=np.where(kept["outcome"] == "bad", 1, 8))
    assert drift(trained(kept, algorithm="logistic", weight="w"), frame) < 0.05


@pytest.mark.parametrize("nothing", [None, " ", "N/A", "Unknown", "Information not provided"])
def test_those_without_a_value_are_never_the_reference_group(nothing):
    counter = GroupCounter("sex")
    for value, approved in (("f", 20), ("m", 25), (nothing, 50)):
        counter.add([(value, number < approved, None) for number in range(50)])
    assert sorted(group.adverse_impact_ratio for group in counter.groups()) == [0.8, 1, 2]


def test_groups_keep_codes_as_they_were_sent_and_band_amounts():
    codes, amounts = GroupCounter("branch"), GroupCounter("income")
    codes.add([("110001", True, None), ("110002", False, None), ("02100", True, None)] * 40)
    found = [(group.value, group.adverse_impact_ratio) for group in codes.groups()]
    assert found == [("02100", 1), ("110001", 1), ("110002", 0)]
    amounts.add((number * 1.01, True, False) for number in range(20_000))
    assert [group.rows for group in amounts.groups()] == pytest.approx([4000] * 5, abs=100)


def test_spellings_stay_one_group_however_many_amounts_come_between():
    counter = GroupCounter("income")
    counter.add([("Unknown", True, None), *((n * 1.01, True, None) for n in range(6000))])
    counter.add([("unknown", False, None)])
    assert [(g.value, g.rows) for g in counter.groups()[5:]] == [("Unknown", 2)]
