"""Datasets made from decisions and from other datasets, and the erasures that must name them."""

import pandas as pd
import pytest

from service.workflows.demo_data import EXAMPLE_ROW
from tests.support.book import FULL_POLICY, add_outcomes, record, year
from tests.support.data import as_csv, as_json_rows
from tests.support.server import ok, refused

pytestmark = pytest.mark.database


def combine(api, *contents):
    ids = [api.upload(content, **options)["id"] for content, options in contents]
    return api.post("/v1/datasets/combine", json={"datasets": ids})


def test_retraining_is_three_calls(api):
    ok(api.deploy("retrained", "demo", policy=FULL_POLICY), 201)
    frame = year(30)
    record(api, "retrained", frame)
    add_outcomes(api, "retrained", frame[::2])
    window = {"name": "second half", "since": "2024-07-01"}
    made = ok(api.post("/v1/deployments/retrained/dataset", json=window), 201)
    expected = frame.assign(outcome=frame["outcome"].where(frame.index % 2 == 0))[180:]
    assert api.rows("second half", 1000) == as_json_rows(expected)
    assert [w["code"] for w in made["warnings"]] == ["rows_without_target", "other_fields"]

    both = ok(api.post("/v1/datasets/combine", json={"datasets": ["demo", "second half"]}), 201)
    assert [w["column"] for w in both["warnings"]] == ["applied_at", "gender"]
    model = api.train(both["id"], ignore=["gender"], algorithm="scorecard")
    assert model["rows"]["training"] + model["rows"]["validation"] == 3090
    tried = ok(
        api.post(
            "/v1/deployments/retrained/impact",
            json={"model": model["id"], "policy": {"approve_below": 1, "decline_above": 1}},
        )
    )
    assert "training_rows_left_out" in [warning["code"] for warning in tried["warnings"]]
    assert 90 < sum(swap["outcomes"] for swap in tried["swaps"]) < 140
    served = ok(api.get("/v1/models/demo"))
    assert [f["name"] for f in model["features"]] == [f["name"] for f in served["features"]]


def test_applicants_become_one_table_however_each_was_sent(api):
    ok(api.deploy("untidy", "demo", policy=FULL_POLICY), 201)
    shouted = {name.upper(): value for name, value in EXAMPLE_ROW.items()}
    for applicant in (
        EXAMPLE_ROW
        | {"income": "42,000", "branch": 7, "ratio": 1.125, "outcome": "sent", "tags": [1]},
        shouted | {"Branch": "north", "card": 12345678901234567890123},
        EXAMPLE_ROW | {"branch": 8},
    ):
        ok(api.decide("untidy", applicant), 201)
    made = ok(api.post("/v1/deployments/untidy/dataset", json={"dated": True}), 201)
    rows = pd.DataFrame(api.rows(made["id"]))
    assert list(rows) == [*EXAMPLE_ROW, "branch", "ratio", "tags", "card", "applied_at", "outcome"]
    assert (rows["income"].tolist(), rows["branch"].tolist()) == ([42000] * 3, ["7", "north", "8"])
    assert (rows["ratio"][0], rows["card"][1]) == (1.125, "12345678901234567890123")
    assert rows["outcome"].isna().all()
    assert "nested_field" in [warning["code"] for warning in made["warnings"]]
    empty = api.post("/v1/deployments/untidy/dataset", json={"until": "2001-01-01"})
    refused(empty, 409, "no_applicants")


def test_an_erasure_names_every_dataset_made_from_the_applicant_and_no_other(api):
    ok(api.deploy("lineage", "demo", policy=FULL_POLICY), 201)
    frame = year(2)
    batch, _ = record(api, "lineage", frame)

    def make(**window):
        return ok(api.post("/v1/deployments/lineage/dataset", json=window), 201)

    def erase(reference):
        return ok(
            api.post("/v1/decisions/erase", json={"reference": reference, "deployment": "lineage"})
        )

    early, late = make(until="2024-07-01")["id"], make(since="2024-07-01")["id"]
    both = ok(api.post("/v1/datasets/combine", json={"datasets": ["demo", early]}), 201)["id"]
    ok(api.decide("lineage", EXAMPLE_ROW, "afterwards"), 201)
    assert erase("afterwards") == {"erased": 1, "datasets": [], "batches": []}
    first = frame["application_id"][0]
    assert erase(first) == {"erased": 1, "datasets": [early, both], "batches": [batch["id"]]}
    assert make()["rows"] == len(frame) - 1
    api.delete(f"/v1/datasets/{early}")
    api.delete(f"/v1/batches/{batch['id']}")
    assert erase(first) == {"erased": 0, "datasets": [both], "batches": []}
    api.delete(f"/v1/datasets/{both}/rows")
    assert erase(first)["datasets"] == []
    assert late in erase(frame["application_id"].iloc[-1])["datasets"]


