import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy import stats

from service.credit.deciding import apply_policy, rule_on
from service.credit.grades import Grade, back_test
from service.credit.policy import Policy
from service.credit.rules import ABSENT, Applicants
from service.workflows.demo_data import EXAMPLE_ROW, GRADES
from tests.support.data import as_json_rows, loans
from tests.support.training import trained

SAFE = EXAMPLE_ROW | {"checking": "healthy", "debt_ratio": 0.1, "late_payments": 0, "amount": 3000}
RISKY = EXAMPLE_ROW | {"checking": "overdrawn", "debt_ratio": 0.7, "late_payments": 4}


@pytest.fixture(scope="module")
def model():
    frame = loans(1500)
    frame.loc[::20, "late_payments"] = -9
    return trained(frame, algorithm="scorecard", special_values={"late_payments": [-9]}).model


def rule(field="x", action="decline", **test):
    return {"field": field, "action": action, "code": "K", "text": "Ruled out", **test}


def policy_of(*rules, **more):
    return Policy(bad_class="bad", approve_below=0.2, decline_above=0.4, rules=list(rules), **more)


def scored(model, rows):
    matrix = model.encoder.from_json(rows).checked()
    return Applicants.from_json(matrix, rows), model.predict_proba(matrix)


def decide(model, row, *rules, **more):
    return apply_policy(model, policy_of(*rules, **more), *scored(model, [row]))[0]


@pytest.mark.parametrize(
    ("test", "value", "decision"),
    [
        *(({"below": 18}, value, "decline") for value in (17, 17.9, "17", " $17 ", -1)),
        *(({"below": 18}, value, "approve") for value in (18, "18", "25,5", "25,000", 10**30)),
        *(
            ({"below": 18}, value, "refer")
            for value in (ABSENT, None, "", "n/a", "old", True, [3], "1,250", "inf", 10**400)
        ),
        ({"above": 0}, 0, "approve"),
        ({"above": 0}, 0.01, "decline"),
        *(({"in": ["IR", 7]}, value, "decline") for value in ("IR", " ir ", 7, 7.0, "07")),
        *(({"in": ["IR", 7]}, value, "approve") for value in ("DE", 8, False)),
        *(({"in": ["IR", 7]}, value, "refer") for value in (ABSENT, None, "", {"a": "IR"})),
        *(({"in": [True]}, value, "decline") for value in (True, "TRUE", "yes", 1)),
        *(({"in": ["Y", "yes", "pending"]}, value, "decline") for value in (True, "TRUE", 1)),
        ({"in": [7, "07"]}, "7.0", "decline"),
        *(({"in": ["F"]}, value, "approve") for value in ("N", 0)),
        ({"in": ["NA"]}, "NA", "decline"),
        *(({"missing": True}, value, "decline") for value in (None, "", "NULL")),
        *(({"missing": True}, value, "approve") for value in (0, "x", [1])),
        ({"missing": True}, ABSENT, "refer"),
        ({"missing": False}, "flagged", "decline"),
        ({"missing": False}, None, "approve"),
    ],
)
def test_a_rule_applies_passes_or_refers_but_never_passes_what_it_cannot_read(
    model, test, value, decision
):
    result = decide(model, SAFE if value is ABSENT else SAFE | {"X": value}, rule(**test))
    assert result.decision == decision
    expected = {"approve": [], "decline": ["K"], "refer": ["rule_not_checked"]}[decision]
    assert [(r["code"], r["case"], r["feature"]) for r in result.reasons] == [
        (code, "rule", "x") for code in expected
    ]
    assert [w["code"] for w in result.warnings] == ["rule_not_checked"] * (decision == "refer")


def test_a_feature_is_tested_as_the_model_reads_it(model):
    few = rule("late_payments", below=0)
    assert decide(model, SAFE | {"late_payments": -9}, few).decision == "refer"
    by_code = rule("late_payments", **{"in": [-9]})
    assert decide(model, SAFE | {"late_payments": "-9"}, by_code).decision == "decline"
    assert (
        decide(model, SAFE | {"income": "42,000"}, rule("income", below=100)).decision == "approve"
    )
    assert decide(model, SAFE | {"income": "?"}, rule("income", missing=True)).decision == "decline"


def test_rules_come_first_and_a_decline_promises_no_review(model):
    rules = rule("age", "refer", above=30), rule("term_months", above=30), rule("absent", below=1)
    result = decide(model, RISKY | {"housing": "boat"}, *rules)
    assert result.decision == "decline"
    assert [r["feature"] for r in result.reasons[:2]] == ["term_months", "age"]
    assert len(result.reasons) == 4
    assert not any("review" in reason["text"] for reason in result.reasons)
    assert [w["code"] for w in result.warnings] == ["unseen_level", "rule_not_checked"]


@given(
    st.lists(
        st.builds(
            lambda field, action, side, end: rule(field, action, **{side: end}),
            st.sampled_from(["age", "income", "term_months", "absent"]),
            st.sampled_from(["decline", "refer"]),
            st.sampled_from(["below", "above"]),
            st.integers(0, 80),
        ),
        max_size=4,
    )
)
def test_rules_only_ever_make_a_decision_stricter_whatever_their_order(model, rules):
    rows = scored(model, as_json_rows(loans(60, seed=9)))
    without, ruled = (rule_on(model, policy_of(*some), *rows).verdicts for some in ([], rules))
    assert (ruled >= without).all()
    assert (ruled == rule_on(model, policy_of(*rules[::-1]), *rows).verdicts).all()


@pytest.mark.parametrize(
    "change",
    [
        {"rules": [rule()]},
        {"rules": [rule(below=1, above=2)]},
        {"rules": [rule(action="approve", below=1)]},
        {"rules": [rule(**{"in": []})]},
        {"grades": GRADES[::-1]},
        {"grades": GRADES[:-1]},
        {"grades": [{"name": "A", "below": 0.5}, {"name": "A", "below": 1}]},
    ],
)
def test_a_policy_with_an_unclear_rule_or_scale_is_refused(change):
    with pytest.raises(ValidationError):
        Policy(approve_below=0.1, decline_above=0.2, **change)


def test_a_grade_runs_up_to_its_end_and_the_last_holds_certainty():
    grades, probabilities = [Grade(**grade) for grade in GRADES], np.array([0, 0.05, 0.399, 1])
    found = back_test(grades, probabilities, np.full(4, np.nan))
    assert [(g.decisions, g.p_value) for g in found] == [(n, None) for n in (1, 1, 0, 1, 1)]


def test_a_grades_p_value_is_scipys_jeffreys_test():
    random, grades = np.random.default_rng(0), [Grade(**grade) for grade in GRADES]
    probabilities = random.beta(1, 4, 3000)
    went_bad = np.where(
        random.random(3000) < 0.7, random.random(3000) < 1.3 * probabilities, np.nan
    )
    start = 0
    for grade, found in zip(grades, back_test(grades, probabilities, went_bad), strict=True):
        known = (probabilities >= start) & (probabilities < grade.below) & ~np.isnan(went_bad)
        n_bad, n_rows, start = went_bad[known].sum(), known.sum(), grade.below
        expected = stats.beta(n_bad + 0.5, n_rows - n_bad + 0.5).cdf(probabilities[known].mean())
        assert (found.outcomes, found.bad, found.p_value) == (
            n_rows,
            n_bad,
            pytest.approx(expected),
        )
    assert found.p_value < 0.01
    alike = back_test(grades, probabilities, went_bad, np.full(3000, 8.0))
    assert alike[-1].p_value == pytest.approx(found.p_value)
