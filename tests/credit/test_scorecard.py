"""The scorecard: its bins and weights of evidence, and its table of points."""

import io
import itertools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, xlogy
from sklearn.linear_model import LogisticRegression

from service.credit.points_table import points_table
from service.credit.policy import Points
from service.estimators import ScorecardClassifier
from service.ml.algorithms import coarse_classing, scorecard
from service.ml.features.binning import apply_bins
from tests.support.data import REFERENCE, as_csv, as_json_rows, loans, messy_task, reference
from tests.support.server import ok, refused
from tests.support.training import trained


def table_of(frame, **request):
    request = {"validation": {"method": "none"}, **request}
    model = trained(frame, algorithm="scorecard", **request).model
    return points_table(model, "bad", Points())


def bin_of(feature, value):
    """As a person would look it up."""
    by_label = {found["label"]: found for found in feature["bins"]}
    if value is None:
        return by_label["missing"]
    if (special := f"special value {value}".removesuffix(".0")) in by_label:
        return by_label[special]
    ordinary = [b for b in feature["bins"] if not b["label"].startswith(("missing", "special"))]
    if ordinary[0]["levels"] is not None:
        named = [b for b in ordinary if value in b["levels"]]
        (found,) = named or [b for b in ordinary if "any new level" in b["label"]]
        return found
    (found,) = (
        b
        for b in ordinary
        if (b["low"] is None or b["low"] <= value) and (b["high"] is None or value < b["high"])
    )
    return found


def test_bins_woe_and_information_value_agree_with_optbinning():
    frame, theirs = pd.read_csv(REFERENCE / "generated_loans.csv"), reference("optbinning.json")
    card = table_of(frame[[*theirs["features"], "outcome"]])
    strengths = {feature.name: feature.information_value for feature in card.features}
    for name, expected in theirs["features"].items():
        # Its WoE and value, from its own bins' counts. Ours are smoothed by half a row.
        weights = np.array([expected["goods"], expected["bads"]], float).T
        smoothed = coarse_classing.weight_of_evidence(weights, weights.sum(axis=0))
        assert smoothed == pytest.approx(expected["woe"], rel=0.25, abs=0.01)
        large = coarse_classing.weight_of_evidence(1e6 * weights, 1e6 * weights.sum(axis=0))
        assert large == pytest.approx(expected["woe"], abs=1e-5)
        assert coarse_classing.information_value(1e6 * weights) == pytest.approx(
            expected["iv"], abs=1e-5
        )
        assert (strengths | card.left_out)[name] > 0.85 * expected["iv"] - 0.01, name
    for feature in card.features:
        if levels := theirs["features"][feature.name].get("levels"):
            # Ours also merges two levels whose rates are all but equal.
            ours = [set(b.levels) for b in feature.bins[:-1]]
            assert all(any(set(group) <= merged for merged in ours) for group in levels)
            assert len(ours) >= len(levels) - 1


@settings(max_examples=40)
@given(st.integers(0, 10_000), st.integers(2, 5), st.sampled_from([1, -1]))
def test_the_cuts_are_the_best_of_all_that_keep_the_rules(seed, max_bins, direction):
    random = np.random.default_rng(seed)
    weights = random.integers(1, 60, (9, 2)).astype(float)
    totals, reached = weights.sum(axis=0), np.cumsum(np.c_[weights.sum(axis=1), weights], axis=0)

    def fit(cuts):
        groups = np.add.reduceat(weights, [0, *cuts])
        rates = groups / groups.sum(axis=1, keepdims=True)
        risks = rates[:, 1], -coarse_classing.weight_of_evidence(groups, totals)
        is_sound = groups.sum(axis=1).min() >= 70 and (direction * np.diff(risks) > 0).all()
        price = coarse_classing.PRICE_OF_A_BIN * len(groups)
        return xlogy(groups, rates).sum() - price if is_sound else -np.inf

    every = (c for n in range(max_bins) for c in itertools.combinations(range(1, 9), n))
    cuts = coarse_classing._best_cuts(
        np.vstack([[0] * 3, reached]), totals, 70, direction, max_bins
    )
    assert fit(cuts) == pytest.approx(max(map(fit, every)))


def test_a_rate_turns_once_only_where_the_data_does_and_monotone_forbids_it():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(8000, 3)), columns=["bowl", "slope", "noise"])
    frame["flag"] = (random.random(8000) < 0.02) * 1
    risk = expit(
        0.5 * frame["bowl"] ** 2 - 0.3 * frame["bowl"] + frame["slope"] + 2 * frame["flag"] - 2
    )
    frame["outcome"] = np.where(random.random(8000) < risk, "bad", "good")

    def steps(card):
        rates = {f.name: [b.event_rate for b in f.bins if b.rows] for f in card.features}
        return {n: [s for s, _ in itertools.groupby(np.sign(np.diff(r)))] for n, r in rates.items()}

    card = table_of(frame)
    assert steps(card) == {"bowl": [-1, 1], "slope": [1], "flag": [1]}
    assert list(card.left_out) == ["noise"]
    for feature in card.features[:2]:
        assert 4 < len(feature.bins[:-1]) <= 8
        assert min(b.rows for b in feature.bins[:-1]) >= 400
    assert steps(table_of(frame, monotone={"bowl": "decreasing"}))["bowl"] == [-1]


