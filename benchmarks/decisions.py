"""Recorded decisions with reasons, against bare scores of the same model, on both databases."""

import tempfile
from pathlib import Path

from benchmarks import services
from benchmarks.report import duration, show, timed
from benchmarks.serving import by_turns
from service.workflows.demo_data import EXAMPLE_ROW
from tests.support.postgres import Cluster
from tests.support.server import Server, ok

ALWAYS_ADVERSE = {"approve_below": 0, "decline_above": 0.4}


def rates(server, database):
    api = server.api
    for algorithm in ("scorecard", "blend", "random_forest"):
        model = api.train("demo", algorithm=algorithm)["id"]
        ok(api.deploy(algorithm, model, policy=ALWAYS_ADVERSE), 201)
        (rate, ours), (bare_rate, bare) = by_turns(
            (f"{server.url}/v1/deployments/{algorithm}/decisions", {"applicant": EXAMPLE_ROW}),
            (f"{server.url}/v1/models/{model}/predict_proba", {"rows": [EXAMPLE_ROW]}),
        )
        show(
            f"Decisions, `{algorithm}`, {database}", ours, f"scores {bare}", rate / bare_rate, 0.25
        )


def one_row_as_csv(api):
    text = "\n".join(",".join(map(str, line)) for line in (EXAMPLE_ROW, EXAMPLE_ROW.values()))
    as_csv, as_json = (
        timed(lambda r=r: api.score("demo", r), 200)[0] for r in (text, [EXAMPLE_ROW])
    )
    show(
        "One row as CSV",
        duration(as_csv),
        f"as JSON {duration(as_json)}",
        as_csv / as_json,
        at_most=2,
    )


def run():
    with services.woodlot("--demo") as server:
        rates(server, "SQLite")
        one_row_as_csv(server.api)
    with Cluster() as cluster, tempfile.TemporaryDirectory() as folder:
        server = Server(
            cluster.url("postgres"), Path(folder), "serve", "--demo", api_key=services.KEY
        )
        try:
            rates(server, "Postgres")
        finally:
            server.stop()
