"""Jobs and models across separate workers, restarts and kills, with real processes."""

import signal

import pytest

from tests.support.data import as_csv, loans
from tests.support.server import all_gone, ok, refused, until, woodlot

pytestmark = [pytest.mark.database, pytest.mark.system]
ENDLESS = {"algorithm": "adaboost", "params": {"n_estimators": 10_000, "max_depth": 8}}
SLOW = {"algorithm": "adaboost", "params": {"n_estimators": 700, "max_depth": 2}}


def state(api, model, wait=0):
    return ok(api.get(f"/v1/models/{model}", params={"wait": wait}))


def start_training(api, request):
    model = ok(api.ask(api.upload(as_csv(loans(40_000)))["id"], **request), 202)["id"]
    until(lambda: 0.05 < state(api, model)["progress"] < 1, seconds=240)
    return model


def test_a_job_waits_for_a_worker_and_its_model_outlives_a_restart(start_server):
    server = start_server("serve", "--no-worker")
    api = server.api
    dataset = api.upload(as_csv(loans()))["id"]
    model, dropped = (ok(api.ask(dataset, wait=0.2), 202)["id"] for _ in range(2))
    rows = api.rows(dataset)
    refused(api.offer(model, rows), 409, "model_not_ready", "queued")
    refused(api.get(f"/v1/models/{model}/metrics"), 409, "model_not_ready")
    assert ok(api.post(f"/v1/models/{dropped}/cancel"))["status"] == "cancelled"

    worker = start_server("worker", "--slots", "2")
    assert state(api, model, wait=120)["status"] == "ready"
    before, processes = api.score(model, rows), worker.descendants()
    assert (server.stop(), worker.stop()) == (0, 0)
    assert all_gone(processes)

    api = start_server("serve", "--no-worker").api
    assert api.score(model, rows) == before
    assert state(api, dropped)["status"] == "cancelled"


@pytest.mark.parametrize("ending", ["cancel", "delete"])
def test_ending_a_running_job_frees_the_worker(server, ending):
    api = server.api
    model, children = start_training(api, ENDLESS), server.job_children()
    assert (state(api, model)["status"], state(api, model)["stage"]) == ("running", "training")
    if ending == "cancel":
        assert ok(api.post(f"/v1/models/{model}/cancel"))["status"] == "cancelled"
    else:
        assert api.delete(f"/v1/models/{model}").status_code == 204
    until(lambda: not all(child.is_running() for child in children))
    following = start_training(api, ENDLESS)  # A short job would not have had to wait.
    assert api.delete(f"/v1/models/{following}").status_code == 204
    assert api.get(f"/v1/models/{model}").json()["status"] in ("cancelled", 404)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_job_survives_its_server_and_no_child_does(start_server, how):
    server = start_server("serve", heartbeat_seconds=0.3)
    model, processes = start_training(server.api, SLOW), server.descendants()
    server.stop(how)
    assert all_gone(processes)
    api = start_server("serve", heartbeat_seconds=0.3).api
    assert state(api, model, wait=120)["status"] == "ready"


def test_a_job_that_keeps_killing_its_child_fails_and_the_service_goes_on(server):
    api = server.api
    model = start_training(api, ENDLESS)
    for _ in range(3):
        until(lambda: state(api, model)["stage"] == "training", seconds=240)
        children, started = server.job_children(), state(api, model)["started_at"]
        for child in children:
            child.kill()
        until(lambda was=started: (now := state(api, model))["started_at"] != was or now["error"])
    assert state(api, model, wait=30)["error"]["code"] == "worker_died"
    assert api.train("demo", params={"n_estimators": 5})["status"] == "ready"


def test_a_promotion_and_a_deletion_reach_other_processes(start_server):
    first, second = start_server("serve", "--demo").api, start_server("serve", "--no-worker").api
    rows = first.rows("demo")
    assert second.score("demo", rows) == first.score("demo", rows)
    first.deploy("live", "demo")
    assert second.score("live", rows) == first.score("demo", rows)
    promoted = first.train("demo", algorithm="tree")["id"]
    first.deploy("live", promoted)
    assert until(lambda: ok(second.offer("live", rows))["model"] == promoted, seconds=5)
    first.delete("/v1/deployments/live")
    first.delete(f"/v1/models/{promoted}")
    assert until(lambda: second.offer(promoted, rows).status_code == 404, seconds=5)


def test_the_command_explains_wrong_settings_without_showing_them(database_url):
    assert "Up to date" in woodlot(database_url, "migrate").stdout
    result = woodlot("mysql://user:hunter2@localhost/db", "migrate")
    assert (result.returncode, "hunter2" in result.stderr) == (1, False)
    assert "WOODLOT_MAX_COLUMNS" in woodlot(database_url, "migrate", max_columns="many").stderr
