"""Kills, freezes, outages and full disks, with real processes."""

import os
import random
import re
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import psutil
import pytest

from service.store.database import Database
from service.workflows.demo_data import POLICY
from tests.support.book import FULL_POLICY, RECORDED, exported, year
from tests.support.data import as_csv, as_json_rows, loans
from tests.support.server import all_gone, ok, refused, until

pytestmark = [pytest.mark.database, pytest.mark.system]
QUICK_HEART = {"heartbeat_seconds": 0.4}
JOBS = int(os.environ.get("FAULT_TEST_JOBS", "12"))


def query(url, sql):
    db = Database(url)
    with db.read() as connection:
        found = connection.exec_driver_sql(sql).all()
    db.close()
    return found


def freeze(processes, database_url):
    """Suspends them outside any write, where on SQLite they would hold up all others."""

    def are_stopped():
        with suppress(psutil.NoSuchProcess):  # A thread that has just ended.
            threads = (psutil.Process(thread.id) for p in processes for thread in p.threads())
            return all(thread.status() == psutil.STATUS_STOPPED for thread in threads)

    with closing(Database(database_url)) as db, db.write():
        for process in processes:
            process.suspend()
        until(are_stopped)  # The signal takes a while, and a thread could yet take the lock.


def test_under_random_kills_every_job_ends_exactly_once(start_server, database_url):
    chance, kills, family = random.Random(1), Counter(), []
    running = {"api": start_server("serve", "--no-worker", wait=False)}
    running |= {
        name: start_server("worker", wait=False, **QUICK_HEART) for name in ("first", "second")
    }
    api = running["api"].wait_until_ready().api
    dataset = api.upload(as_csv(loans(20_000)))["id"]
    params = {"n_estimators": 60, "min_samples_leaf": 1}
    models = [ok(api.ask(dataset, params=params), 202)["id"] for _ in range(JOBS)]

    def is_open():
        return query(database_url, "SELECT id FROM jobs WHERE status IN ('queued', 'running')")

    while is_open():
        assert kills.total() < 10 * JOBS, "no headway"
        time.sleep(chance.uniform(1, 4))
        name, fault = chance.choice(
            [("api", "kill")]
            + [(n, f) for n in ("first", "second") for f in ("kill", "child", "stop")]
        )
        server = running[name]
        family += server.descendants()
        kills[fault] += 1
        if fault == "child":
            for child in server.job_children():
                child.kill()
            continue
        server.stop(signal.SIGTERM if fault == "stop" else signal.SIGKILL)
        arguments = ("serve", "--no-worker") if name == "api" else ("worker",)
        running[name] = start_server(*arguments, **QUICK_HEART)

    api = running["api"].api
    ended = [ok(api.get(f"/v1/models/{model}")) for model in models]
    ready = [model["id"] for model in ended if model["status"] == "ready"]
    print(
        dict(kills),
        len(ready),
        "of",
        JOBS,
        "ready;",
        query(database_url, "SELECT sum(attempt) FROM jobs"),
        "tries",
    )
    assert {m["error"]["code"] for m in ended if m["status"] != "ready"} <= {"worker_died"}
    assert len(ready) >= 0.9 * JOBS
    assert len({str(api.score(model, as_csv(loans(20)))) for model in ready}) == 1
    published = query(database_url, "SELECT id FROM blobs WHERE published")
    assert len(published) == 1 + 2 * len(ready), (
        "the dataset, and each model's artifact and evidence"
    )
    for server in running.values():
        family += server.descendants()
        server.stop()
    assert all_gone(family)


def test_under_kills_and_a_freeze_a_batch_records_each_row_exactly_once(start_server, database_url):
    api, frame = start_server("serve", "--no-worker").api, year(5_000).drop(columns="outcome")
    worker = start_server("worker", **QUICK_HEART)
    model = api.train(api.upload(as_csv(loans(2000)))["id"], algorithm="scorecard")["id"]
    ok(api.deploy("nightly", model, policy=FULL_POLICY), 201)
    batch = ok(
        api.post("/v1/batches", params={"model": "nightly", **RECORDED}, content=as_csv(frame)), 202
    )
    path = f"/v1/batches/{batch['id']}"

    def interrupt_after(n_rows, interrupt):
        until(lambda: ok(api.get(path))["recorded"] > n_rows, seconds=180, pause=0.01)
        interrupt(processes := [psutil.Process(worker.process.pid), *worker.descendants()])
        assert ok(api.get(path))["status"] == "running"
        return processes

    interrupt_after(2_000, lambda processes: [process.kill() for process in processes])
    worker = start_server("worker", **QUICK_HEART)
    frozen = interrupt_after(25_000, lambda processes: freeze(processes, database_url))
    n_before = ok(api.get(path))["recorded"]
    start_server("worker", **QUICK_HEART)
    until(lambda: ok(api.get(path))["recorded"] > n_before, seconds=180, pause=0.01)
    for process in frozen:
        process.resume()
    done = ok(api.get(path, params={"wait": 240}))
    assert (done["status"], done["recorded"], done["scored"]) == ("ready", len(frame), len(frame))
    assert exported(api, "nightly")["reference"].tolist() == frame["application_id"].tolist()


