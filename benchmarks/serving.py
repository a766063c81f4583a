"""One row of 40 fields over HTTP, on a forest of 500 trees, with a key."""

import sys
import tempfile
from pathlib import Path

import joblib
from sklearn.ensemble import RandomForestClassifier

from benchmarks import data, services
from benchmarks.report import duration, show
from tests.support.data import as_csv, as_json_rows

FOREST = {"n_estimators": 500, "min_samples_leaf": 1}


def measured(url, body):
    services.load(url, body, 4, seconds=1)
    alone, crowd = services.load(url, body, 1), services.load(url, body, 32)
    return crowd.rate, f"{crowd.rate:,.0f}/s, median alone {duration(alone.median)}"


def run():
    matrix, labels = data.generated(700)
    frame = data.as_frame(matrix, labels)
    body = {"rows": as_json_rows(frame[:1].drop(columns="y"))}
    with services.woodlot() as server:
        dataset = server.api.upload(as_csv(frame))["id"]
        server.api.train(dataset, "y", name="forest", params=FOREST, validation={"method": "none"})
        rate, ours = measured(f"{server.url}/v1/models/forest/predict_proba", body)

    with tempfile.TemporaryDirectory() as folder:
        forest = RandomForestClassifier(**FOREST, random_state=0).fit(matrix, labels)
        joblib.dump((forest, list(body["rows"][0])), Path(folder, "forest.joblib"))
        uvicorn = [sys.executable, "-m", "uvicorn", "--host", "127.0.0.1", "--port", "{port}"]
        command = [*uvicorn, "--no-access-log", "benchmarks.peer_app:app"]
        with services.peer(command, folder, "/openapi.json") as url:
            for name, path, target in (
                ("An empty FastAPI route", "empty", 0.7),
                ("FastAPI with scikit-learn", "scikit-learn", 30),
            ):
                their_rate, theirs = measured(f"{url}/{path}", body)
                show("One row, 32 connections", ours, f"{name} {theirs}", rate / their_rate, target)
