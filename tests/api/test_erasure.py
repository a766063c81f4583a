import sqlite3
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from service.store import blobs, datasets, scrubbing, tables
from service.store.database import Database
from service.workflows.demo_data import EXAMPLE_ROW as ROW
from service.workflows.demo_data import POLICY
from tests.support.data import as_csv, loans
from tests.support.server import ok, refused, until

pytestmark = pytest.mark.database


def is_stored(server, needle):
    """Whether any table holds these bytes; or any corner of SQLite's files, or of pg_stats."""
    db = Database(server.database_url)
    with db.read() as connection:
        rows = [
            row
            for table in tables.metadata.tables.values()
            for row in connection.execute(table.select())
        ]
        if not db.is_sqlite:
            rows += connection.exec_driver_sql("SELECT pg_stats::text FROM pg_stats").all()
    db.close()
    values = [v if isinstance(v, bytes) else str(v).encode() for row in rows for v in row]
    if db.is_sqlite:
        values += [file.read_bytes() for file in Path(db.location).parent.glob("*.db*")]
    return any(form in value for value in values for form in (needle, needle.hex().encode()))


def analyze(server):
    db = Database(server.database_url)
    with db.write() as connection:
        connection.exec_driver_sql("ANALYZE" if not db.is_sqlite else "SELECT 1")
    db.close()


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


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_large_batchs_input_goes_and_its_process_is_kept(server, api, is_deleted):
    children, secret = server.job_children(), b"a private remark " * 2_000
    batch, _ = api.batch("demo", as_csv(loans(1_500).assign(remark=secret.decode())))
    if is_deleted:
        api.delete(f"/v1/batches/{batch['id']}")
    with closing(Database(server.database_url)) as db:

        def is_gone():
            with db.read() as connection:
                return all(connection.scalars(sa.select(tables.blobs.c.published)))

        assert is_gone() if is_deleted else until(is_gone)
    until(lambda: not is_stored(server, secret[:100]))
    assert set(children) <= set(server.job_children())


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
    one_erased = {"erased": 1, "datasets": [], "batches": []}
    ok(api.deploy("forgetful", "demo", policy=POLICY), 201)
    made = [
        ok(api.decide("forgetful", ROW | {"note": f"secret-{n}"}, f"f{n}"), 201) for n in range(3)
    ]
    refused(api.post("/v1/decisions/erase", json={}), 422, "invalid_request")
    assert ok(api.post("/v1/decisions/erase", json={"reference": "f2"})) == one_erased
    by_age = {"before": made[1]["created_at"], "deployment": "forgetful"}
    assert ok(api.post("/v1/decisions/erase", json=by_age)) == one_erased
    assert [is_stored(server, f"secret-{n}".encode()) for n in range(3)] == [False, True, False]
    record = ok(api.get(f"/v1/decisions/{made[0]['id']}"))
    assert record.items() >= (made[0] | {"applicant": None}).items()


def test_a_marker_is_gone_from_every_place_that_data_enters(server, api):
    marker, keyed = "Zq7marker", {"idempotency-key": "marked"}
    frame = loans(300).assign(application_id=[f"{marker}-{n}" for n in range(300)])
    frame["note"] = [f"{marker} a", f"{marker} A", "b"] * 100
    content = f"Prepared for {marker}\n".encode() + as_csv(frame)
    dataset = ok(api.post("/v1/datasets", content=content), 201)["id"]
    model = api.train(dataset, ignore=["note"], algorithm="logistic")["id"]
    assert marker in api.get(f"/v1/models/{model}/report").text
    batch, result = api.batch(model, content)
    ok(api.deploy("marked", model, policy=POLICY), 201)
    applicant = ROW | {"name": marker, "purpose": marker}
    made = ok(api.decide("marked", applicant, "r1", headers=keyed), 201)
    ok(api.decide("marked", applicant, "r1"), 201)
    db = Database(server.database_url)
    with db.read() as connection:
        own = tables.idempotency_keys.c.created == made["id"]
        digest = connection.scalar(
            sa.select(tables.idempotency_keys.c.fingerprint).where(own)
        ).encode()
    db.close()
    analyze(server)
    assert marker in result
    assert is_stored(server, digest)

    assert api.delete(f"/v1/datasets/{dataset}/rows").status_code == 204
    ok(api.post("/v1/decisions/erase", json={"deployment": "marked", "reference": "r1"}))
    assert api.delete(f"/v1/batches/{batch['id']}").status_code == 204
    assert not is_stored(server, marker.encode())
    assert not is_stored(server, digest)
    assert marker not in api.get(f"/v1/models/{model}/report").text
    refused(api.decide("marked", applicant, "r1", headers=keyed), 409, "request_erased", made["id"])


def test_outcomes_and_erasure_of_the_same_decisions_do_not_deadlock(api):
    ok(api.deploy("contended", "demo", policy=POLICY), 201)
    made = [ok(api.decide("contended", ROW), 201)["id"] for _ in range(60)]

    def change(turn):
        if turn % 3 == 0:
            return api.post(
                "/v1/decisions/erase", json={"deployment": "contended", "before": "2999-01-01"}
            )
        outcomes = [{"decision": one, "label": "bad"} for one in made[:: 1 if turn % 2 else -1]]
        return api.post("/v1/deployments/contended/outcomes", json={"outcomes": outcomes})

    with ThreadPoolExecutor(6) as threads:
        assert {answer.status_code for answer in threads.map(change, range(30))} == {200}


def test_an_open_reader_delays_the_scrub_but_not_writers_or_for_ever(tmp_path):
    db, secret = Database(f"sqlite:///{tmp_path}/own.db"), b"a secret " * 9
    db.migrate()

    def is_in_a_file():
        # In another process: closing a file here would drop this one's locks on it.
        return subprocess.run(["grep", "-rqF", secret, tmp_path]).returncode == 0

    with closing(sqlite3.connect(db.location, isolation_level=None)) as reader:
        with blobs.staged(db, [secret]):
            reader.execute("BEGIN")
            reader.execute("SELECT count(*) FROM chunks").fetchall()
        scrubbing.finish(db)
        with blobs.staged(db, [b"a later write"]):
            assert is_in_a_file()
        reader.execute("COMMIT")
        scrubbing.finish(Database(str(db.url)))  # As any other process would, even after a kill.
        assert not is_in_a_file()
        assert {stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()} == {0o600}


def test_the_service_finishes_scrubs_that_others_have_left(server):
    db = Database(server.database_url)
    with db.write() as connection:
        scrubbing.request(connection, tables.chunks)

    def is_done():
        with db.read() as connection:
            return not connection.execute(tables.scrubs.select()).first()

    assert until(is_done)
    db.close()
