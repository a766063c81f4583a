"""Each reason must be true of the applicant who is given it."""

import io

import numpy as np
import pandas as pd
import pytest

from service.credit.deciding import apply_policy
from service.credit.policy import Policy
from service.credit.rules import Applicants
from service.ml.algorithms import ALGORITHMS
from tests.support.data import as_json_rows, public_file
from tests.support.training import trained

ORDINARY = {"lines": 10, "debt": 0.3, "late": 0, "months": 30, "home": "own", "noise": 0.0}


def book(n_rows=6000, seed=0):
    """Risk is high at both ends of `lines`, with no `debt`, and with the code -8 in `months`."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "lines": random.integers(0, 21, n_rows),
            "debt": np.where(random.random(n_rows) < 0.1, np.nan, random.random(n_rows)),
            "late": np.where(random.random(n_rows) < 0.002, 98, random.poisson(0.3, n_rows)),
            "months": np.where(random.random(n_rows) < 0.1, -8, random.integers(0, 60, n_rows)),
            "home": random.choice(["own", "rent"], n_rows),
            "noise": random.normal(size=n_rows),
        }
    )
    log_odds = -5 + 3 * (abs(frame["lines"] - 10) > 7) + 3 * frame["debt"].fillna(1.5)
    log_odds += frame["late"].clip(0, 4) + 3 * (frame["months"] == -8) + (frame["home"] == "rent")
    is_bad = random.random(n_rows) < 1 / (1 + np.exp(-log_odds))
    return frame.assign(outcome=np.where(is_bad, "bad", "good"))


def model_of(algorithm="random_forest", **params):
    return trained(
        book(), algorithm=algorithm, params=params, special_values={"months": [-8]}
    ).model


@pytest.fixture(scope="module")
def forest():
    return model_of(n_estimators=60)


def rulings(model, rows, **policy):
    policy = Policy(**{"bad_class": "bad", "approve_below": 0.15, "decline_above": 0.3, **policy})
    matrix = model.encoder.from_json(rows).checked()
    return apply_policy(
        model, policy, Applicants.from_json(matrix, rows), model.predict_proba(matrix)
    )


def first_reason(model, change, **policy):
    reason = rulings(model, [ORDINARY | change], **policy)[0].reasons[0]
    return reason["feature"], reason["case"], reason["code"], reason["text"]


@pytest.mark.parametrize(
    ("change", "case", "text"),
    [
        ({"lines": 0}, "low", "The figure for lines is too low"),
        ({"lines": 19}, "high", "The figure for lines is too high"),
        ({"debt": None}, "missing", "Information on debt is missing"),
        ({"months": -8}, "special", "No ordinary figure is on record for months"),
        ({"home": "rent"}, "level", "The answer for home is linked to higher risk"),
    ],
)
def test_each_case_has_its_own_default_words(forest, change, case, text):
    (name,) = change
    assert first_reason(forest, change, approve_below=0.0) == (name, case, name, text)


def test_plain_wording_serves_only_for_a_value_that_was_given(forest):
    plain, gap = {"code": "R3", "text": "Debt is high"}, {"code": "R4", "text": "Unverified"}
    worded = {"approve_below": 0.0, "reasons": {"debt": plain, "months": plain | {"code": "R5"}}}
    assert first_reason(forest, {"debt": 0.99}, **worded) == ("debt", "high", "R3", "Debt is high")
    assert first_reason(forest, {"debt": None}, **worded)[2:] == (
        "debt",
        "Information on debt is missing",
    )
    assert first_reason(forest, {"months": -8}, **worded)[2] == "months"
    own = {"debt": plain | {"missing": gap}, "lines": {"low": gap | {"code": "R6"}}}
    assert first_reason(forest, {"debt": None}, reasons=own)[2:] == ("R4", "Unverified")
    assert first_reason(forest, {"lines": 0}, reasons=own)[2] == "R6"
    assert first_reason(forest, {"lines": 20}, reasons=own)[2] == "lines"


def test_words_for_one_side_are_never_sent_to_those_on_the_other(forest):
    def words(text, lines):
        return first_reason(
            forest, {"lines": lines}, reasons={"lines": {"code": "R7", "text": text}}
        )[2:]

    assert words("Too many credit lines", 20) == ("R7", "Too many credit lines")
    assert words("Too many credit lines", 0) == ("R7", "The figure for lines is too low")
    assert words("Number of credit lines", 0) == ("R7", "Number of credit lines")


def test_having_none_is_no_reason_even_where_having_no_figure_is_safer():
    random = np.random.default_rng(0)
    late = np.where(random.random(4000) < 0.5, np.nan, random.poisson(0.3, 4000))
    is_bad = random.random(4000) < np.nan_to_num(0.3 + late / 10, nan=0.02)
    frame = pd.DataFrame({"late": late, "outcome": np.where(is_bad, "bad", "good")})
    none, some = rulings(trained(frame, algorithm="logistic").model, [{"late": 0}, {"late": 2}])
    assert (none.decision != "approve", none.reasons) == (True, [])
    assert [reason["case"] for reason in some.reasons] == ["high"]


def test_features_that_share_a_code_are_added_up_and_given_once(forest):
    shared = {"code": "R9", "text": "Credit history"}
    rows = as_json_rows(book(300, seed=1).dropna())
    matrix = forest.encoder.from_json(rows).checked()
    values = pd.DataFrame(forest.explainer(0).contributions(matrix), columns=list(ORDINARY))
    found = rulings(forest, rows, reasons={"lines": shared, "late": shared})
    given = [(row, r) for row, own in enumerate(found) for r in own.reasons if r["code"] == "R9"]
    assert len(given) == len(dict(given)) > 30
    for row, reason in given:
        assert reason["contribution"] == pytest.approx(values["lines"][row] + values["late"][row])
        assert reason["feature"] == values.loc[row, ["lines", "late"]].idxmax()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_reason_is_notable_and_true(algorithm):
    has_members = "n_estimators" in ALGORITHMS[algorithm].estimator.Params.model_fields
    model, frame = model_of(algorithm, **{"n_estimators": 40} if has_members else {}), book(400, 2)
    rows = as_json_rows(frame)
    matrix = model.encoder.from_json(rows).checked()
    explainer = model.explainer(0)
    contributions = explainer.contributions(matrix)
    np.testing.assert_allclose(
        explainer.outputs(matrix), explainer.base + contributions.sum(axis=1), atol=1e-6
    )
    cited = []
    for row, ruling, own in zip(rows, rulings(model, rows), contributions, strict=True):
        assert ruling.reasons or ruling.decision != "decline"
        for reason in ruling.reasons:
            value, case = row[reason["feature"]], reason["case"]
            cited.append((reason["feature"], case, value))
            assert reason["contribution"] >= own.clip(0).sum() / 20 or case == "warning"
            assert (case == "missing") == (value is None)
            assert (case == "special") == (reason["feature"] == "months" and value == -8)
    values = pd.DataFrame(cited, columns=["feature", "case", "value"]).groupby(["feature", "case"])
    least = values["value"].min()
    assert least["late", "high"] >= 1
    assert least["debt", "high"] > 0.3
    if algorithm != "logistic":
        assert values["value"].max()["lines", "low"] < 10 < least["lines", "high"]


def test_a_warning_is_the_first_reason_and_the_only_one_if_the_score_would_pass(forest):
    safe, risky = rulings(
        forest, [ORDINARY | {"late": None}, ORDINARY | {"late": None, "debt": None}]
    )
    assert [(r["feature"], r["case"], r["code"]) for r in safe.reasons] == [
        ("late", "warning", "unexpected_missing")
    ]
    assert [r["case"] for r in risky.reasons[:2]] == ["warning", "missing"]
    assert (safe.decision, risky.decision) == ("refer", "refer")


def test_an_ignored_warning_is_shown_and_changes_nothing(forest):
    rows = [ORDINARY | {"late": None}, ORDINARY | {"late": None, "home": "boat"}]
    ignored, other = rulings(forest, rows, on_warning={"unexpected_missing": "ignore"})
    assert (ignored.decision, ignored.warnings[0]["code"]) == ("approve", "unexpected_missing")
    assert (other.decision, [r["code"] for r in other.reasons]) == ("refer", ["unseen_level"])


def test_among_very_many_features_the_largest_is_still_a_reason():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(3000, 60))).add_prefix("x")
    frame["outcome"] = np.where(frame.sum(axis=1) + random.normal(0, 4, 3000) > 0, "bad", "good")
    model = trained(frame, algorithm="logistic").model
    (ruling,) = rulings(model, [{f"x{at}": 1 for at in range(60)}])
    assert (ruling.decision, [r["case"] for r in ruling.reasons]) == ("decline", ["high"])


def test_on_hmeq_nobody_without_a_ratio_is_told_that_it_is_too_high():
    frame = pd.read_csv(io.BytesIO(public_file("hmeq.csv")))
    model = trained(frame[frame.index % 10 > 0], "BAD", params={"n_estimators": 100}).model
    rows = as_json_rows(frame[::10])
    too_high = {"DEBTINC": {"code": "R1", "text": "Debt-to-income ratio too high"}}
    told = [
        (reason["code"], row["DEBTINC"])
        for row, ruling in zip(
            rows, rulings(model, rows, bad_class="1", reasons=too_high), strict=True
        )
        for reason in ruling.reasons
        if reason["feature"] == "DEBTINC" and reason["case"] in ("high", "missing")
    ]
    assert min(ratio for code, ratio in told if code == "R1") > 40
    assert {ratio for code, ratio in told if code != "R1"} == {None}
