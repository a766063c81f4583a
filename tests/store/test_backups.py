"""The manual's backup and restore, while decisions are being written."""

import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from service.workflows.demo_data import EXAMPLE_ROW as ROW
from tests.support.postgres import Cluster
from tests.support.server import Server, ok, until

pytestmark = pytest.mark.system


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """A database's URL, and a function that backs it up and gives the URL of the restored copy."""

    def vacuum_into():
        with closing(sqlite3.connect(tmp_path / "live.db")) as connection:
            connection.execute("VACUUM INTO ?", [str(tmp_path / "backup.db")])
        return f"sqlite:///{tmp_path}/backup.db"

    def dump_and_restore():
        live, restored = cluster.url("postgres"), cluster.url("restored")
        subprocess.run(
            [cluster.program("psql"), live, "-c", "CREATE DATABASE restored"], check=True
        )
        dump = subprocess.check_output([cluster.program("pg_dump"), "--format=custom", live])
        subprocess.run(
            [cluster.program("pg_restore"), "--dbname", restored], input=dump, check=True
        )
        return restored

    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/live.db", vacuum_into
    else:
        with Cluster() as cluster:
            yield cluster.url("postgres"), dump_and_restore


def test_a_backup_under_load_holds_every_decision_made_before_it(database, tmp_path, request):
    def serve(url):
        server = Server(url, tmp_path, "serve", "--demo", "--no-worker")
        request.addfinalizer(server.stop)
        return server.api

    (url, back_up), made, done = database, [], threading.Event()
    api = serve(url)

    def keep_deciding():
        while not done.is_set():
            made.append(ok(api.decide("demo-loans", ROW), 201))

    with ThreadPoolExecutor(4) as threads:
        load = [threads.submit(keep_deciding) for _ in range(4)]
        try:
            until(lambda: len(made) > 100)
            before, restored_url = list(made), back_up()
        finally:
            done.set()
    assert [thread.exception() for thread in load] == [None] * 4
    restored = serve(restored_url)
    exported = restored.get("/v1/decisions/export").text
    assert all(decision["id"] in exported for decision in before)
    assert ok(restored.decide("demo-loans", ROW), 201)["probability"] == before[0]["probability"]
