"""A deployment's year: recorded batches, overrides, monitoring, impact runs and the report."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from service.workflows.demo_data import EXAMPLE_ROW, GRADES
from tests.support.book import FULL_POLICY, RECORDED, add_outcomes, exported, record, year
from tests.support.data import as_csv, as_json_rows, loans
from tests.support.server import ok, refused

pytestmark = pytest.mark.database
PATH = "/v1/deployments/year"


@pytest.fixture(scope="module")
def book(api):
    """The year's applications, each with its decision. The approved ones have outcomes."""
    challenger = api.train("demo", algorithm="scorecard")["id"]
    ok(api.deploy("year", "demo", policy=FULL_POLICY, challenger=challenger, note="First <b>"), 201)
    frame = year()
    frame.loc[::100, "age"] = 15
    batch, result = record(api, "year", frame)
    assert (batch["recorded"], batch["failed"]) == (len(frame), 0)
    frame = frame.assign(**result[["probability_bad", "decision", "grade"]])
    add_outcomes(api, "year", frame[frame["decision"] == "approve"])
    return frame.assign(day=pd.to_datetime(frame["applied_at"]), bad=frame["outcome"] == "bad")


def test_a_recorded_row_is_the_decision_that_its_json_would_get(api, book):
    twin = ok(api.get(PATH))
    ok(api.deploy("twin", "demo", policy=FULL_POLICY, challenger=twin["challenger"]), 201)
    assert exported(api, "year")["reference"].tolist() == book["application_id"].tolist()
    fields = ("probability", "score", "grade", "decision", "reasons", "warnings", "challenger")
    for row in as_json_rows(year().drop(columns="outcome").assign(age=book["age"])[:300:20]):
        query = {"deployment": "year", "reference": row["application_id"]}
        (recorded,) = ok(api.get("/v1/decisions", params=query))["data"]
        assert recorded["applicant"] == row
        assert recorded["applied_at"] == f"{row['applied_at']}T00:00:00Z"
        assert recorded["batch"].startswith("bat_")
        alone = ok(api.get(f"/v1/decisions/{ok(api.decide('twin', row), 201)['id']}"))
        assert [recorded[name] for name in fields] == [alone[name] for name in fields]
    assert set(book[book["age"] == 15]["decision"]) == {"decline"}
    ends = [0, *(grade["below"] for grade in GRADES)]
    assert book["grade"].tolist() == list(
        pd.cut(book["probability_bad"], ends, right=False, labels=list("ABCDE"))
    )


def test_a_files_own_conventions_do_not_reach_the_record(api):
    ok(api.deploy("german", "demo", policy=FULL_POLICY), 201)
    frame = year(1).drop(columns="outcome").assign(applied_at="03.02.2024", region="1,5")
    frame.loc[1, "applied_at"], frame.loc[2, "applied_at"] = "25.02.2024", None
    frame.loc[3, "application_id"], frame.loc[4, "applied_at"] = None, "soon"
    batch, result = api.batch("german", as_csv(frame, sep=";", decimal=","), **RECORDED)
    assert (batch["recorded"], batch["failed"]) == (9, 3)
    assert all(words in result for words in ("must be a date", "must be one line", "is not a date"))
    first = exported(api, "german").iloc[0]
    assert first["applied_at"] == "2024-02-03T00:00:00+00:00"
    assert json.loads(first["applicant"])["debt_ratio"] == frame["debt_ratio"][0]


@pytest.mark.parametrize(
    ("model", "query", "status", "code"),
    [
        ("demo", {"record": True}, 422, "invalid_request"),
        ("year", {"reference": "application_id"}, 422, "invalid_request"),
        ("year", {"record": True, "reference": "aplication_id"}, 422, "unknown_column"),
        ("year", {"record": True, "applied_at": "day"}, 422, "unknown_column"),
    ],
)
def test_a_batch_that_cannot_be_recorded_is_refused_at_once(api, book, model, query, status, code):
    answer = api.post("/v1/batches", params={"model": model, **query}, content=as_csv(year(1)))
    refused(answer, status, code)


