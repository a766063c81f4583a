import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from service.workflows.demo_data import EXAMPLE_ROW as ROW
from service.workflows.demo_data import POLICY
from tests.support.data import as_csv, as_json_rows, loans
from tests.support.server import ok, refused

pytestmark = pytest.mark.database
SAFE = ROW | {"checking": "healthy", "late_payments": 0, "amount": 3000, "housing": "own"}


@pytest.fixture(scope="module")
def book(api):
    """400 decided applications, by a deployment with a challenger."""
    challenger = api.train("demo", algorithm="logistic")["id"]
    ok(api.deploy("book", "demo", policy=POLICY, challenger=challenger), 201)
    frame = loans(400, seed=11).assign(region=["north", "North ", "south", None] * 100)
    answers = [
        ok(api.decide("book", row, row["application_id"]), 201) for row in as_json_rows(frame)
    ]
    return frame, pd.DataFrame(answers), challenger


def test_a_decision_follows_the_policy_and_gives_the_largest_contributions(api, book):
    frame, answers, _ = book
    assert answers["probability"].tolist() == [bad for bad, _ in api.score("demo", as_csv(frame))]
    explained = ok(api.offer("demo", as_csv(frame), "explain"))
    assert (explained["label"], explained["scale"]) == ("bad", "share")
    for answer, explanation in zip(answers.itertuples(), explained["explanations"], strict=True):
        verdict = (
            "approve"
            if answer.probability < 0.2
            else "decline"
            if answer.probability > 0.4
            else "refer"
        )
        assert answer.decision == ("refer" if answer.warnings else verdict)
        contributions = explanation["contributions"]
        scored = [reason for reason in answer.reasons if reason["case"] != "warning"]
        given = [reason["contribution"] for reason in scored]
        assert given == sorted((contributions[r["feature"]] for r in scored), reverse=True)
        assert (
            bool(answer.reasons) == (answer.decision != "approve")
            or max(contributions.values()) <= 0
        )
        if scored and not answer.warnings:
            assert given[0] == max(contributions.values())
            assert given[-1] >= sum(max(value, 0) for value in contributions.values()) / 20
        for reason in scored:
            wording = POLICY["reasons"].get(reason["feature"], {"code": reason["feature"]})
            assert reason["code"] == wording.get(reason["case"], wording)["code"]
    assert set(answers["decision"]) == {"approve", "refer", "decline"}


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"purpose": "yacht"}, "unseen_level"),
        ({"age": None}, "unexpected_missing"),
        ({"age": 999}, "out_of_range"),
        ({"income": 4_200_000}, "out_of_range"),
    ],
)
def test_an_applicant_unlike_any_in_training_is_referred_with_the_cause(api, change, code):
    assert ok(api.decide("demo-loans", SAFE), 201)["decision"] == "approve"
    answer = ok(api.decide("demo-loans", SAFE | change), 201)
    assert answer["decision"] == "refer"
    assert [(w["code"], w["column"]) for w in answer["warnings"]] == [(code, *change)]
    assert [(r["code"], r["feature"], r["case"]) for r in answer["reasons"][:1]] == [
        (code, *change, "warning")
    ]


def test_the_record_has_the_input_the_output_and_the_challengers_score(api, book):
    frame, answers, challenger = book
    answer, row = answers.iloc[7].to_dict(), as_json_rows(frame)[7]
    record = ok(api.get(f"/v1/decisions/{answer['id']}"))
    assert record.items() >= (answer | {"applicant": row}).items()
    assert record["challenger"] == {
        "model": challenger,
        "probability": api.score(challenger, [row])[0][0],
    }

    def listed(**query):
        return [
            found["id"]
            for found in ok(api.get("/v1/decisions", params={"deployment": "book", **query}))[
                "data"
            ]
        ]

    assert listed(reference=answer["reference"]) == [answer["id"]]
    assert (
        listed(since=answer["created_at"], until=answers["created_at"][9])
        == answers["id"][[8, 7]].tolist()
    )
    exported = list(
        csv.DictReader(io.StringIO(api.get("/v1/decisions/export?deployment=book").text))
    )
    assert [line["id"] for line in exported] == answers["id"].tolist()
    assert (json.loads(exported[7]["applicant"]), float(exported[7]["probability"])) == (
        row,
        answer["probability"],
    )
    refused(api.get("/v1/decisions?deployment=boook"), 404, "deployment_not_found")


def test_a_challenger_that_cannot_score_changes_nothing(api):
    greedy = api.train(
        api.upload(as_csv(loans().assign(extra=np.arange(400) % 7)))["id"], algorithm="tree"
    )
    ok(api.deploy("shadowed", "demo", policy=POLICY, challenger=greedy["id"]), 201)
    answer = ok(api.decide("shadowed", ROW, "=1+1"), 201)
    assert answer["probability"] == api.score("demo", [ROW])[0][0]
    assert ok(api.get(f"/v1/decisions/{answer['id']}"))["challenger"]["probability"] is None
    assert '"\'=1+1"' in api.get("/v1/decisions/export?deployment=shadowed").text


