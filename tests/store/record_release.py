"""Fills a database with every kind of thing, and records it beside the service's answers.

Run it once for each release, with that release's code, on SQLite and on Postgres:

    python -m tests.store.record_release
    python -m tests.support.postgres python -m tests.store.record_release
"""

import gzip
import json
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from service import __version__
from service.ml.algorithms import ALGORITHMS
from service.workflows.demo_data import POLICY
from tests.support.data import as_csv, as_json_rows, loans
from tests.support.postgres import Cluster
from tests.support.releases import RELEASES, engine_of, send
from tests.support.server import Server, fresh_database, ok, woodlot

CODES = [-9, -7]
ROLES = ("admin", "read", "score", "read")  # The last is revoked.
CURVES = ("roc", "confusion", "calibration", "gains", "cutoffs", "margins", "partial_dependence")


def applicants(n_rows, seed):
    """Loans with a factor of many levels, bureau codes, a date and a weight."""
    frame, random = loans(n_rows, seed), np.random.default_rng(seed)
    is_coded = random.random(n_rows) < 0.2
    return frame.assign(
        town=[f"town {number}" for number in np.minimum(random.zipf(1.3, n_rows), 300)],
        months_since=np.where(
            is_coded, random.choice(CODES, n_rows), random.integers(0, 60, n_rows)
        ),
        applied=(np.datetime64("2023-01-01") + random.integers(0, 365, n_rows)).astype(str),
        weight=random.integers(1, 4, n_rows),
        flag=np.where(frame["outcome"] == "bad", "1.00", ".00"),
    )


class Recorder:
    def __init__(self, api):
        self.api, self.repeatable, self.exchanges = api, [], []

    def create(self, path, **request):
        """A POST with an Idempotency-Key, which every later release must know when it recurs."""
        headers = {"idempotency-key": f"request-{len(self.repeatable)}"}
        self.repeatable.append({"method": "POST", "url": path, "headers": headers, **request})
        answer = send(self.api, self.repeatable[-1])
        assert answer["status"] in (200, 201), answer
        assert answer["json"].get("status", "ready") == "ready", answer
        return answer["json"]

    def record(self, method, path, only=None, **request):
        """`only` names the fields to keep, of an answer whose others differ each time."""
        request = {"method": method, "url": path, **request}
        answer = send(self.api, request)
        assert answer["status"] < 404 or answer["status"] == 409, answer
        if only:
            answer["json"] = {name: answer["json"][name] for name in only}
        self.exchanges.append({"request": request, "answer": answer})


def train_models(recorder):
    def train(name, algorithm, params, ignore=("applied", "weight", "flag"), **request):
        request = {"dataset": "loans", "target": "outcome", "ignore": list(ignore), **request}
        request |= {"name": name, "algorithm": algorithm, "params": params}
        request["special_values"] = {"months_since": CODES}
        return recorder.create("/v1/models?wait=240", json=request)["name"]

    names = []
    for name, algorithm in ALGORITHMS.items():
        own = algorithm.estimator.Params
        params = {"n_estimators": 8} if "n_estimators" in own.model_fields else {}
        monotone = {"debt_ratio": "increasing"} if own().can_be_monotone else {}
        names.append(train(name, name, params, monotone=monotone, calibration="sigmoid"))
    for base in ("mlp", "logistic", "lda"):
        names.append(train(f"bagged {base}", "bagging", {"base": base, "n_estimators": 2}))
    few = {"n_estimators": 4, "max_depth": 4}
    return [
        *names,
        train("dated", "tree", {}, ["flag"], weight="weight", calibration="isotonic"),
        train("numbered", "tree", {}, ["outcome", "applied"], target="flag"),
        train("three classes", "gradient_boosting", few, target="housing"),
        train("cv", "random_forest", few, validation={"method": "cv", "folds": 2}),
        train("second", "tree", {}, validation={"dataset": "fresh"}),
        train("orphan", "tree", {}, dataset="erased"),
    ]


def deploy_and_decide(recorder, rows):
    api, path = recorder.api, "/v1/deployments/live"
    policy = POLICY | {"points": {"score": 700, "odds": 30, "pdo": 40}}
    ok(api.deploy("live", "random_forest", policy=policy, challenger="logistic"), 201)
    ok(api.deploy("live", "adaboost", force=True))
    recorder.create(f"{path}/decisions", json={"reference": "early", "applicant": rows[0]})
    recorder.create(f"{path}/rollback")
    for row in rows[:3]:
        recorder.create(f"{path}/decisions", json={"reference": 10**19 + 7, "applicant": row})
    for row in rows:
        ok(api.decide("live", row, row["application_id"]), 201)
    outcomes = [{"reference": row["application_id"], "label": row["outcome"]} for row in rows[8:]]
    ok(api.post(f"{path}/outcomes", json={"outcomes": outcomes}))
    for row in rows[6:10]:
        ok(api.post("/v1/decisions/erase", json={"reference": row["application_id"]}))
    ok(api.deploy("scores only", "bagged mlp"), 201)
    numbered = {"bad_class": 1, "approve_below": 0.2, "decline_above": 0.4}
    ok(api.deploy("by number", "numbered", policy=numbered), 201)