def test_a_worker_that_freezes_and_wakes_changes_nothing(start_server, database_url):
    api, sleeper = start_server("serve", "--no-worker").api, start_server("worker", **QUICK_HEART)
    request = {"algorithm": "adaboost", "params": {"n_estimators": 300, "max_depth": 2}}
    model = ok(api.ask(api.upload(as_csv(loans(40_000)))["id"], **request), 202)["id"]
    until(lambda: ok(api.get(f"/v1/models/{model}"))["stage"] == "training")
    frozen = [psutil.Process(sleeper.process.pid), *sleeper.descendants()]
    freeze(frozen, database_url)
    rescuer = start_server("worker", **QUICK_HEART)
    done = ok(api.get(f"/v1/models/{model}?wait=120"))
    assert done["status"] == "ready"
    rescuer.stop()
    for process in frozen:
        process.resume()
    assert api.train(done["dataset"], algorithm="tree"), "the woken worker takes new jobs"
    assert ok(api.get(f"/v1/models/{model}")) == done


@pytest.mark.parametrize(
    ("limit", "code"),
    [({"job_seconds": 0.5}, "out_of_time"), ({"job_memory_bytes": 50_000_000}, "out_of_memory")],
)
def test_a_job_past_a_limit_fails_with_that_reason_after_three_tries(
    start_server, database_url, limit, code
):
    api = start_server("serve", **limit).api
    dataset = api.upload(as_csv(loans(20_000)))["id"]
    endless = {"algorithm": "adaboost", "params": {"n_estimators": 10_000, "max_depth": 8}}
    assert ok(api.ask(dataset, wait=120, **endless), 201)["error"]["code"] == code
    assert query(database_url, "SELECT tries FROM jobs") == [(3,)]
    if code == "out_of_memory":
        huge = {"n_estimators": 10_000, "min_samples_leaf": 1}
        refused(api.ask(dataset, params=huge), 422, "too_large_for_memory")


def test_a_full_queue_answers_429(start_server):
    api = start_server("serve", "--no-worker", max_queue=2).api
    dataset = api.upload(as_csv(loans()))["id"]
    first, _, third = (api.ask(dataset) for _ in range(3))
    refused(third, 429, "queue_full", "WOODLOT_MAX_QUEUE")
    assert int(third.headers["retry-after"]) > 0
    assert "woodlot_queue_depth 2.0" in api.get("/metrics").text
    api.post(f"{first.headers['location']}/cancel")
    assert api.ask(dataset).status_code == 202


def test_acknowledged_decisions_survive_promotions_and_a_kill(start_server):
    server = start_server("serve", "--demo")
    api, port, rows = server.api, server.port, as_json_rows(loans(500))
    models = [api.train("demo", seed=seed, params={"n_estimators": 30})["id"] for seed in range(2)]
    acknowledged, statuses, stop = {}, Counter(), threading.Event()

    def decide(client_number):
        with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
            number = 0
            while not stop.is_set():
                reference = f"{client_number}-{number}"
                body = {"reference": reference, "applicant": rows[number % 500]}
                try:
                    answer = client.post(
                        "/v1/deployments/demo-loans/decisions",
                        json=body,
                        headers={"idempotency-key": reference},
                    )
                except httpx.TransportError:
                    time.sleep(0.1)
                    continue
                statuses[answer.status_code] += 1
                acknowledged[reference], number = answer.json(), number + 1

    with ThreadPoolExecutor(6) as clients:
        futures = [clients.submit(decide, number) for number in range(6)]
        try:
            for turn in range(6):
                until(lambda turn=turn: len(acknowledged) > 60 * (turn + 1))
                assert api.deploy("demo-loans", models[turn % 2], policy=POLICY).is_success
                if turn == 2:
                    server.stop(signal.SIGKILL)
                    api = start_server("serve", port=port).api
        finally:
            stop.set()
        assert [future.result() for future in futures] == [None] * 6

    assert set(statuses) == {201}
    stored, cursor = [], None
    while cursor is not None or not stored:
        page = ok(
            api.get(
                "/v1/decisions", params={"limit": 1000, **({"cursor": cursor} if cursor else {})}
            )
        )
        stored, cursor = stored + page["data"], page["next_cursor"]
    stored = [record for record in stored if not record["batch"]]  # Not the demo's own year.
    assert sorted(record["reference"] for record in stored) == sorted(acknowledged)
    assert len({record["model"] for record in stored}) == 3
    for record in stored:
        assert record.items() >= acknowledged[record["reference"]].items()
        assert api.score(record["model"], [record["applicant"]])[0][0] == record["probability"]


def test_several_processes_start_together_and_their_metrics_add_up(start_server, monkeypatch):
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", "/no/such/folder")
    servers = [
        start_server("serve", "--processes", "2", "--demo", wait=False),
        start_server("worker", wait=False),
    ]
    server, _ = (started.wait_until_ready() for started in servers)
    until(lambda: server.api.get("/v1/models/demo").json()["status"] == "ready")
    for _ in range(30):
        url = f"{server.url}/v1/models/demo/predict_proba"
        assert httpx.post(url, content=as_csv(loans(1)), trust_env=False).is_success
    line = '_count{method="POST",route="/v1/models/{model}/predict_proba",status="200"} 30.0'
    for _ in range(5):
        assert line in httpx.get(f"{server.url}/metrics", trust_env=False).text

    def cache_bytes():
        with suppress(httpx.TransportError):
            text = httpx.get(f"{server.url}/metrics", trust_env=False, timeout=120).text
            return float(re.search(r"^woodlot_model_cache_bytes (.+)", text, re.MULTILINE)[1])

    until(cache_bytes)
    for process in server.descendants():
        if server.port in (own.laddr.port for own in process.net_connections()):
            process.kill()
    until(lambda: cache_bytes() == 0, seconds=240)
    family = server.descendants()
    server.stop(signal.SIGKILL)
    assert all_gone(family)