def test_a_business_date_is_kept_beside_the_servers_and_is_part_of_a_repeat(api):
    ok(api.deploy("dated", "demo", policy=FULL_POLICY), 201)
    body, path = (
        {"applicant": EXAMPLE_ROW, "applied_at": "2020-03-01T01:00+09:00"},
        "/v1/deployments/dated/decisions",
    )
    made = ok(api.post(path, json=body, headers={"idempotency-key": "dated"}), 201)
    assert made["created_at"] > "2025"
    assert (
        ok(api.get(f"/v1/decisions/{made['id']}"))["applied_at"]
        == made["applied_at"]
        == "2020-02-29T16:00:00Z"
    )
    other = api.post(
        path, json=body | {"applied_at": "2021-01-01"}, headers={"idempotency-key": "dated"}
    )
    assert other.status_code in (409, 422)
    assert len(exported(api, "dated", since="2020-02-01", until="2020-03-01")) == 1


@pytest.mark.parametrize(("period", "frequency"), [("week", "W"), ("month", "M"), ("quarter", "Q")])
def test_each_period_has_the_figures_of_its_own_decisions(api, book, period, frequency):
    periods = ok(api.get(f"{PATH}/monitoring", params={"period": period}))["periods"]
    parts = book.groupby(book["day"].dt.to_period(frequency).dt.start_time)
    assert [(p["start"], p["decisions"]) for p in periods] == [
        (f"{start:%Y-%m-%d}", len(part)) for start, part in parts
    ]
    for found, (_, part) in zip(periods, parts, strict=True):
        approved = part[part["decision"] == "approve"]
        assert found["outcomes"] == len(approved)
        assert (
            (found["decision_rates"] is None) == (found["score_psi"] is None) == (len(part) < 100)
        )
        if len(approved) >= 100:
            assert found["decision_rates"]["approve"] == len(approved) / len(part)
            auc = roc_auc_score(approved["bad"], approved["probability_bad"])
            assert found["performance"]["auc"] == pytest.approx(auc)
    if period == "quarter":
        window = {"since": "2024-10-01", "until": "2025-01-01"}
        last = ok(api.get(f"{PATH}/monitoring", params=window))
        assert periods[-1]["score_psi"] == last["score_psi"] > periods[0]["score_psi"]


def test_grades_bins_and_the_like_for_like_auc(api, book):
    found = ok(api.get(f"{PATH}/monitoring", params={"since": "2024-10-01"}))
    book = book[book["day"] >= "2024-10-01"]
    for grade in found["grades"][:3]:
        known = book[(book["grade"] == grade["name"]) & (book["decision"] == "approve")]
        n_bad, mean = known["bad"].sum(), known["probability_bad"].mean()
        assert grade["decisions"] == (book["grade"] == grade["name"]).sum()
        assert grade["p_value"] == pytest.approx(
            stats.beta.cdf(mean, n_bad + 0.5, len(known) - n_bad + 0.5)
        )

    amount = found["features"][0]
    expected, actual = np.array([[b["expected"], b["actual"]] for b in amount["bins"]]).T
    assert amount["name"] == "amount"
    both_ways = stats.entropy(actual, expected) + stats.entropy(expected, actual)
    assert amount["psi"] == pytest.approx(both_ways, rel=0.05)
    start = float(amount["bins"][-1]["label"].removeprefix("from "))
    assert actual[-1] == pytest.approx((book["amount"] >= start).mean())

    alike, held_out = found["like_for_like"], api.part("demo", "metrics")["validation"]
    assert alike["auc_of_all"] == pytest.approx(held_out["auc"])
    assert alike["live_auc"] == found["performance"]["auc"]
    assert 0.5 < alike["auc"] < alike["auc_of_all"]
    assert 0.4 < alike["rows"] / held_out["rows"] < 0.9


def test_an_evaluation_of_a_deployment_back_tests_its_grades(api, book):
    dataset = api.upload(as_csv(year().assign(age=book["age"])))["id"]

    def grades_of(model):
        body = {"model": model, "dataset": dataset}
        return ok(api.post("/v1/evaluations?wait=120", json=body), 201)["grades"]

    assert [(g["name"], g["outcomes"], g["bad"]) for g in grades_of("year")] == [
        (name, len(part), part["bad"].sum()) for name, part in book.groupby("grade")
    ]
    assert grades_of("demo") is None


def test_groups_take_chosen_bands_and_a_chosen_reference(api, book):
    query = {"by": "age", "bands": "25,62", "reference": "70"}
    groups = ok(api.get(f"{PATH}/monitoring", params=query))["groups"]
    rates = (book["decision"] == "approve").groupby(np.digitize(book["age"], [25, 62])).mean()
    assert [g["value"] for g in groups] == ["under 25", "from 25 to under 62", "from 62"]
    assert [g["adverse_impact_ratio"] for g in groups] == pytest.approx(list(rates / rates[2]))
    assert [g["is_reference"] for g in groups] == [False, False, True]
    answer = api.get(f"{PATH}/monitoring", params={"by": "gender", "reference": "femal"})
    refused(answer, 422, "unknown_group", "'female'")
    refused(api.get(f"{PATH}/monitoring", params={"bands": 3}), 422, "invalid_request", "`by`")


