import pytest

from service.workflows.demo_data import EXAMPLE_ROW as ROW
from service.workflows.demo_data import POLICY
from tests.support.server import ok, refused

pytestmark = pytest.mark.database
SAFE = ROW | {"checking": "healthy", "late_payments": 0, "amount": 3000, "housing": "own"}
RISKY = ROW | {"checking": "overdrawn", "debt_ratio": 0.6, "late_payments": 3}
PATH = "/v1/deployments/outcomes/outcomes"


@pytest.fixture(scope="module", autouse=True)
def deployment(api):
    ok(api.deploy("outcomes", "demo", policy=POLICY), 201)


def decided(api, reference, *applicants):
    return [ok(api.decide("outcomes", applicant, reference), 201)["id"] for applicant in applicants]


def outcomes_of(api, ids):
    return [ok(api.get(f"/v1/decisions/{one}"))["outcome"] for one in ids]


def send(api, **outcome):
    return ok(api.post(PATH, json={"outcomes": [outcome]}))


def test_an_outcome_goes_to_the_loan_that_was_made_and_not_to_a_later_decline(api):
    ids, declines = decided(api, "again", SAFE, SAFE, RISKY), decided(api, "never", RISKY, RISKY)
    assert send(api, reference="again", label="good")["matched"] == 1
    assert outcomes_of(api, ids) == [None, "good", None]
    send(api, reference="never", label="bad")
    assert outcomes_of(api, declines) == [None, "bad"]


def test_an_outcome_can_name_its_decision_and_be_cleared(api):
    ids = decided(api, "named", SAFE, SAFE, SAFE)
    send(api, decision=ids[0], label="bad")
    ok(api.post(PATH, content=f"Decision;Label\n{ids[1]};GOOD\n{ids[0]};\n"))
    assert outcomes_of(api, ids) == ["bad", "good", None], "a blank cell clears nothing"
    assert send(api, decision=ids[0], label=None)["matched"] == 1
    ok(api.post(PATH, content="reference,decision,label\nnamed,approve,bad\n"))
    assert outcomes_of(api, ids) == [None, "bad", None]


def test_an_outcome_reaches_no_other_loan_or_deployment(api):
    (own,), foreign = decided(api, "own", SAFE), ok(api.decide("demo-loans", SAFE), 201)["id"]
    assert send(api, decision=foreign, label="bad")["unmatched_references"] == [foreign]
    assert send(api, decision=own, reference="another", label="bad")["matched"] == 0
    assert outcomes_of(api, [own, foreign]) == [None, None]
    refused(
        api.post(PATH, json={"outcomes": [{"label": "bad"}]}), 422, "invalid_request", "`decision`"
    )


def test_a_long_numeric_reference_keeps_every_digit(api):
    number = 98765432109876543210
    ids = decided(api, number, SAFE) + decided(api, number + 1, SAFE)
    assert send(api, reference=number + 1, label="bad")["matched"] == 1
    assert outcomes_of(api, ids) == [None, "bad"]
    refused(api.decide("outcomes", SAFE, float(number)), 422, "invalid_request", "lost digits")


def test_a_padded_reference_is_found_however_it_is_padded(api):
    ids = decided(api, "  padded\t", SAFE)
    for reference in ("  padded\t", "padded", "padded "):
        found = ok(api.get("/v1/decisions", params={"reference": reference}))["data"]
        assert [record["id"] for record in found] == ids
        assert ids[0] in api.get("/v1/decisions/export", params={"reference": reference}).text
    assert send(api, reference=" padded", label="bad")["matched"] == 1
