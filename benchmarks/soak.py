"""Ten minutes of mixed work from 64 connections, with more models than the cache holds."""

import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil

from benchmarks import services
from benchmarks.report import show
from service.workflows.demo_data import POLICY
from tests.support.data import as_csv, as_json_rows, loans
from tests.support.server import Api

SECONDS = int(os.environ.get("SOAK_SECONDS", "600"))
CONNECTIONS = 64


def client(server, models, seed, deadline):
    chance, statuses, frame = random.Random(seed), Counter(), loans(500, seed)
    rows, file = as_json_rows(frame), as_csv(frame)
    reference = f"client-{seed}"
    with Api(base_url=server.url, headers=server.api.headers, timeout=300, trust_env=False) as api:

        def upload_and_delete():
            return api.delete(api.post("/v1/datasets", content=file).headers["location"])

        def report_on_a_new_model():
            model = api.ask("demo", wait=240, algorithm="tree").headers["location"]
            statuses[api.get(f"{model}/report").status_code] += 1
            return api.delete(model)

        def export():
            kind = chance.choice(["onnx", "joblib"])
            return api.get(f"/v1/models/{chance.choice(models)}/export?format={kind}")

        mix = {
            (lambda: api.offer(chance.choice(models), [chance.choice(rows)])): 600,
            (lambda: api.decide("soak", chance.choice(rows), reference)): 300,
            (lambda: api.offer(chance.choice(models), file)): 40,
            (lambda: api.get("/v1/models?limit=10")): 40,
            upload_and_delete: 15,
            (lambda: api.get(f"/v1/models/{chance.choice(models[:4])}/report")): 3,
            report_on_a_new_model: 0.2,
            export: 3,
            (lambda: api.post("/v1/decisions/erase", json={"reference": reference})): 3,
            (lambda: api.get(f"/v1/decisions/export?reference={reference}")): 3,
            (lambda: api.ask("demo", params={"n_estimators": 20})): 3,
            (lambda: api.deploy("soak", chance.choice(models), policy=POLICY)): 2,
        }
        while time.monotonic() < deadline:
            statuses[chance.choices(list(mix), mix.values())[0]().status_code] += 1
    return statuses


def run():
    with services.woodlot("--demo", model_cache_bytes=2_000_000) as server:
        trained = [
            server.api.train("demo", seed=seed, params={"n_estimators": 50}) for seed in range(20)
        ]
        assert sum(model["size_bytes"] for model in trained) > 2_000_000
        models = [model["id"] for model in trained]
        lanes = [psutil.Process(server.process.pid), *server.slow_lanes()]
        memory = []
        server.api.deploy("soak", models[0], policy=POLICY)
        deadline = time.monotonic() + SECONDS
        with ThreadPoolExecutor(CONNECTIONS) as threads:
            clients = [
                threads.submit(client, server, models, seed, deadline)
                for seed in range(CONNECTIONS)
            ]
            for _ in range(10):
                time.sleep(SECONDS / 10)
                memory.append(sum(lane.memory_info().rss for lane in lanes) / 1e6)
        statuses, log = sum((own.result() for own in clients), Counter()), server.log
    failures = sum(count for status, count in statuses.items() if status >= 500) + log.count(
        "database_unavailable"
    )
    show(
        f"{SECONDS} s, {statuses.total():,} requests: failures",
        str(dict(sorted(statuses.items()))),
        "",
        failures,
        at_most=0,
    )
    show(
        "Both lanes' memory at the end",
        f"{memory[-1]:.0f} MB",
        f"after a third of the time {memory[2]:.0f} MB",
        memory[-1] / memory[2],
        at_most=1.1,
    )
