"""Postgres as it is really set up: behind PgBouncer, shared, restricted or read-only."""

import os
import shutil
import subprocess
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest

from service.errors import Invalid
from service.settings import Settings
from service.workflows.context import Context
from service.workflows.demo_data import EXAMPLE_ROW as ROW
from tests.support.postgres import Cluster
from tests.support.server import Server, free_port, ok, refused, until

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as running:
        yield running


def run(url, *statements):
    with psycopg.connect(url, autocommit=True) as connection:
        results = [connection.execute(statement) for statement in statements]
        return results[-1].fetchall() if results[-1].description else None


def new_database(cluster, options=""):
    name = f"d{uuid.uuid4().hex}"
    run(cluster.url("postgres"), f"CREATE DATABASE {name} {options}")
    return cluster.url(name)


def migrate(url):
    context = Context(Settings(database_url=url))
    try:
        context.migrate()
    finally:
        context.db.close()


@pytest.fixture
def serve(tmp_path, request):
    def start(url):
        server = Server(url, tmp_path, "serve", "--demo")
        request.addfinalizer(server.stop)
        return server

    return start


@pytest.fixture
def pooled_url(cluster):
    """Of a new database behind a real PgBouncer, which pools by transaction."""
    direct, port = psycopg.conninfo.conninfo_to_dict(new_database(cluster)), free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        settings = Path(folder, "pgbouncer.ini")
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={direct['port']} user=woodlot\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 4\n"
        )
        program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
        user = "postgres" if os.geteuid() == 0 else None
        url = f"postgresql://woodlot@127.0.0.1:{port}/{direct['dbname']}"

        def answers():
            with suppress(psycopg.OperationalError):
                return run(url, "SELECT 1")

        with subprocess.Popen([program, "--quiet", settings], user=user) as pooler:
            try:
                until(answers)
                yield url
            finally:
                pooler.kill()


def test_everything_works_behind_pgbouncer(pooled_url, serve):
    server = serve(pooled_url)
    api = server.api
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda n: api.decide("demo-loans", ROW, n % 9), range(200)))
    assert {answer.status_code for answer in answers} == {201}
    for seed in range(3):
        api.train("demo", algorithm="tree", seed=seed)
    erased = ok(api.post("/v1/decisions/erase", json={"reference": 8}))
    assert erased == {"erased": 22, "datasets": [], "batches": []}
    assert run(pooled_url, "SELECT count(*) FROM scrubs WHERE table_name = 'decisions'") == [(0,)]
    assert '"level":"error"' not in server.log
    assert "_failed" not in server.log


def test_a_search_path_in_the_url_is_obeyed(cluster):
    run(url := new_database(cluster), "CREATE SCHEMA risk", "CREATE TABLE models (name text)")
    with pytest.raises(Invalid, match="its own schema"):
        migrate(url)
    migrate(f"{url}?options=-csearch_path%3Drisk")
    assert run(url, "SELECT schemaname FROM pg_tables WHERE tablename = 'decisions'") == [("risk",)]


def test_a_search_path_that_would_hide_stored_data_is_refused(cluster):
    run(url := new_database(cluster), "CREATE SCHEMA risk")
    migrate(url)
    with pytest.raises(Invalid, match="in the schema 'public'"):
        migrate(f"{url}?options=-csearch_path%3Drisk")
    migrate(f"{url}?options=-csearch_path%3Drisk,public")
    tables = "SELECT schemaname FROM pg_tables WHERE tablename = 'decisions'"
    assert run(url, tables) == [("public",)]


def test_a_database_that_cannot_serve_is_refused_with_the_cause(cluster):
    for encoding in ("LATIN1", "SQL_ASCII"):
        with pytest.raises(Invalid, match=f"encoding is {encoding}"):
            migrate(new_database(cluster, f"ENCODING '{encoding}' TEMPLATE template0"))
    run(
        url := new_database(cluster),
        "CREATE ROLE guest LOGIN",
        "REVOKE CREATE ON SCHEMA public FROM PUBLIC",
    )
    for _ in ("for our tables", "for the queue's schema"):
        with pytest.raises(Invalid, match="lacks a right"):
            migrate(url.replace("woodlot@", "guest@"))
        run(url, "GRANT CREATE ON SCHEMA public TO guest")


def test_a_read_only_database_is_not_ready_and_scores_on(cluster, serve):
    api = serve(url := new_database(cluster)).api
    before, name = api.score("demo", [ROW]), url.rpartition("/")[2]

    def set_read_only(value):
        run(
            cluster.url("postgres"),
            f"ALTER DATABASE {name} SET default_transaction_read_only = {value}",
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            f"WHERE datname = '{name}'",
        )

    set_read_only("on")
    refused(api.get("/readyz"), 503, "database_unavailable", "read-only")
    refused(api.decide("demo-loans", ROW), 503, "database_unavailable", "read-only")
    assert api.score("demo", [ROW]) == before
    set_read_only("off")
    until(lambda: api.decide("demo-loans", ROW).status_code == 201)