def test_a_long_number_is_recorded_exactly(api):
    applicant = ROW | {"account": 2**64 + 1, "amount": 10**20}
    answer = ok(api.decide("demo-loans", applicant, headers={"idempotency-key": "long"}), 201)
    assert answer["decision"] == "refer"
    assert ok(api.get(f"/v1/decisions/{answer['id']}"))["applicant"] == applicant


def test_an_outcome_sent_again_stays_with_its_decision(api):
    made = []
    for _ in range(2):
        made.append(ok(api.decide("demo-loans", ROW, "reused"), 201)["id"])
        api.post("/v1/deployments/demo-loans/outcomes", content="reference,label\nreused,bad\n")
    assert [ok(api.get(f"/v1/decisions/{one}"))["outcome"] for one in made] == ["bad", None]


def test_a_batch_under_a_policy_decides_alike(api, book):
    frame, answers, _ = book
    batch, text = api.batch("book", as_csv(frame))
    result = pd.read_csv(io.StringIO(text), keep_default_na=False)
    assert batch["revision"] == 1
    assert result[["score", "decision"]].equals(answers[["score", "decision"]])
    assert result["reasons"].tolist() == [
        "; ".join(r["code"] for r in own) for own in answers["reasons"]
    ]
    assert result["reason_texts"].tolist() == [
        "; ".join(r["text"] for r in own) for own in answers["reasons"]
    ]


def test_monitoring_agrees_with_the_record(api, book):
    frame, answers, challenger = book
    path = "/v1/deployments/book"
    known = frame[["application_id", "outcome"]].set_axis(["Reference", "Label"], axis=1)
    before = ok(api.get(f"{path}/monitoring"))
    assert (before["performance"], before["warnings"][0]["code"]) == (None, "too_few_rows")
    assert max(before["score_psi"], before["features"][0]["psi"]) < 0.1
    assert before["decision_rates"] == pytest.approx(
        answers["decision"].value_counts(normalize=True).to_dict()
    )

    wrong = {
        "outcomes": [
            {"reference": known["Reference"][0], "label": "bad"},
            {"reference": 5, "label": "late"},
        ]
    }
    refused(api.post(f"{path}/outcomes", json=wrong), 422, "unknown_class", "Row 2")
    assert ok(api.get(f"{path}/monitoring"))["outcomes"] == 0
    receipt = ok(
        api.post(f"{path}/outcomes", content=as_csv(known, sep=";") + b"other;BAD\npending;\n")
    )
    assert receipt == {
        "matched": 400,
        "unmatched": 1,
        "unmatched_references": ["other"],
        "without_label": 1,
    }

    after, is_bad = ok(api.get(f"{path}/monitoring?by=region")), frame["outcome"] == "bad"
    assert after["performance"]["auc"] == pytest.approx(
        roc_auc_score(is_bad, answers["probability"])
    )
    shadow = np.array(api.score(challenger, as_csv(frame)))[:, 0]
    assert after["challenger"]["performance"]["auc"] == pytest.approx(roc_auc_score(is_bad, shadow))
    region = frame["region"].str.strip().str.lower().fillna("")
    approved = (answers["decision"] == "approve").groupby(region).mean()
    for group in after["groups"]:
        name = group["value"] or ""
        assert group["adverse_impact_ratio"] == pytest.approx(
            approved[name] / approved.drop("").max()
        )
        assert group["bad_rate"] == pytest.approx(is_bad[region == name].mean())
    assert len(ok(api.get(f"{path}/monitoring?by=age"))["groups"]) == 5
    refused(api.get(f"{path}/monitoring?by=regoin"), 422, "unknown_column")
    assert b"Challenger: AUC" in api.get(f"{path}/monitoring.svg").content

    window = ok(api.get(f"{path}/monitoring", params={"until": answers["created_at"][99]}))
    assert (window["rows"], window["score_psi"], window["decision_rates"]) == (99, None, None)


@pytest.mark.parametrize("algorithm", ["random_forest", "adaboost", "tree"])
def test_drift_is_near_zero_on_fresh_rows_and_large_for_a_shifted_feature(api, algorithm):
    model = api.train("demo", algorithm=algorithm)["id"]
    fresh = loans(2000, seed=12).drop(columns="outcome")
    same = api.part(model, "drift", dataset=api.upload(as_csv(fresh))["id"])
    assert max(same["score_psi"], same["features"][0]["psi"]) < 0.05
    changed = fresh.assign(debt_ratio=fresh["debt_ratio"] + 0.2, purpose="yacht")
    shifted = api.part(model, "drift", dataset=api.upload(as_csv(changed))["id"])
    assert {f["name"] for f in shifted["features"] if f["psi"] > 0.25} == {"debt_ratio", "purpose"}