def record_models(recorder, names, rows):
    odd = rows[0] | {"town": "nowhere", "purpose": "yacht", "age": None, "amount": 10**7}
    scored = {"rows": [*rows[:12], odd, rows[1] | {"months_since": -9, "late_payments": 98}]}
    for name in names:
        path = f"/v1/models/{name}"
        for part in ("", "/metrics", "/importance", "/schema"):
            recorder.record("GET", path + part)
        recorder.record("POST", f"{path}/predict_proba", ["classes", "probabilities"], json=scored)
        if name in ALGORITHMS:
            recorder.record("POST", f"{path}/explain", json={"rows": rows[:2]})
            recorder.record("GET", f"{path}/drift?dataset=fresh")
    for curve in CURVES:
        recorder.record("GET", f"/v1/models/random_forest/curves/{curve}")
    for kept in ("report", "plots/roc.svg", "plots/gains.png", "plots/cutoffs.svg?label=good"):
        recorder.record("GET", f"/v1/models/random_forest/{kept}")
    return scored["rows"]


def record_everything(api, keys):
    recorder, fresh = Recorder(api), applicants(130, seed=2)
    rows, text = as_json_rows(fresh), as_csv(fresh).decode()
    for name, frame in (("loans", applicants(500, 1)), ("erased", applicants(120, 3))):
        ok(api.post(f"/v1/datasets?name={name}", content=as_csv(frame)), 201)
    recorder.create("/v1/datasets?name=fresh&missing=unknown", content=text)
    names = train_models(recorder)
    assert api.delete("/v1/datasets/erased/rows").status_code == 204
    search = {"dataset": "loans", "target": "outcome", "ignore": ["flag"], "name": "winner"}
    recorder.create("/v1/searches?wait=240", json=search | {"grid": {"tree": {"max_depth": [3]}}})
    compared = {"model": "random_forest", "against": "tree", "dataset": "fresh"}
    recorder.create("/v1/evaluations?wait=240", json=compared)
    deploy_and_decide(recorder, rows)
    for model in ("live", "logistic"):
        batch = recorder.create(f"/v1/batches?wait=240&model={model}", content=text + "x,1\n")
        recorder.record("GET", f"/v1/batches/{batch['id']}/result")

    scored = record_models(recorder, [*names, "winner"], rows)
    for path in (
        *(f"{kind}?status=ready" for kind in ("models", "searches", "evaluations", "batches")),
        *("datasets", "datasets/loans/rows?limit=5", "datasets/erased/rows"),
        *("deployments", "deployments/live/revisions", "deployments/live/monitoring?by=housing"),
        *("decisions?limit=1000", f"decisions?reference={10**19 + 7}", "decisions/export"),
    ):
        recorder.record("GET", f"/v1/{path}")
    for key in keys:
        for method, path in (("GET", "deployments/live"), ("POST", "models/live/predict_proba")):
            headers = {"authorization": f"Bearer {key}"}
            recorder.record(method, f"/v1/{path}", headers=headers, json={"rows": rows[:1]})
    for request in recorder.repeatable:
        request = dict(request)
        recorder.record(request.pop("method"), request.pop("url"), **request)
    return recorder.exchanges, scored, text


def leave_work_waiting(api, text):
    """Jobs that the next release's worker will find in the queue."""
    model = {"ignore": ["outcome", "applied"], "algorithm": "tree"}
    return {
        "model": ok(api.ask("loans", "flag", **model), 202)["id"],
        "batch": ok(api.post("/v1/batches?model=live", content=text), 202)["id"],
    }


def dump(url):
    if engine_of(url) == "sqlite":
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            return "\n".join(connection.iterdump())
    command = [Cluster.program("pg_dump"), "--inserts", "--no-owner", url]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    return "\n".join(line for line in lines if not line.startswith("\\"))  # Those are for psql.


def main(scratch):
    with fresh_database(scratch) as url:
        folder = RELEASES / __version__ / engine_of(url)
        folder.mkdir(parents=True)  # A release's record is never made again.
        made = [woodlot(url, "keys", "create", "--role", role, "--name", role) for role in ROLES]
        woodlot(url, "keys", "revoke", made[-1].stderr.split()[-1]).check_returncode()
        keys = [result.stdout.strip() for result in made]
        server = Server(url, scratch, "serve")
        try:
            server.api.headers["authorization"] = f"Bearer {keys[0]}"
            exchanges, scored, text = record_everything(server.api, keys)
            for name in ("random_forest", "logistic") * (engine_of(url) == "sqlite"):
                export = server.api.get(f"/v1/models/{name}/export?format=joblib").content
                (folder / f"{name}.joblib.gz").write_bytes(gzip.compress(export, mtime=0))
        finally:
            server.stop()
        server = Server(url, scratch, "serve", "--no-worker")
        try:
            server.api.headers["authorization"] = f"Bearer {keys[0]}"
            waiting = leave_work_waiting(server.api, text)
        finally:
            server.stop()
        answers = {"key": keys[0], "rows": scored, "waiting": waiting, "exchanges": exchanges}
        for name, content in (("database.sql", dump(url)), ("answers.json", json.dumps(answers))):
            (folder / f"{name}.gz").write_bytes(gzip.compress(content.encode(), mtime=0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
