"""One row of 40 fields over HTTP, on a forest of 500 trees, with a key and metrics on."""

import json
import os
import subprocess
import sys
import tempfile
from itertools import chain
from pathlib import Path

import joblib
import numpy as np
from sklearn.ensemble import RandomForestClassifier

from benchmarks import data, services
from benchmarks.report import duration, show, timed
from tests.support.data import PUBLIC_DATA, ROOT, as_csv, as_json_rows, coded, german
from tests.support.server import free_port, until

FOREST = {"n_estimators": 500, "min_samples_leaf": 1}
# A peer with an environment of its own fits the forest there, since pickles do not travel.
FIT = f"""
import numpy as np, sklearn.ensemble as e
forest = e.RandomForestClassifier(**{FOREST}, random_state=0).fit(*np.load("rows.npz").values())
"""
NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}


def by_turns(*contestants, seconds=2):
    """Each one's median rate, and its figures in words. Turns cancel a machine's drift."""
    for url, body in contestants:
        services.load(url, body, 4, seconds=1)
    turns = [[services.load(*own, 32, seconds).rate for own in contestants] for _ in range(5)]
    for own, rate in zip(contestants, np.median(turns, axis=0), strict=True):
        yield rate, f"{rate:,.0f}/s; alone {duration(services.load(*own, 1, seconds=2).median)}"


def by_hand(folder, body):
    uvicorn = [sys.executable, "-m", "uvicorn", "--no-access-log", "benchmarks.peer_app:app"]
    address = ["--host", "127.0.0.1", "--port", "{port}"]
    with services.peer([*uvicorn, *address], folder, "/openapi.json") as url:
        yield "An empty FastAPI route", f"{url}/empty", body, 0.7
        yield "FastAPI with ONNX Runtime", f"{url}/onnx-runtime", body, 1
        yield "FastAPI with scikit-learn", f"{url}/scikit-learn", body, 30


def mlserver(folder, values):
    programs, port = ROOT / ".venv-mlserver/bin", free_port()
    subprocess.run(
        [programs / "python", "-c", FIT + "import joblib; joblib.dump(forest, 'm.joblib')"],
        cwd=folder,
        check=True,
    )
    ports = {"http_port": port, "grpc_port": free_port(), "metrics_port": free_port()}
    model = {
        "name": "forest",
        "implementation": "mlserver_sklearn.SKLearnModel",
        "parameters": {"uri": "m.joblib"},
    }
    Path(folder, "settings.json").write_text(
        json.dumps({"host": "127.0.0.1", "parallel_workers": 0, "debug": False, **ports})
    )
    Path(folder, "model-settings.json").write_text(
        json.dumps(model | {"max_batch_size": 32, "max_batch_time": 0.002})
    )
    tensor = {"name": "x", "shape": [1, len(values)], "datatype": "FP32", "data": values}
    with services.peer(
        [programs / "mlserver", "start", "."], folder, "/v2/models/forest/ready", port
    ) as url:
        body = {"inputs": [tensor], "outputs": [{"name": "predict_proba"}]}
        yield "MLServer, batching", f"{url}/v2/models/forest/infer", body, 8


def mlflow(folder, values):
    programs = ROOT / ".venv-mlflow/bin"
    save = "import mlflow.sklearn as m; m.save_model(forest, 'model', pip_requirements=[], "
    save += "pyfunc_predict_fn='predict_proba', serialization_format='cloudpickle')"
    environment = NO_TELEMETRY | {"PATH": f"{programs}:{os.environ['PATH']}"}
    subprocess.run(
        [programs / "python", "-c", FIT + save],
        cwd=folder,
        check=True,
        env=os.environ | environment,
        capture_output=True,
    )
    command = [
        programs / "mlflow",
        "models",
        "serve",
        "-m",
        "model",
        "-h",
        "127.0.0.1",
        "-p",
        "{port}",
        "--env-manager",
        "local",
    ]
    with services.peer(command, folder, "/ping", **environment) as url:
        yield "MLflow", f"{url}/invocations", {"inputs": [values]}, 30


def while_training(server, url, body):
    def percentiles():
        return sorted(services.load(url, body, 1, 2).p99 for _ in range(5))

    api, idle = server.api, percentiles()
    dataset = api.upload(as_csv(data.as_frame(*data.generated(100_000))))["id"]
    asked = api.ask(dataset, "y", params={"n_estimators": 5000, "min_samples_leaf": 20})
    path = asked.headers["location"]
    until(lambda: api.get(path).json()["stage"] == "training")
    busy = percentiles()
    assert api.get(path).json()["stage"] == "training"
    api.delete(path)
    ours = f"{duration(busy[2])} ({duration(busy[0])} to {duration(busy[-1])})"
    work = "99th percentile while a model trains"
    show(work, ours, f"idle {duration(idle[2])}", busy[2] / idle[2], at_most=5)


def stored_decision(server):
    api, frame = server.api, german()
    model = api.train(api.upload(as_csv(frame))["id"], "y")
    api.deploy(
        "loans", model["id"], policy={"approve_below": 0, "decline_above": 0.4}
    )  # Always with reasons.
    body = {"applicant": as_json_rows(frame.drop(columns="y"))[1]}
    seconds = services.load(f"{server.url}/v1/deployments/loans/decisions", body, 1, 3).median
    matrix, _ = coded(frame.drop(columns="y"))
    forest = RandomForestClassifier(500, random_state=0).fit(matrix[:700], frame["y"][:700])
    theirs, _ = timed(lambda: forest.predict_proba(matrix[1:2]), 30)
    against = f"scikit-learn's bare predict_proba {duration(theirs)}"
    show("A stored decision with reasons, German", duration(seconds), against, theirs / seconds, 3)


def run():
    matrix, labels = data.generated(700)
    frame = data.as_frame(matrix, labels)
    body, values = {"rows": as_json_rows(frame[:1].drop(columns="y"))}, matrix[0].tolist()
    with services.woodlot() as server, tempfile.TemporaryDirectory() as folder:
        dataset = server.api.upload(as_csv(frame))["id"]
        server.api.train(dataset, "y", name="forest", params=FOREST, validation={"method": "none"})
        url = f"{server.url}/v1/models/forest/predict_proba"
        forest = RandomForestClassifier(**FOREST, random_state=0).fit(matrix, labels)
        joblib.dump((forest, list(body["rows"][0])), Path(folder, "forest.joblib"))
        np.savez(Path(folder, "rows.npz"), matrix, labels)
        peers = chain(by_hand(folder, body), mlserver(folder, values), mlflow(folder, values))
        for name, *request, target in peers:
            (rate, ours), (their_rate, theirs) = by_turns(
                (url, body), request, seconds=5 if name == "MLflow" else 2
            )
            # A peer that finished nothing in its turns gives no ratio, and so meets no target.
            verdict = (rate / their_rate, target) if their_rate else ()
            show("One row, 32 connections", ours, f"{name} {theirs}", *verdict)
        if PUBLIC_DATA.is_dir():
            stored_decision(server)
        while_training(server, url, body)