def test_the_picture_draws_periods_grades_and_groups(api, book):
    svg = api.get(f"{PATH}/monitoring.svg", params={"by": "gender", "period": "quarter"}).text
    assert all(words in svg for words in ("female", "Bad rate by grade", "Decisions", "amount"))
    assert "female" not in api.get(f"{PATH}/monitoring.svg").text


def test_an_override_stands_beside_the_models_decision_and_is_monitored(api):
    ok(api.deploy("reviewed", "demo", policy=FULL_POLICY), 201)
    ids = [
        ok(api.decide("reviewed", EXAMPLE_ROW | {"age": 150}, f"r{n}"), 201)["id"] for n in range(4)
    ]

    def override(at, decision, **more):
        body = {"decision": decision, "note": "Passport seen", **more}
        return api.post(f"/v1/decisions/{ids[at]}/override", json=body)

    first = ok(override(0, "decline", by="desk 4"))
    assert ok(override(0, "decline", by="desk 4")) == first
    corrected = ok(override(0, "approve"))
    assert (corrected["decision"], corrected["override"]["decision"]) == ("refer", "approve")
    assert corrected["earlier_overrides"] == [first["override"]]
    assert (first["override"]["by"], first["override"]["note"]) == ("desk 4", "Passport seen")
    ok(override(1, "approve"))
    ok(override(2, "decline"))
    for bad in (
        override(3, "refer"),
        override(3, "approve", note=" "),
        override(3, "approve", note="a\0"),
    ):
        refused(bad, 422, "invalid_request")
    outcomes = [{"reference": "r0", "label": "bad"}, {"reference": "r1", "label": "good"}]
    ok(api.post("/v1/deployments/reviewed/outcomes", json={"outcomes": outcomes}))
    found = ok(api.get("/v1/deployments/reviewed/monitoring"))["overrides"]
    assert (found["rate"], found["referrals"], found["open_referrals"]) == (0.75, 4, 1)
    assert [(k["override"], k["decisions"], k["bad_rate"]) for k in found["kinds"]] == [
        ("approve", 2, 0.5),
        ("decline", 1, None),
    ]
    assert exported(api, "reviewed", decision="refer", overridden=False)["id"].tolist() == ids[3:]

    ok(api.post("/v1/decisions/erase", json={"deployment": "reviewed", "reference": "r0"}))
    assert "Passport" not in api.get(f"/v1/decisions/{ids[0]}").text
    refused(override(0, "decline"), 409, "applicant_erased")


@pytest.mark.parametrize("on_dataset", [False, True])
def test_an_impact_run_gives_what_a_batch_of_the_proposal_gives(api, book, on_dataset):
    model = ok(api.get(PATH))["challenger"]
    rule = {"field": "gender", "in": ["other"], "action": "refer", "code": "X", "text": "X"}
    change = {"approve_below": 0.1, "rules": [rule]}
    api.deploy("proposal", model, policy=FULL_POLICY | change)
    frame = year().assign(age=book["age"])
    proposed = record(api, "proposal", frame)[1]
    dataset = api.upload(as_csv(frame))["id"] if on_dataset else None
    before = ok(api.get(PATH))
    body = {
        "model": model,
        "policy": change,
        "dataset": dataset,
        "by": "gender",
        "reference": "male",
    }
    found = ok(api.post(f"{PATH}/impact", json=body))
    assert ok(api.get(PATH)) == before

    table = pd.crosstab(book["decision"], proposed["decision"])
    assert len(found["swaps"]) == 9
    assert all(s["rows"] == table.loc[s["current"], s["proposed"]] for s in found["swaps"])
    approved = proposed["decision"] == "approve"
    side, known = found["proposed"], approved & (on_dataset | (book["decision"] == "approve"))
    assert side["decision_rates"]["approve"] == approved.mean()
    assert side["expected_bad_rate"] == pytest.approx(proposed["probability_bad"][approved].mean())
    assert side["observed_bad_rate"] == pytest.approx(book["bad"][known].mean())
    rates = approved.groupby(book["gender"]).mean()
    ratios = {group["value"]: group["adverse_impact_ratio"] for group in side["groups"]}
    assert ratios == pytest.approx(dict(rates / rates["male"]))


