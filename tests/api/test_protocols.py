import json

import pandas as pd
import pytest

from service.workflows.demo_data import EXAMPLE_ROW as ROW
from tests.support.data import as_csv
from tests.support.server import ok

ROWS = [ROW, ROW | {"income": None, "housing": "own"}]
NAMES, VALUES = list(ROW), [list(row.values()) for row in ROWS]


@pytest.mark.parametrize(
    "body",
    [
        {"dataframe_records": ROWS, "params": None},
        {"dataframe_records": [ROW, ROWS[1] | {"income": float("nan")}]},
        {
            "dataframe_split": {
                "columns": NAMES[::-1],
                "data": [row[::-1] for row in VALUES],
                "index": [0, 1],
            }
        },
        {"instances": ROWS},
        {"instances": VALUES},
        {"inputs": VALUES},
        {"inputs": {name: [row[name] for row in ROWS] for name in NAMES}},
    ],
)
def test_each_of_mlflows_forms_gives_the_same_probabilities(api, body):
    answer = api.post(
        "/invocations", content=json.dumps(body), headers={"content-type": "application/json"}
    )
    assert ok(answer) == {"predictions": api.score("demo", ROWS)}
    assert answer.headers["woodlot-model"] == ok(api.get("/v1/models/demo"))["id"]


def test_mlflows_one_object_and_csv_work_and_warn(api):
    odd = ROW | {"purpose": "yacht"}
    as_object = ok(api.post("/v1/models/demo/invocations", json={"inputs": odd}))
    assert as_object == ok(api.offer("demo", as_csv(pd.DataFrame([odd])), "invocations"))
    assert as_object["warnings"][0]["code"] == "unseen_level"


@pytest.mark.parametrize(
    ("body", "word"),
    [
        ({"inputs": ROWS, "instances": ROWS}, "exactly one"),
        ({"inputs": [VALUES[0][1:]]}, "9 values"),
        ({"inputs": {"age": [1, 2], "income": [1]}}, "length"),
        ({"inputs": [ROW | {"age": "48m"}]}, "'age'"),
        ({"inputs": [ROW | {"age": float("inf")}]}, "'age'"),
    ],
)
def test_mlflows_errors_have_its_form(api, body, word):
    error = ok(api.post("/invocations", content=json.dumps(body)), 400)
    assert (error.keys(), error["error_code"]) == ({"error_code", "message"}, "BAD_REQUEST")
    assert word in error["message"]


def tensors(rows):
    kinds = {name: "BYTES" if isinstance(value, str) else "FP64" for name, value in ROW.items()}
    return [
        {"name": n, "datatype": kind, "shape": [len(rows), 1], "data": [[row[n]] for row in rows]}
        for n, kind in kinds.items()
    ]


def test_tensors_are_matched_by_name(api):
    answer = ok(
        api.post("/v2/models/demo-loans/infer", json={"id": "7", "inputs": tensors(ROWS)[::-1]})
    )
    probabilities = answer["outputs"][0]
    assert (answer["id"], probabilities["shape"]) == ("7", [2, 2])
    assert probabilities["data"] == [p for row in api.score("demo", ROWS) for p in row]
    assert api.get(f"/v2/models/demo/versions/{answer['model_version']}/ready").is_success
    assert ok(api.get("/v2/models/demo/versions/1"), 404).keys() == {"error"}


@pytest.mark.parametrize(
    ("inputs", "word"),
    [
        (tensors(ROWS)[1:], "'age'"),
        (tensors(ROWS)[:1] + tensors([ROW])[1:], "differ in rows"),
        ([tensors(ROWS)[0] | {"shape": [3]}], "shape"),
        ([{"name": "x", "datatype": "FP64", "shape": [1, 10], "data": [1] * 10}], "all-numeric"),
    ],
)
def test_wrong_tensors_are_refused(api, inputs, word):
    assert word in ok(api.post("/v2/models/demo/infer", json={"inputs": inputs}), 400)["error"]


def test_mlflows_other_checks_answer(api):
    assert ok(api.get("/health")) == ok(api.get("/ping"))
    assert api.get("/version").text == ok(api.get("/v2"))["version"]