def test_the_regression_equals_scikit_learns_on_the_woe_columns():
    matrix, labels = messy_task(2000)
    model = ScorecardClassifier(categorical_features=[2]).fit(matrix, labels)
    table, binned = model.predictor_.table, apply_bins(model.predictor_.bins, matrix)
    kept = np.flatnonzero(table.coefficients)
    woe = table.woe[table.group_starts[kept] + table.group_of[kept, binned[:, kept]]]
    theirs = LogisticRegression(C=0.5 / scorecard.RIDGE, tol=1e-10).fit(woe, labels)
    np.testing.assert_allclose(model.predict_proba(matrix), theirs.predict_proba(woe), atol=1e-6)


def test_a_feature_whose_sign_turns_is_dropped():
    random = np.random.default_rng(0)
    cause, other = random.normal(size=(2, 9000))
    is_bad = random.random(9000) < expit(2 * cause - other)
    frame = pd.DataFrame({"cause": cause, "echo": cause + other})
    card = table_of(frame.assign(outcome=np.where(is_bad, "bad", "good")))
    assert card.left_out["echo"] > 0.1


@pytest.fixture(scope="module")
def book(api):
    frame, random = loans(4000), np.random.default_rng(0)
    is_bad = frame["outcome"] == "bad"
    frame.loc[is_bad & (random.random(4000) < 0.2), "years_employed"] = -7
    frame["town"] = [
        f"=town {n}" for n in random.integers(0, 40, 4000) + is_bad * random.integers(0, 12, 4000)
    ]
    return frame, api.upload(as_csv(frame))["id"]


@pytest.mark.parametrize(
    ("request_", "bad_class"),
    [
        ({}, "bad"),
        ({"calibration": "sigmoid", "params": {"class_weight": {"bad": 5}}}, "bad"),
        ({"population_rate": 0.03}, "good"),
    ],
)
def test_the_points_add_up_to_a_decisions_score(api, book, request_, bad_class):
    frame, dataset = book
    special = {"years_employed": [-7, -8]}
    model = api.train(dataset, algorithm="scorecard", special_values=special, **request_)
    name, scale = model["id"].replace("mdl_", "card "), {"score": 700, "odds": 30, "pdo": 40}
    policy = {"approve_below": 0.2, "decline_above": 0.4, "points": scale, "bad_class": bad_class}
    ok(api.deploy(name, model["id"], policy=policy), 201)
    card = api.part(name, "scorecard")
    assert card == api.part(model["id"], "scorecard", label=bad_class, **scale)
    assert {"town", "years_employed", "income", "checking"} <= {f["name"] for f in card["features"]}
    rows = as_json_rows(frame.head(60))
    rows += [rows[0] | {"town": "new", "checking": "new", "amount": None, "years_employed": -8}]
    for feature in card["features"]:  # On each side of every cut.
        for cut in (b["low"] for b in feature["bins"] if b["low"] is not None):
            rows += [rows[1] | {feature["name"]: v} for v in (cut, np.nextafter(cut, -np.inf))]
    bad = np.array(api.score(name, rows))[:, model["classes"].index(bad_class)]
    totals = [
        card["base_points"] + sum(bin_of(f, row[f["name"]])["points"] for f in card["features"])
        for row in rows
    ]
    assert totals == pytest.approx(700 + 40 * np.log2((1 - bad) / bad / 30), abs=1e-6)
    assert ok(api.decide(name, rows[0]), 201)["score"] == round(totals[0])
    assert f"{card['base_points']:.1f}" in api.get(f"/v1/models/{name}/report").text


def test_the_table_counts_the_training_rows_and_its_csv_is_the_same(api, book):
    frame, dataset = book
    request = {"validation": {"method": "none"}, "params": {"class_weight": "balanced"}}
    model = api.train(dataset, algorithm="scorecard", **request)["id"]
    card, is_bad = api.part(model, "scorecard"), frame["outcome"] == "bad"
    (income,) = (feature for feature in card["features"] if feature["name"] == "income")
    labels = np.array([bin_of(income, row["income"])["label"] for row in as_json_rows(frame)])
    for found in income["bins"]:
        inside = is_bad[labels == found["label"]]
        assert (found["rows"], found["event_rate"]) == (len(inside), pytest.approx(inside.mean()))
        woe = math.log((~inside).sum() / (~is_bad).sum() / (inside.sum() / is_bad.sum()))
        assert found["woe"] == pytest.approx(woe, abs=0.02)
    lines = pd.read_csv(io.StringIO(api.get(f"/v1/models/{model}/scorecard.csv").text))
    points = [b["points"] for feature in card["features"] for b in feature["bins"]]
    assert list(lines["points"]) == pytest.approx([card["base_points"], *points])
    assert lines["label"][lines["feature"] == "town"].iloc[0].startswith("'=town")


def test_what_cannot_be_a_scorecard_is_refused(api):
    refused(api.ask("demo", "housing", algorithm="scorecard"), 422, "too_many_classes", "blend")
    response = api.ask("demo", algorithm="scorecard", calibration="isotonic")
    refused(response, 422, "invalid_request", "add up")
    refused(api.get("/v1/models/demo/scorecard"), 422, "not_applicable", "scorecard")
    refused(api.get("/v1/models/demo/scorecard?pdo=0"), 422, "invalid_request", "pdo")


def test_a_table_is_not_guessed_where_no_label_says_which_class_is_bad(api):
    frame = loans(600)
    frame = frame.assign(outcome=(frame["outcome"] == "good").astype(int))
    model = api.train(api.upload(as_csv(frame))["id"], algorithm="scorecard")["id"]
    for path in ("scorecard", "scorecard.csv"):
        refused(api.get(f"/v1/models/{model}/{path}"), 422, "bad_class_required", "`label`")
    assert api.part(model, "scorecard", label=0)["bad_class"] == "0"
    assert "less risk of <b>outcome = 1</b>" in api.get(f"/v1/models/{model}/report").text