def test_an_impact_run_says_what_it_could_not_use(api, book):
    found = ok(api.post(f"{PATH}/impact", json={"dataset": "demo"}))
    assert found["rows"] == 3000 > 2 * found["current"]["outcomes"] * 2
    assert [w["code"] for w in found["warnings"]] == ["training_rows_left_out"]
    assert ok(api.post(f"{PATH}/impact"))["rows"] == len(book)
    greedy = api.train(
        api.upload(as_csv(loans().assign(extra=np.arange(400) % 7)))["id"], algorithm="tree"
    )
    refused(
        api.post(f"{PATH}/impact", json={"model": greedy["id"]}), 422, "missing_feature", "'extra'"
    )
    refused(
        api.post(f"{PATH}/impact", json={"policy": {"approve_below": 0.9}}), 422, "invalid_request"
    )
    ok(api.deploy("unused", "demo", policy=FULL_POLICY), 201)
    refused(api.post("/v1/deployments/unused/impact", json={}), 409, "no_applicants", "`dataset`")


def test_a_model_of_reversed_labels_does_not_turn_observed_bad_rates_round(api, book):
    frame = loans(1500).replace({"outcome": {"bad": "good", "good": "bad"}})
    model = api.train(api.upload(as_csv(frame))["id"], algorithm="logistic")["id"]
    found = ok(api.post(f"{PATH}/impact", json={"model": model, "policy": {"bad_class": "good"}}))
    assert found["proposed"]["observed_bad_rate"] < 0.2
    assert "other_bad_class" in [warning["code"] for warning in found["warnings"]]


def test_a_promotion_that_would_move_approvals_far_needs_force(api):
    ok(api.deploy("swinging", "demo", policy=FULL_POLICY), 201)
    record(api, "swinging", year(10))
    path = "/v1/deployments/swinging"
    gloomy = api.train("demo", algorithm="logistic", population_rate=0.55)["id"]
    for answer in api.deploy("swinging", gloomy), api.patch(path, json={"model": gloomy}):
        refused(answer, 409, "approvals_shift", "last 120 applicants", "force")
    forced = ok(api.patch(path, json={"model": gloomy, "force": True, "note": "Downturn"}))
    assert forced["approvals"]["before"] - forced["approvals"]["after"] > 0.15
    back = ok(api.post(f"{path}/rollback", params={"note": "Too strict"}))
    assert (forced["note"], back["note"], back["approvals"]) == ("Downturn", "Too strict", None)
    alike = ok(api.deploy("swinging", api.train("demo", algorithm="logistic")["id"]))
    assert (alike["forced"], alike["note"], alike["approvals"]["applicants"]) == (False, None, 120)
    chosen = {"model": gloomy, "policy": {"approve_below": 0.55, "decline_above": 0.8}}
    assert ok(api.patch(path, json=chosen))["approvals"] is None


def test_the_validation_report_has_every_part_and_keeps_users_text_as_text(api, book):
    answer = api.get(f"{PATH}/report")
    assert "default-src 'none'" in answer.headers["content-security-policy"]
    page, against = answer.text, ok(api.get(PATH))["challenger"]
    for heading in (
        "its data",
        "Against a scorecard",
        "Policy",
        "Grades",
        "Stability",
        "Fairness",
        "Overrides",
        "History",
    ):
        assert heading in page
    body = {"model": "demo", "against": against, "dataset": "demo"}
    test = ok(api.post("/v1/evaluations?wait=120", json=body), 201)["comparison"]
    assert f"<b>{test['difference']:+.3f}</b>" in page
    assert all(words in page for words in ("By <b>gender</b>", "2024-12-01", "age below 18"))
    assert "First &lt;b&gt;" in page
    assert "none yet" in api.get(f"{PATH}/report", params={"until": "2020-01-01"}).text


def test_the_demo_has_enough_for_every_chart(api):
    query = {"period": "month", "by": "gender"}
    found = ok(api.get("/v1/deployments/demo-loans/monitoring", params=query))
    assert all(p["performance"] and p["score_psi"] for p in found["periods"][:12])
    assert found["overrides"]["kinds"][0]["outcomes"] > 100
    assert all(grade["outcomes"] for grade in found["grades"][:4])
