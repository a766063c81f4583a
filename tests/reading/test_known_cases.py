"""The small files in tests/inputs, each of a kind that breaks other tools."""

import json

import pytest

from tests.support.data import INPUTS
from tests.support.server import ok

CASES = json.loads((INPUTS / "expected.json").read_text(encoding="utf-8"))
UPLOADS = [name for name, case in CASES.items() if name[0] != "_" and "score_against" not in case]


@pytest.mark.parametrize("name", UPLOADS)
def test_a_file_is_read_or_refused_as_expected(api, name):
    case, content = CASES[name], (INPUTS / name).read_bytes()
    response = api.post("/v1/datasets", content=content, params=case.get("options"))
    if case["result"] == "refuse":
        detail = ok(response, 422)["detail"].lower()
        assert all(word in detail for word in case["message_must_contain"])
        return
    dataset, check = ok(response, 201), case["check"]
    assert dataset["rows"] == case["rows"]
    assert [column["name"] for column in dataset["columns"]] == case["columns"]
    assert {column["name"]: column["type"] for column in dataset["columns"]} == case["types"]
    assert {column["name"]: column["missing"] for column in dataset["columns"]} == case["missing"]
    assert api.rows(dataset["id"])[check["row"] - 1][check["column"]] == check["value"]
    assert dataset["warnings"] or not case.get("must_warn")
    identifiers = {column["name"]: column["identifier"] for column in dataset["columns"]}
    assert case.get("identifier", {}).items() <= identifiers.items()


def test_a_row_to_score_is_read_by_the_trained_types(api):
    dataset = api.upload((INPUTS / "typed_train.csv").read_bytes())["id"]
    model = api.train(dataset, "bought", validation={"method": "none"})["id"]
    answer = ok(api.offer(model, (INPUTS / "score_one_row.csv").read_bytes()))
    row = {"branch": "07", "children": 1, "insured": "TRUE"}
    assert answer["warnings"] == []
    assert answer["probabilities"] == api.score(model, [row])
    assert answer["probabilities"] != api.score(model, [row | {"branch": "01"}])


def test_a_file_to_score_is_read_in_the_code_page_of_training(api):
    training, options = (INPUTS / "encoding_train_a.csv").read_bytes(), {"encoding": "cp1251"}
    dataset = ok(api.post("/v1/datasets", content=training, params=options), 201)["id"]
    model = api.train(dataset, "status", validation={"method": "none"})["id"]
    content = (INPUTS / "encoding_forgotten_a.csv").read_bytes()
    answer = ok(api.offer(model, content))
    assert answer["warnings"] == []
    assert answer["probabilities"] == api.score(model, content.decode("cp1251").encode())


def test_the_csv_of_a_sheet_of_percent_cells_is_refused_with_the_reason(api):
    workbook = (INPUTS / "percent_train_a.xlsx").read_bytes()
    model = api.train(api.upload(workbook)["id"], "outcome", validation={"method": "none"})["id"]
    answer = api.offer(model, (INPUTS / "percent_score_a.csv").read_bytes())
    assert "percent cell 5% as 0.05" in ok(answer, 422)["detail"]