CREATING = {
    "decision": (
        "/v1/deployments/demo-loans/decisions",
        lambda n: {"json": {"applicant": ROW | {"age": 30 + n}}},
    ),
    "dataset": ("/v1/datasets?name=once", lambda n: {"files": {"file": ("f", f"x,y\n{n},a\n")}}),
    "model": (
        "/v1/models",
        lambda n: {
            "json": {"dataset": "demo", "target": "outcome", "algorithm": "tree", "seed": n}
        },
    ),
    "evaluation": (
        "/v1/evaluations",
        lambda n: {"json": {"model": ["demo", "demo-loans"][n], "dataset": "demo"}},
    ),
    "batch": ("/v1/batches?model=demo", lambda n: {"content": as_csv(loans(2 + n))}),
    "search": (
        "/v1/searches",
        lambda n: {"json": {"dataset": "demo", "target": "outcome", "time_budget": 1, "seed": n}},
    ),
}


@pytest.mark.parametrize("kind", CREATING)
def test_a_repeated_request_makes_one_thing_even_in_a_race(api, kind):
    (path, body), headers = CREATING[kind], {"idempotency-key": kind}
    with ThreadPoolExecutor(6) as threads:
        answers = list(threads.map(lambda _: api.post(path, headers=headers, **body(0)), range(6)))
    assert all(answer.status_code in (201, 202) for answer in answers), [a.text for a in answers]
    assert len({answer.json()["id"] for answer in answers}) == 1
    refused(api.post(path, headers=headers, **body(1)), 422, "idempotency_key_reused")


def test_a_repeated_rollback_goes_back_once(api):
    for threshold in (0.1, 0.2, 0.3):
        api.deploy("repeated", "demo", policy=POLICY | {"approve_below": threshold})
    first, again = (
        ok(api.post("/v1/deployments/repeated/rollback", headers={"idempotency-key": "r"}))
        for _ in range(2)
    )
    assert first == again == ok(api.get("/v1/deployments/repeated"))


def test_a_key_is_free_again_once_what_it_made_is_deleted(api):
    def upload():
        return ok(
            api.post("/v1/datasets", content="x,y\n1,a\n", headers={"idempotency-key": "d"}), 201
        )["id"]

    api.delete(f"/v1/datasets/{(first := upload())}")
    assert first != upload() == upload()
    for _ in range(2):
        for threshold in (0.1, 0.2, 0.3):
            api.deploy("remade", "demo", policy=POLICY | {"approve_below": threshold})
        back = ok(api.post("/v1/deployments/remade/rollback", headers={"idempotency-key": "again"}))
        assert (back["restores"], back) == (2, ok(api.get("/v1/deployments/remade")))
        assert api.delete("/v1/deployments/remade").status_code == 204


@pytest.mark.database
def test_decisions_made_together_are_those_made_alone(api):
    rules = [{"field": "bureau", "below": 500, "action": "decline", "code": "K", "text": "Low"}]
    policy = {"approve_below": 0.1, "decline_above": 0.3, "rules": rules}
    shadow = api.train("demo", algorithm="logistic")["id"]
    ok(api.deploy("rushed", "demo", policy=policy, challenger=shadow), 201)
    rows = as_json_rows(loans(60).drop(columns="outcome"))
    for number, row in enumerate(rows):
        row["bureau"] = ("1.250", "499,5", 700, None)[number % 4]
    rows[7]["age"] = "old"

    def answer(number, round_):
        # The last twenty repeat the first twenty, at the same time.
        key = {"idempotency-key": f"{round_} {number % 60}"}
        return api.decide("rushed", rows[number % 60], f"{round_} {number % 60}", headers=key)

    alone = [answer(number, "alone") for number in range(60)]
    with ThreadPoolExecutor(32) as clients:
        together = list(clients.map(lambda n: answer(n, "together"), [*range(60), *range(20)]))
    assert [r.status_code for r in together[:60]] == [201] * 7 + [422] + [201] * 52
    assert [r.json() for r in together[60:]] == [r.json() for r in together[:20]]
    stored = ok(api.get("/v1/decisions?deployment=rushed&limit=1000"))["data"]
    assert len(stored) == 2 * 59
    by_id, own = {d["id"]: d for d in stored}, ("id", "reference", "created_at")
    for pair in zip(alone, together, strict=False):
        if pair[0].is_success:
            first, second = (by_id[r.json()["id"]] | dict.fromkeys(own) for r in pair)
            assert first == second
            assert pair[1].json().items() <= by_id[pair[1].json()["id"]].items()
