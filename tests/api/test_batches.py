import csv
import io

import pandas as pd
import pytest

from tests.support.data import as_csv, loans
from tests.support.server import ok, refused

pytestmark = pytest.mark.database


def test_a_large_file_keeps_its_order_row_numbers_and_identifiers(api):
    frame = loans(70_000, seed=5)
    batch, text = api.batch("demo", as_csv(frame), keep="age")
    result = pd.read_csv(io.StringIO(text))
    assert (batch["rows"], batch["scored"], batch["failed"]) == (70_000, 70_000, 0)
    assert list(result)[:5] == [
        "row",
        "application_id",
        "age",
        "probability_bad",
        "probability_good",
    ]
    assert result["row"].tolist() == list(range(1, 70_001))
    assert result["application_id"].equals(frame["application_id"])
    assert result.iloc[-500:, 3:5].to_numpy().tolist() == api.score("demo", as_csv(frame[-500:]))


def test_a_bad_row_gets_its_error_and_the_others_their_scores(api):
    frame = loans(5).astype(object)
    frame.loc[1, "age"], frame.loc[2, "purpose"] = "48m", "yacht"
    lines = as_csv(frame).splitlines()
    lines[4] = lines[4].replace(b",", b",1,5", 1)
    lines.insert(5, b'"Bob" Smith' + lines[1])
    batch, text = api.batch("demo", b"\n".join(lines))
    result = list(csv.DictReader(io.StringIO(text)))
    assert (batch["scored"], batch["failed"], batch["warned"]) == (3, 3, 1)
    assert [bool(row["probability_bad"]) for row in result] == [1, 0, 1, 0, 0, 1]
    assert [bool(row["label"]) != bool(row["error"]) for row in result] == [True] * 6
    assert "'age'" in result[1]["error"]
    assert "Line 5 has 13 fields" in result[3]["error"]
    assert result[2]["warnings"] == "unseen_level: purpose"


def test_proof_at_the_end_of_a_file_holds_for_its_first_rows(api):
    frame = loans(60_000).assign(years_employed=1.125, debt_ratio=0)
    frame.loc[50_000:, "years_employed"] = 2.5
    result = pd.read_csv(io.StringIO(api.batch("demo", as_csv(frame, sep=";", decimal=","))[1]))
    assert result["probability_bad"][0] == pytest.approx(api.score("demo", as_csv(frame[:1]))[0][0])


def test_no_users_text_can_run_as_a_formula(api):
    texts = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "-12", "a;=1"]
    frame = loans(6).assign(application_id=texts, **{"=name": "x"})
    header, *rows = csv.reader(
        io.StringIO(text := api.batch("demo", as_csv(frame), keep="=name")[1])
    )
    assert [row[1] for row in rows] == ["'=1+1", "'+cmd|x", "'-2+3", "'@SUM(A1)", "-12", "a;=1"]
    assert "'=name" in header
    assert '"a;=1"' in text


def test_a_file_that_cannot_be_scored_is_refused_at_once(api):
    def post(frame, **fields):
        return api.post("/v1/batches", files={"file": ("f.csv", as_csv(frame))}, data=fields)

    refused(post(loans(3).drop(columns="age"), model="demo"), 422, "missing_feature", "'age'")
    refused(post(loans(3)[:0], model="demo"), 422, "empty_file")
    refused(post(loans(3), model="nobody"), 404, "model_not_found")
    refused(post(loans(3)), 422, "invalid_request", "`model`")


def test_batches_are_listed_and_deleted(api):
    batch, _ = api.batch("demo", as_csv(loans(3)))
    assert ok(api.get("/v1/batches?model=demo&limit=1"))["data"] == [batch]
    assert api.delete(f"/v1/batches/{batch['id']}").status_code == 204
    refused(api.get(f"/v1/batches/{batch['id']}/result"), 404, "batch_not_found")
