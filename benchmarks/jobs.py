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
from tests.support.server import Server, until

GB = 10**9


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
            {"n_estimators": 50, "min_samples_leaf": 5},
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


def job_of(matrix, labels, n_trees):
    """Its time, its worker's greatest memory, and its stages."""
    with services.woodlot() as server:
        dataset, child = upload(server.api, matrix, labels), until(server.job_children)[0]
        with peak_memory(child) as peak:
            train = partial(server.api.train, dataset, "y", params={"n_estimators": n_trees})
            seconds, model = timed(train, 1)
    leaf = model["chosen"][0]["value"]
    return seconds, peak[0] / GB, f"{duration(seconds)} (leaf {leaf}; {stages(model)})"


def growth():
    matrix, labels = data.generated(1_000_000, 50)
    for n_trees in (100, 500):
        small, little, of_small = job_of(matrix[:100_000], labels[:100_000], n_trees)
        large, much, of_large = job_of(matrix, labels, n_trees)
        work, memory = f"Forest of {n_trees}, 1M x 50", f"{much:.2f} GB"
        show(f"{work}: time", of_large, f"100k rows {of_small}", large / small, at_most=13)
        show(f"{work}: memory", memory, f"100k rows {little:.2f} GB", much / little, at_most=10)
        show(f"{work}: memory", memory, "4 GB", much / 4, at_most=1)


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
    show("Start-up, with no kernel cache", duration(cold))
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
    growth()
    start_up()
    backlog(10_000, 12)
    backlog(100_000, 6)
