"""An outage and a restore, on a Postgres cluster of the test's own."""

import subprocess

import pytest

from service.workflows.demo_data import EXAMPLE_ROW as ROW
from tests.support.data import as_csv, loans
from tests.support.postgres import Cluster
from tests.support.server import Server, ok, refused, until

pytestmark = pytest.mark.system


@pytest.fixture
def cluster():
    with Cluster() as running:
        yield running


def test_a_job_outlasts_an_outage_and_a_backup_scores_identically(cluster, tmp_path, request):
    def serve(url):
        server = Server(url, tmp_path, "serve", heartbeat_seconds=0.4)
        request.addfinalizer(server.stop)
        return server

    server, rows = serve(cluster.url("postgres").replace("@", ":hunter2@")), as_csv(loans(20))
    api = server.api
    dataset = api.upload(as_csv(loans(40_000)))["id"]
    warm = api.train(dataset, algorithm="tree")["id"]
    before = api.score(warm, rows)
    slow = ok(
        api.ask(dataset, algorithm="adaboost", params={"n_estimators": 200, "max_depth": 2}), 202
    )["id"]
    until(lambda: ok(api.get(f"/v1/models/{slow}"))["stage"] == "training")

    cluster.control("stop", "-m", "immediate")
    refused(api.get("/readyz"), 503, "database_unavailable")
    refused(api.get("/v1/models"), 503, "database_unavailable")
    assert api.get("/healthz").is_success
    assert api.score(warm, rows) == before
    until(lambda: '"ending":"interrupted"' in server.log)
    cluster.control("start")
    assert ok(api.get(f"/v1/models/{slow}?wait=120"))["status"] == "ready"
    assert "hunter2" not in server.log

    subprocess.run(
        [cluster.program("psql"), cluster.url("postgres"), "-c", "CREATE DATABASE restored"],
        check=True,
    )
    dump = subprocess.check_output(
        [cluster.program("pg_dump"), "--format=custom", cluster.url("postgres")]
    )
    subprocess.run(
        [cluster.program("pg_restore"), "--dbname", cluster.url("restored")], input=dump, check=True
    )
    restored = serve(cluster.url("restored")).api
    assert [restored.score(model, rows) for model in (warm, slow)] == [
        before,
        api.score(slow, rows),
    ]
    assert restored.train(dataset, algorithm="tree")


def test_a_postgres_that_goes_silent_is_noticed_and_left_for_new_connections(
    cluster, tmp_path, request
):
    server = Server(cluster.url("postgres"), tmp_path, "serve", "--demo")
    request.addfinalizer(server.stop)
    api, before = server.api, server.api.score("demo", [ROW])
    assert api.decide("demo-loans", ROW).status_code == 201
    postmaster = cluster.process()
    old = [own for own in postmaster.children() if "woodlot postgres" in " ".join(own.cmdline())]
    assert old
    try:
        for process in (postmaster, *old):
            process.suspend()
        refused(api.get("/readyz"), 503, "database_unavailable")
        refused(api.get("/v1/models"), 503, "database_unavailable")
        postmaster.resume()  # The old connections stay silent, as after a failover.
        until(lambda: api.get("/readyz").is_success, seconds=120)
        assert api.score("demo", [ROW]) == before
        assert api.decide("demo-loans", ROW).status_code == 201
        assert api.get("/v1/models").is_success
    finally:
        for process in (postmaster, *old):
            process.resume()
