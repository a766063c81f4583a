from pathlib import Path

import pytest

from service.ml.data.sample import EXAMPLE_ROW as ROW
from service.ml.data.sample import POLICY
from service.store import blobs, datasets
from service.store.database import Database
from tests.support.data import as_csv, loans
from tests.support.server import ok, refused

pytestmark = pytest.mark.database


def is_stored(server, needle):
    """Whether any table holds these bytes; and on SQLite, any corner of its files."""
    db = Database(server.database_url)
    with db.read() as connection:
        queries = "SELECT data FROM chunks", "SELECT applicant FROM decisions"
        values = [
            bytes(v or b"")
            for query in queries
            for v in connection.exec_driver_sql(query).scalars()
        ]
    db.close()
    if db.is_sqlite:
        values += [file.read_bytes() for file in Path(db.location).parent.glob("*.db*")]
    return any(needle in value for value in values)


def a_piece_of(server, dataset):
    db = Database(server.database_url)
    with db.read() as connection:
        data = blobs.read(db, datasets.get(connection, dataset).blob_id)
    db.close()
    return data[500:540]


def test_a_deleted_datasets_bytes_are_gone(server, api):
    dataset = api.upload(as_csv(loans(300, seed=71).iloc[:, 1:]))["id"]
    piece = a_piece_of(server, dataset)
    assert is_stored(server, piece)
    api.delete(f"/v1/datasets/{dataset}")
    assert not is_stored(server, piece)


def test_a_datasets_rows_can_be_erased_while_its_model_scores(server, api):
    dataset = api.upload(as_csv(loans(300, seed=72).iloc[:, 1:]))["id"]
    model, piece = api.train(dataset, params={"n_estimators": 9})["id"], a_piece_of(server, dataset)
    before = api.score(model, [ROW])
    assert api.delete(f"/v1/datasets/{dataset}/rows").status_code == 204
    assert not is_stored(server, piece)
    assert api.score(model, [ROW]) == before
    assert not any(ok(api.get(f"/v1/datasets/{dataset}"))["columns"][1]["summary"].values())
    for response in (
        api.get(f"/v1/datasets/{dataset}/rows"),
        api.ask(dataset),
        api.get(f"/v1/models/{model}/curves/error"),
    ):
        refused(response, 409, "rows_erased")
    assert "ROC on validation rows" in api.get(f"/v1/models/{model}/report").text


def test_decisions_inputs_are_erased_by_reference_or_by_age(server, api):
    ok(api.deploy("forgetful", "demo", policy=POLICY), 201)
    made = [
        ok(api.decide("forgetful", ROW | {"note": f"secret-{n}"}, f"f{n}"), 201) for n in range(3)
    ]
    refused(api.post("/v1/decisions/erase", json={}), 422, "invalid_request")
    assert ok(api.post("/v1/decisions/erase", json={"reference": "f2"})) == {"erased": 1}
    by_age = {"before": made[1]["created_at"], "deployment": "forgetful"}
    assert ok(api.post("/v1/decisions/erase", json=by_age)) == {"erased": 1}
    assert [is_stored(server, f"secret-{n}".encode()) for n in range(3)] == [False, True, False]
    record = ok(api.get(f"/v1/decisions/{made[0]['id']}"))
    assert record.items() >= (made[0] | {"applicant": None}).items()
