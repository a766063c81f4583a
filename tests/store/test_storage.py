import random
from datetime import timedelta

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from service.errors import Conflict, Invalid, StorageFull
from service.store import attempts, blobs, idempotency, jobs, scrubbing, tables
from service.store.database import Database
from tests.support.server import until

pytestmark = pytest.mark.database


@pytest.fixture
def db(context):
    return context.db


def count(db, table):
    with db.read() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(table))


def publish(db, pieces):
    with blobs.staged(db, pieces) as blob_id, db.write() as connection:
        blobs.publish(connection, blob_id)
    return blob_id


def test_the_migrations_equal_the_tables(db):
    def is_ours(name, kind, parents):  # On SQLite, DBOS's tables stand beside them.
        return kind != "table" or name in tables.metadata.tables

    with db.read() as connection:
        context = MigrationContext.configure(connection, opts={"include_name": is_ours})
        assert compare_metadata(context, tables.metadata) == []


@pytest.mark.parametrize("size", [0, 5, blobs.CHUNK_BYTES, 2 * blobs.CHUNK_BYTES + 7])
def test_a_blob_comes_back_whole_and_in_part(db, size):
    data = random.Random(0).randbytes(size)
    blob_id = publish(db, [data[:3], data[3:]])
    assert blobs.read(db, blob_id) == data
    assert blobs.read_range(db, blob_id, size // 2, size) == data[size // 2 :]


def test_a_damaged_blob_is_never_returned(db):
    blob_id = publish(db, [b"model"])
    with db.write() as connection:
        connection.execute(tables.chunks.update().values(data=b"mudel"))
    with pytest.raises(Conflict, match="damaged"):
        blobs.read(db, blob_id)


def test_a_blob_that_is_not_published_leaves_nothing(db):
    with pytest.raises(ZeroDivisionError), blobs.staged(db, [bytes(3 * blobs.CHUNK_BYTES)]):
        raise ZeroDivisionError
    assert (count(db, tables.blobs), count(db, tables.chunks)) == (0, 0)


def test_the_sweep_removes_only_what_was_abandoned(db):
    kept, abandoned = (publish(db, [bytes(2 * blobs.CHUNK_BYTES)]) for _ in range(2))
    with blobs.staged(db, [b"x"]) as crashed, blobs.staged(db, [b"x"]) as in_progress:
        with db.write() as connection:
            blobs.abandon(connection, abandoned)
            old = tables.blobs.update().where(tables.blobs.c.id.in_([kept, crashed]))
            connection.execute(old.values(touched_at=tables.now() - timedelta(days=1)))
        blobs.sweep(db)
        with db.read() as connection:
            for ids in (tables.blobs.c.id, tables.chunks.c.blob_id):
                assert set(connection.scalars(sa.select(ids))) == {kept, in_progress}


def test_only_the_latest_attempt_at_an_open_job_can_write(db):
    with db.write() as connection:
        job_id = jobs.add(connection, "mdl", "model")
        late, latest = attempts.claim(connection, job_id), attempts.claim(connection, job_id)
        assert not attempts.succeed(connection, late)
        assert attempts.give_back(connection, latest)
        last = attempts.claim(connection, job_id)
        assert (last.number, last.tries) == (3, 2)
        jobs.cancel(connection, job_id)
        assert not attempts.succeed(connection, last)
        assert attempts.claim(connection, job_id) is None


def test_idempotency_keys_are_swept_after_30_days(db):
    old, recent = (idempotency.KeyUse("", key, "request") for key in ("old", "recent"))
    with db.write() as connection:
        idempotency.record(old, connection, "dec_1")
        connection.execute(
            tables.idempotency_keys.update().values(created_at=tables.now() - timedelta(31))
        )
        idempotency.record(recent, connection, "dec_2")
    idempotency.sweep(db)
    with db.read() as connection:
        assert [idempotency.created_by(connection, one) for one in (old, recent)] == [None, "dec_2"]


def test_another_applications_migrations_are_left_alone(database_url):
    db = Database(database_url)
    with db.write() as connection:
        connection.exec_driver_sql("CREATE TABLE alembic_version (version_num varchar(32))")
        connection.exec_driver_sql("INSERT INTO alembic_version VALUES ('theirs')")
    db.migrate()
    db.migrate()
    assert count(db, tables.decisions) == 0
    with db.read() as connection:
        assert connection.exec_driver_sql("SELECT * FROM alembic_version").all() == [("theirs",)]
    db.close()


def test_an_older_program_refuses_a_newer_database(db):
    with db.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(Invalid, match="newer"):
        db.migrate()


def test_a_full_disk_gives_a_clear_error_and_harms_nothing(tmp_path):
    db = Database(f"sqlite:///{tmp_path}/small.db")
    db.migrate()
    kept = publish(db, [b"kept"])
    db.close()
    sa.event.listen(db.engine, "connect", lambda raw, _: raw.execute("PRAGMA max_page_count=700"))
    with pytest.raises(StorageFull):
        publish(db, [bytes(5 * blobs.CHUNK_BYTES)])
    assert (blobs.read(db, kept), count(db, tables.chunks)) == (b"kept", 1)
    assert blobs.read(db, publish(db, [b"more"])) == b"more"


def test_files_that_an_earlier_release_left_open_to_everyone_are_closed(tmp_path):
    db = Database(f"sqlite:///{tmp_path}/old.db")
    db.migrate()
    for file in tmp_path.iterdir():
        file.chmod(0o644)
    db.migrate()
    assert [file.stat().st_mode & 0o777 for file in tmp_path.iterdir()] == [0o600] * 3
    db.close()


def test_a_scrub_waits_until_no_reader_can_see_the_erased_rows(db):
    scrubbing.finish(db)  # Those that the migration asked for.
    blob_id = publish(db, [b"private"])
    with db.read() as reader:
        reader.exec_driver_sql(
            "BEGIN" if db.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        )
        assert reader.scalar(sa.select(tables.chunks.c.data)) == b"private"
        with db.write() as connection:
            blobs.abandon(connection, blob_id)
        blobs.remove_unpublished(db, blob_id)
        scrubbing.finish(db)
        assert count(db, tables.scrubs) == 1
    until(lambda: scrubbing.finish(db) or count(db, tables.scrubs) == 0)
