"""The slowest decision beside each costly request, and what an idle server uses."""

import io
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import orjson
import pandas as pd
import polars as pl
import psutil

from benchmarks import services
from benchmarks.report import duration, show, timed
from service.workflows.demo_data import EXAMPLE_ROW
from tests.support.data import as_csv, as_json_rows, loans
from tests.support.server import Api, ok

SLOWEST, TIMES_IDLE = 0.25, 5
JSON = {"content-type": "application/json"}


def keep_deciding(url, pipe):
    """In a process of its own, so that the benchmark's own work is not in the times."""
    key = {"authorization": f"Bearer {services.KEY}"}
    with Api(base_url=url, headers=key, timeout=120, trust_env=False) as api:
        while pipe.recv():
            times = []
            while not pipe.poll(0.005):
                seconds, answer = timed(lambda: api.decide("demo-loans", EXAMPLE_ROW), 1)
                ok(answer, 201)
                times.append(seconds)
            pipe.recv()
            pipe.send(times)


@contextmanager
def decision_times(url):
    """Gives a function that does some work, and returns the times of the decisions beside it."""
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe()
    process = spawn.Process(target=keep_deciding, args=(url, theirs), daemon=True)
    process.start()
    theirs.close()

    def beside(work):
        ours.send(True)
        seconds, _ = timed(work, 1)
        ours.send("stop")
        return seconds, np.array(ours.recv())

    yield beside
    process.kill()


def at_once(count, work):
    with ThreadPoolExecutor(count) as threads:
        for answer in threads.map(lambda _: work(), range(count)):
            assert answer.is_success, answer.text[:300]


def costly_requests(api):
    frame = loans(100_000)
    rows = orjson.dumps({"rows": as_json_rows(frame)})
    few = orjson.dumps({"rows": as_json_rows(frame[:250])})
    file, parquet = as_csv(pd.concat([frame] * 10)), io.BytesIO()
    pl.read_csv(file, n_rows=500_000).write_parquet(parquet)
    medium = api.upload(as_csv(frame))["id"]
    large = api.train(medium, params={"min_samples_leaf": 1, "n_estimators": 300})
    size, large = f"{large['size_bytes'] / 1e6:.0f} MB", large["id"]
    outcomes = orjson.dumps({"outcomes": [{"reference": n, "label": "bad"} for n in range(10**5)]})
    uploaded = []

    def upload(content=file):
        uploaded.append((answer := api.post("/v1/datasets", content=content)).headers["location"])
        return answer

    def score(content, route="predict_proba"):
        return api.post(f"/v1/models/demo/{route}", content=content, headers=JSON)

    def too_many_rows():
        assert score(b'{"rows":[' + b"{}," * 20_000_000 + b"{}]}").status_code == 413

    def upload_and_score():
        with ThreadPoolExecutor(1) as thread:
            uploading = thread.submit(upload)
            while not uploading.done():
                at_once(1, lambda: score(rows))

    def once(method, path, **options):
        return lambda: at_once(1, lambda: api.request(method, f"/v1/{path}", **options))

    return {
        "50 people open a new report": lambda: at_once(
            50, lambda: api.get("/v1/models/demo/report")
        ),
        f"100,000 JSON rows ({len(rows) / 1e6:.0f} MB)": lambda: at_once(1, lambda: score(rows)),
        "60 MB of empty rows, refused": too_many_rows,
        "100 scores of 250 rows at once": lambda: at_once(100, lambda: score(few)),
        "8 explanations of 250 rows": lambda: at_once(8, lambda: score(few, "explain")),
        f"Three uploads of {len(file) / 1e6:.0f} MB": lambda: at_once(3, upload),
        "A Parquet upload": lambda: upload(parquet.getvalue()),
        "An upload and 100,000 JSON rows together": upload_and_score,
        "Deleting those uploads": lambda: [api.delete(path) for path in uploaded],
        f"Promoting a model of {size}": once("PUT", "deployments/large", json={"model": large}),
        "Its ONNX export": once("GET", f"models/{large}/export"),
        "Its drift on 100,000 rows": once("GET", f"models/{large}/drift?dataset={medium}"),
        "Training on 100,000 rows": lambda: api.train(medium, params={"n_estimators": 100}),
        "A batch of 1,000,000 rows": lambda: api.batch("demo", file),
        "100,000 outcomes": once("POST", "deployments/demo-loans/outcomes", content=outcomes),
        "Monitoring, as a picture": once("GET", "deployments/demo-loans/monitoring.png"),
        "Exporting the decisions": once("GET", "decisions/export"),
        "Erasing the decisions": once("POST", "decisions/erase", json={"before": "2999-01-01"}),
    }


def idle_share(server, seconds=20):
    family = [psutil.Process(server.process.pid), *server.descendants()]

    def used():
        return sum(sum(member.cpu_times()[:2]) for member in family)

    before = used()
    time.sleep(seconds)
    return (used() - before) / seconds


def run():
    with services.woodlot("--demo") as server, decision_times(server.url) as beside:
        first, second = (timed(lambda: server.api.train("demo"), 1)[0] for _ in range(2))
        against = f"the second {duration(second)}"
        show("The first job after `/readyz`", duration(first), against, first / second, at_most=1.5)
        share = idle_share(server)
        show("An idle server", f"{share:.1%} of a core", "1%", share / 0.01, at_most=1)
        requests = costly_requests(server.api)
        idle, every = np.percentile(beside(lambda: time.sleep(10))[1], 99), []
        for name, work in requests.items():
            seconds, times = beside(work)
            every.append(times)
            ours = f"slowest of {len(times):,}: {duration(times.max())}"
            ratio = times.max() / SLOWEST
            show(f"{name}, in {duration(seconds)}", ours, duration(SLOWEST), ratio, at_most=1)
        p99 = np.percentile(np.concatenate(every), 99)
        work, against = "99th percentile beside them all", f"idle {duration(idle)}"
        show(work, duration(p99), against, p99 / idle, at_most=TIMES_IDLE)