def test_each_dataset_is_read_by_its_own_conventions(api):
    german = "Amount;day;rate;home;branch\n1.250;03.02.2024;1,125%;own;01\n2,5;25.02.2024;7%;?;02\n"
    english = "day,amount,rate,home,branch,new\n"
    english += "03/02/2024,1.250,3.5,OWN,1,x\n02/25/2024,-999,8,rent,3,y\n"
    made = ok(combine(api, (german, {}), (english, {"missing": "-999"})), 201)
    assert [list(row.values()) for row in api.rows(made["id"])] == [
        [1250, "2024-02-03", 1.125, "OWN", "01", None],
        [2.5, "2024-02-25", 7, None, "02", None],
        [1.25, "2024-03-02", 3.5, "OWN", "1", "x"],
        [None, "2024-02-25", 8, "rent", "3", "y"],
    ]
    assert (made["read_as"]["decimal"], made["read_as"]["missing"]) == (",", ["-999"])
    assert [w["column"] for w in made["warnings"] if w["code"] == "column_lacking"] == ["new"]


@pytest.mark.parametrize(
    ("first", "second", "options", "words"),
    [
        ("0", "good", {}, "numeric in"),
        ("$5", "€5", {}, "in €"),
        ("12%", "0.12", {}, "percent cell"),
        ("9", "8", {"missing": "9"}, "means missing"),
    ],
)
def test_a_column_that_means_two_things_is_refused(api, first, second, options, words):
    answer = combine(
        api,
        (f"x,y\n{first},a\n{first},b\n", {"header": True}),
        (f"x,y\n{second},a\n{second},b\n", {"header": True, **options}),
    )
    refused(answer, 422, "type_conflict", "'x'", words)


def test_one_large_share_does_not_pass_its_column_for_percentages(api):
    answer = combine(api, ("x,y\n5%,a\n12%,b\n9%,a\n", {}), ("x,y\n0.05,a\n0.2,b\n1.5,a\n", {}))
    refused(answer, 422, "type_conflict", "percent cell")


def test_a_recorded_field_keeps_the_meaning_that_its_file_gave_it(api):
    rule = {"field": "arrears", "above": 1000, "action": "decline", "code": "K", "text": "Arrears"}
    ok(api.deploy("meaning", "demo", policy=FULL_POLICY | {"rules": [rule]}), 201)
    frame = year(10).drop(columns="outcome")
    frame = frame.assign(
        arrears=["1.500", "-999", "1,125", "7"] * 30, born="03/02/1990", code="007"
    )
    options = {"record": True, "decimal": ",", "missing": "-999", "date_format": "day_first"}
    api.batch("meaning", as_csv(frame, sep=";", decimal=","), **options)
    path = "/v1/deployments/meaning"
    rows = api.rows(ok(api.post(f"{path}/dataset"), 201)["id"], 4)
    assert [row["arrears"] for row in rows] == [1500, None, 1.125, 7]
    assert (rows[0]["born"], rows[0]["code"]) == ("1990-02-03", "007")
    live = ok(api.get(f"{path}/monitoring", params={"by": "arrears", "bands": 1000}))
    assert [group["rows"] for group in live["groups"]] == [60, 30, 30]
    assert ok(api.post(f"{path}/impact"))["current"]["decision_rates"] == live["decision_rates"]


def test_what_cannot_be_combined_is_refused(api):
    path = "/v1/datasets/combine"
    refused(api.post(path, json={"datasets": ["demo", "demo"]}), 422, "invalid_request", "twice")
    refused(api.post(path, json={"datasets": ["demo", "none"]}), 404, "dataset_not_found")
    refused(combine(api, ("a,b\n1,2\n", {}), ("c,d\n1,2\n", {})), 422, "no_common_columns")


def test_row_numbers_stay_identifiers(api):
    content = as_csv(pd.DataFrame({"n": range(1, 31), "y": ["a", "b"] * 15}))
    made = ok(combine(api, (content, {}), (content, {})), 201)
    assert [column["identifier"] for column in made["columns"]] == [True, False]
