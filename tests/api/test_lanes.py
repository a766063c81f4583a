"""Scores, decisions and checks need nothing from the process that does all the other work."""

import asyncio
import pickle
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psutil
import pytest

from service.api import pools
from service.errors import Overloaded
from service.workflows.demo_data import EXAMPLE_ROW as ROW
from service.workflows.demo_data import POLICY
from tests.support.data import as_csv, as_json_rows, loans
from tests.support.server import ok, refused, until


@pytest.mark.database
def test_decisions_go_on_while_the_slow_lane_is_frozen(server):
    api, (slow_lane,) = server.api, server.slow_lanes()
    expected = api.score("demo", [ROW] * 1000)[0]
    slow_lane.suspend()
    try:
        assert ok(api.decide("demo-loans", ROW), 201)["probability"] == expected[0]
        assert api.score("demo", [ROW] * 50)[0] == expected
        assert len(api.score("demo", as_csv(loans(5)))) == 5
        assert ok(api.post("/invocations", json={"instances": [ROW]}))["predictions"] == [expected]
        for check in ("/readyz", "/healthz", "/ping", "/health", "/v2/health/ready", "/metrics"):
            assert api.get(check).is_success
        with pytest.raises(httpx.ReadTimeout):
            api.post("/v1/models/demo/predict_proba", json={"rows": [ROW] * 1000}, timeout=0.5)
    finally:
        slow_lane.resume()


def test_the_very_next_decision_follows_a_promotion_and_a_deletion(api):
    models = [api.train("demo", algorithm="tree", seed=seed)["id"] for seed in range(2)]
    for model in models * 3:
        assert api.deploy("followed", model, policy=POLICY).is_success
        assert ok(api.offer("followed", [ROW]))["model"] == model
    assert api.delete("/v1/deployments/followed").status_code == 204
    refused(api.decide("followed", ROW), 404, "deployment_not_found")
    assert api.delete(f"/v1/models/{models[0]}").status_code == 204
    refused(api.offer(models[0], [ROW]), 404, "model_not_found")


def test_a_body_in_pieces_and_a_large_answer_arrive_whole(api):
    file, rows = as_csv(loans(20_000)), as_json_rows(loans(20_000))
    in_pieces = (file[start : start + 999] for start in range(0, len(file), 999))
    assert api.score("demo", in_pieces) == api.score("demo", rows)


def test_many_people_who_open_a_new_report_all_get_it(api):
    path = f"/v1/models/{api.train('demo', algorithm='tree')['id']}/report"
    with ThreadPoolExecutor(50) as people:
        pages = list(people.map(lambda _: api.get(path), range(50)))
    assert {(page.status_code, page.text) for page in pages} == {(200, api.get(path).text)}


def test_the_slow_lane_answers_nobody_who_lacks_its_secret(server):
    (listening,) = (c for c in server.slow_lanes()[0].net_connections() if c.status == "LISTEN")
    assert listening.laddr.ip == "127.0.0.1"
    request = pickle.dumps({"type": "http", "method": "GET", "path": "/v1/models"})
    with socket.create_connection(listening.laddr, timeout=60) as stranger:
        stranger.sendall(b"0" * 64 + len(request).to_bytes(8) + request)
        with suppress(ConnectionResetError):
            assert stranger.recv(100) == b""


@pytest.mark.system
def test_a_slow_lane_that_dies_fails_only_its_own_requests_and_comes_back(start_server):
    server = start_server("serve", "--demo", "--no-worker")
    api, (slow_lane,) = server.api, server.slow_lanes()
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(api.ask, "demo", wait=200)
        until(lambda: "woodlot_queue_depth 1.0" in api.get("/metrics").text)
        slow_lane.kill()
        refused(waiting.result(), 503, "interrupted")
    assert api.decide("demo-loans", ROW).status_code == 201
    assert len(ok(api.get("/v1/models"))["data"]) == 2
    assert not psutil.pid_exists(slow_lane.pid)


def test_turns_bound_the_work_and_its_queue_and_twins_hold_one_thread(monkeypatch):
    monkeypatch.setattr(pools, "MOST_WAITING", 3)
    waiting, go, running = pools.ThreadPool(2), threading.Event(), []

    def work(name):
        running.append(name)
        go.wait(60)

    async def rush():
        names = ["report"] * 3 + ["plot", "curve"]
        asked = [asyncio.create_task(waiting.run_by_key(n, work, n)) for n in names]
        await asyncio.to_thread(until, lambda: len(running) == 2)
        with pytest.raises(Overloaded):
            await waiting.run(work, "one too many")
        assert sorted(running) == ["plot", "report"]
        go.set()
        await asyncio.gather(*asked)
        assert sorted(running) == sorted(names)

    asyncio.run(rush())
