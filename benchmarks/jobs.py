"""Whole jobs, from POST to ready: against a bare fit, as they grow, and in a backlog."""

import os
import tempfile
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from pathlib import Path
from unittest.mock import patch

import polars as pl
from sklearn import ensemble
from sklearn.tree import DecisionTreeClassifier

from benchmarks import data, services
from benchmarks.report import duration, peak_memory, show, timed
from service.workflows.demo_data import EXAMPLE_ROW
from tests.support.data import PUBLIC_DATA, as_csv, loans, public_file
from tests.support.postgres import Cluster
from tests.support.server import Server, ok, until

GB = 10**9
POLICY = {"approve_below": 0, "decline_above": 0.5, "bad_class": 1}  # So all have reasons.


def upload(api, matrix, labels):
    return api.upload(pl.DataFrame(matrix).with_columns(y=labels).write_csv().encode())["id"]


def stages(model):
    return ", ".join(
        f"{name} {spent:.1f}" for name, spent in model["timings"].items() if name != "total"
    )


def against_a_bare_fit(api):
    matrix, labels = data.generated(100_000)
    dataset, shallow = upload(api, matrix, labels), DecisionTreeClassifier(max_depth=10)
    for algorithm, params, rival in (
        (
            "random_forest",
            {"n_estimators": 50, "min_samples_leaf": 5, "max_features": "sqrt"},
            ensemble.RandomForestClassifier(50, min_samples_leaf=5, n_jobs=2),
        ),
        (
            "bagging",
            {"n_estimators": 20, "max_depth": 10, "min_samples_leaf": 1},
            ensemble.BaggingClassifier(shallow, 20, n_jobs=2),
        ),
        (
            "adaboost",
            {"n_estimators": 50, "max_depth": 1},
            ensemble.AdaBoostClassifier(n_estimators=50),
        ),
    ):
        ours, model = timed(
            lambda a=algorithm, p=params: api.train(dataset, "y", algorithm=a, params=p), 2
        )
        theirs, _ = timed(lambda rival=rival: rival.fit(matrix[:70_000], labels[:70_000]), 1)
        work = f"`{algorithm}`, {params['n_estimators']} members, 100k x 40"
        show(
            work,
            f"{duration(ours)} ({stages(model)})",
            f"scikit-learn's fit {duration(theirs)}",
            theirs / ours,
            3,
        )


def job_of(server, dataset):
    """A forest with its time, its worker's greatest memory, and its stages in words."""
    with peak_memory(until(server.job_children)[0]) as peak:
        seconds, model = timed(lambda: trained(server.api, dataset), 1)
    chosen = ", ".join(f"{c['parameter']} {c['value']}" for c in model["chosen"][:-1])
    return model, seconds, peak[0] / GB, f"{duration(seconds)} ({chosen}; {stages(model)})"


def trained(api, dataset, **request):
    """The model, however long it takes."""
    model = api.ask(dataset, "y", **request).json()
    while model["status"] in ("queued", "running"):
        model = ok(api.get(f"/v1/models/{model['id']}?wait=240"))
    assert model["status"] == "ready", model
    return model


def a_million_rows():
    """The default forest: how its job grows, and what its reasons cost."""
    matrix, labels = data.generated(1_000_000, 50)
    with services.woodlot() as server:
        api = server.api
        _, small, little, of_small = job_of(server, upload(api, matrix[:100_000], labels[:100_000]))
        dataset = upload(api, matrix, labels)
        forest, large, much, of_large = job_of(server, dataset)
        work, memory = "The default forest, 1M x 50", f"{much:.2f} GB"
        show(f"{work}: time", of_large, f"100k rows {of_small}", large / small, at_most=13)
        show(f"{work}: memory", memory, f"100k rows {little:.2f} GB", much / little, at_most=10)
        show(f"{work}: memory", memory, "1.5 GB", much / 1.5, at_most=1)
        applicant = pl.DataFrame(matrix[:1]).to_dicts()[0]
        names = ("gradient_boosting", "scorecard", "blend")
        others = (trained(api, dataset, algorithm=name) for name in names)
        for model in (forest, *others):
            ok(api.deploy(name := model["algorithm"], model["id"], policy=POLICY, force=True), 201)
            seconds, _ = timed(lambda name=name: ok(api.decide(name, applicant), 201), 5)
            work = f"Reasons from that data's `{name}`, of {model['size_bytes'] / 1e6:.3g} MB"
            work += f", trained in {model['timings']['total']:.0f} s"
            show(work, duration(seconds), "20 ms", seconds / 0.02, at_most=1)


def start_up():
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, NUMBA_CACHE_DIR=folder):
        start = partial(Server, f"sqlite:///{folder}/woodlot.db", Path(folder), "serve")
        with ExitStack() as stack:
            cold, server = timed(start, 1)
            stack.callback(server.stop)
            server.api.train(server.api.upload(as_csv(loans(3000)))["id"], name="loans")
        with ExitStack() as stack:
            warm, server = timed(start, 1)
            stack.callback(server.stop)
            first, _ = timed(lambda: server.api.score("loans", [EXAMPLE_ROW]), 1)
    show("First start, compiling", duration(cold), f"warm {duration(warm)}", cold / warm, at_most=9)
    show("Start-up, warm", duration(warm), "5 s", warm / 5, at_most=1)
    show("Then the first score, of a default forest of 3,000 loans", duration(first))


def backlog(n_rows, n_jobs):
    with Cluster() as cluster, tempfile.TemporaryDirectory() as folder, ExitStack() as stack:

        def start(*arguments):
            server = Server(cluster.url("postgres"), Path(folder), *arguments, threads=1)
            stack.callback(server.stop)
            return server

        api = start("serve", "--no-worker").api
        dataset = upload(api, *data.generated(n_rows, 20))
        request = {"params": {"n_estimators": 200}}

        def clear(n_jobs):
            """By the service's own clock, so that polling takes no time from the workers."""
            asked = [api.ask(dataset, "y", **request).json() for _ in range(n_jobs)]
            ended = [api.get(f"/v1/models/{m['id']}?wait=300").json() for m in reversed(asked)]
            assert all(model["status"] == "ready" for model in ended)
            last = max(datetime.fromisoformat(model["finished_at"]) for model in ended)
            return (last - datetime.fromisoformat(asked[0]["created_at"])).total_seconds()

        times = []
        for _ in range(2):
            start("worker")
            times.append(min(clear(n_jobs), clear(n_jobs)))
    show(
        f"{n_jobs} one-thread jobs of {n_rows:,} rows, two workers, Postgres",
        duration(times[1]),
        f"one worker {duration(times[0])}",
        times[0] / times[1],
        1.7,
    )


def run():
    with services.woodlot() as server:
        against_a_bare_fit(api := server.api)
        if PUBLIC_DATA.is_dir():
            dataset = api.upload(public_file("germandata.txt"))["id"]
            seconds, _ = timed(lambda: api.train(dataset, "y"))
            show("The default German job", duration(seconds), "1 s", seconds, at_most=1)
    start_up()
    backlog(10_000, 12)
    backlog(100_000, 6)
