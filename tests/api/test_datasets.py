import hashlib

import pytest

from tests.support.data import as_csv, as_json_rows, loans
from tests.support.server import ok, refused

pytestmark = pytest.mark.database


def test_a_form_and_a_raw_body_give_the_same_dataset(api):
    frame = loans()
    response = api.post("/v1/datasets", files={"file": ("loans.csv", as_csv(frame))})
    form, raw = ok(response, 201), api.upload(as_csv(frame))
    assert ok(api.get(response.headers["location"])) == form
    assert form["id"].startswith("ds_")
    assert form["id"] < raw["id"]
    assert form["columns"] == raw["columns"]
    assert (form["rows"], form["sha256"]) == (400, hashlib.sha256(as_csv(frame)).hexdigest())
    assert (
        form["read_as"].items() >= {"encoding": "utf-8", "separator": ",", "header": True}.items()
    )


def test_the_summary_equals_pandas(api):
    frame = loans()
    columns = {column["name"]: column for column in api.upload(as_csv(frame))["columns"]}
    income = columns["income"]
    assert income["missing"] == frame["income"].isna().sum()
    assert income["distinct"] == frame["income"].nunique()
    for figure in ("min", "median", "mean", "max"):
        assert income["summary"][figure] == pytest.approx(frame["income"].agg(figure))
    top = {level["value"]: level["count"] for level in columns["housing"]["summary"]["top"]}
    assert top == frame["housing"].value_counts().to_dict()


def test_rows_come_in_pages_from_any_part_of_a_large_file(api):
    frame = loans(70_000)
    path = f"/v1/datasets/{api.upload(as_csv(frame))['id']}/rows"
    for first in (0, *range(29_500, 33_000, 999), 69_500):
        page = ok(api.get(path, params={"limit": 1000, "cursor": first}))
        assert page["data"] == as_json_rows(frame[first : first + 1000])
        assert page["next_cursor"] == (str(first + 1000) if first < 69_000 else None)
    assert ok(api.get(path, params={"cursor": 70_000}))["data"] == []


def test_a_list_pages_through_everything_newest_first(api):
    made = [api.upload(b"x,y\n1,a\n")["id"] for _ in range(3)]
    first = ok(api.get("/v1/datasets", params={"limit": 2}))
    second = ok(api.get("/v1/datasets", params={"limit": 1, "cursor": first["next_cursor"]}))
    assert [dataset["id"] for dataset in first["data"] + second["data"]] == made[::-1]


def test_a_name_works_like_the_id_and_is_unique_until_deleted(api):
    dataset = api.upload(b"x,y\n1,a\n", name="대출 2024")
    assert ok(api.get("/v1/datasets/대출 2024"))["id"] == dataset["id"]
    refused(api.post("/v1/datasets?name=대출 2024", content=b"x\n1\n"), 409, "name_taken")
    assert api.delete("/v1/datasets/대출 2024").status_code == 204
    refused(api.get(f"/v1/datasets/{dataset['id']}"), 404, "dataset_not_found")
    assert api.upload(b"x,y\n1,a\n", name="대출 2024")["id"] != dataset["id"]


def test_a_dataset_in_use_names_its_model_and_stays(api):
    dataset = api.upload(as_csv(loans()))["id"]
    model = api.train(dataset, params={"n_estimators": 2})["id"]
    refused(api.delete(f"/v1/datasets/{dataset}"), 409, "in_use", model)
    api.delete(f"/v1/models/{model}")
    assert api.delete(f"/v1/datasets/{dataset}").status_code == 204


@pytest.mark.parametrize(
    ("content", "query", "code", "word"),
    [
        (b"", "", "empty_file", "empty"),
        (b"\n \n,,\n", "", "empty_file", "empty"),
        (b"x,y\n", "", "empty_file", "no rows"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9, "", "unreadable_file", "not text"),
        (b"\x1f\x8b\x08broken", "", "unreadable_file", "gzip"),
        (b"PK\3\4broken", "", "unreadable_file", "xlsx"),
        (b"PAR1brokenPAR1", "", "unreadable_file", "Parquet"),
        (b"x,y\n\xff,1\n", "encoding=utf-8", "wrong_encoding", "`encoding`"),
        (b"x,y\n1,a\n", "encoding=rot13", "invalid_request", "encoding"),
        (b"x,y\n1,a\n", "seperator=,", "invalid_request", "seperator"),
        (b"x,y\n1,a\n", "name=ds_1", "invalid_request", "name"),
        (b"age,y\n1,a\n", "numeric=aeg", "unknown_column", "'age'"),
    ],
)
def test_a_bad_upload_names_its_cause_and_leaves_nothing(api, content, query, code, word):
    before = ok(api.get("/v1/datasets?limit=1"))
    refused(api.post(f"/v1/datasets?{query}", content=content), 422, code, word)
    assert ok(api.get("/v1/datasets?limit=1")) == before


def test_a_form_with_the_wrong_fields_says_which_are_right(api):
    file = ("loans.csv", b"x,y\n1,a\n")
    refused(api.post("/v1/datasets", files={"data": file}), 422, "invalid_request", "`file`")
    response = api.post("/v1/datasets", files={"file": file}, data={"name": "n"})
    refused(response, 422, "invalid_request", "query")


def test_unknown_paths_and_names_are_problems_too(api):
    refused(api.get("/v1/nothing"), 404, "not_found")
    refused(api.put("/v1/datasets"), 405, "method_not_allowed")
    refused(api.get("/v1/datasets/a%00b"), 404, "dataset_not_found")
    assert ok(api.get("/v1/datasets?name=a%00b"))["data"] == []
