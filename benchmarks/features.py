"""Every feature through HTTP, on data of very different shapes. These have no peer, only a time."""

import gzip
import io
import sys

import numpy as np
import polars as pl

from benchmarks import data, services
from benchmarks.jobs import POLICY, trained
from benchmarks.report import duration, timed
from service.ml.algorithms import ALGORITHMS
from tests.support.server import ok

ROWS = 10_000


def frame_of(matrix, labels):
    return pl.DataFrame(matrix).with_columns(y=labels)


def with_levels(frame):
    random = np.random.default_rng(0)
    codes = (np.char.add("c", random.integers(0, 3000, ROWS).astype(str)) for _ in range(3))
    return frame.with_columns(**{f"code_{n}": own for n, own in enumerate(codes)})


def shapes():
    random = np.random.default_rng(0)
    matrix, labels = data.generated(ROWS, 20)
    gaps = np.where(random.random(matrix.shape) < 0.8, np.nan, matrix)
    return {
        "10k x 20": frame_of(matrix, labels),
        "3,000 levels": with_levels(frame_of(matrix, labels)),
        "80% missing": frame_of(gaps, labels).fill_nan(None),
        "1% events": frame_of(matrix, labels * (random.random(ROWS) < 0.02)),
        "26 classes": frame_of(*data.generated(ROWS, 20, n_classes=26)),
        "1k x 2,000": frame_of(*data.generated(1000, 2000)),
        "200k x 20": frame_of(*data.generated(200_000, 20)),
    }


def features_of(api, frame):
    """Yields each feature's name and the work to time, in an order in which they can run."""
    csv, parquet, workbook = frame.write_csv().encode(), io.BytesIO(), io.BytesIO()
    frame.write_parquet(parquet)
    frame[: 100_000 // frame.width].write_excel(workbook)
    dataset = api.upload(csv)["id"]
    files = {
        "CSV": csv,
        "gzip": gzip.compress(csv, 1),
        "Parquet": parquet.getvalue(),
        "xlsx, 100k cells": workbook.getvalue(),
    }
    for name, content in files.items():
        yield f"Upload {name}", lambda content=content: api.upload(content)
    models = {}
    for name in ALGORITHMS:
        if name == "scorecard" and frame["y"].n_unique() > 2:
            yield f"Default `{name}` job", None
            continue
        yield (
            f"Default `{name}` job",
            lambda name=name: models.update({name: trained(api, dataset, algorithm=name)["id"]}),
        )
    model, rows = models["random_forest"], frame.drop("y")[: min(10_000, 2_000_000 // frame.width)]

    def get(path):
        return lambda: api.get(f"/v1/models/{model}/{path}").raise_for_status()

    def post(path, **body):
        request = api.build_request("POST", path.format(model), **body)
        api.send(request)
        return lambda: api.send(request).raise_for_status()

    yield "First score, loading the model", lambda: api.score(model, rows[:1].to_dicts())
    for count, name in ((1, "1 row"), (100, "100 rows"), (len(rows), "10,000 rows (999 if wide)")):
        yield (
            f"Score {name}, JSON",
            post("/v1/models/{}/predict_proba", json={"rows": rows[:count].to_dicts()}),
        )
        yield (
            f"Score {name}, CSV",
            post("/v1/models/{}/predict_proba", content=rows[:count].write_csv()),
        )
    some = rows[:100]
    yield (
        "MLflow format, 100 rows",
        post("/v1/models/{}/invocations", json={"dataframe_records": some.to_dicts()}),
    )
    tensors = [
        {
            "name": c.name,
            "datatype": "BYTES" if c.dtype == pl.String else "FP64",
            "shape": [100],
            "data": c.to_list(),
        }
        for c in some
    ]
    yield "Open Inference, 100 rows", post("/v2/models/{}/infer", json={"inputs": tensors})
    yield "Explain 1 row", post("/v1/models/{}/explain?label=1", json={"rows": rows[:1].to_dicts()})
    api.deploy(f"for {model}", model, policy=POLICY, force=True).raise_for_status()
    yield (
        "Decision with reasons",
        post("/v1/deployments/for {}/decisions", json={"applicant": rows[:1].to_dicts()[0]}),
    )
    yield "Batch of the whole file", lambda: api.batch(model, csv)
    yield (
        "Evaluation",
        lambda: ok(
            api.post("/v1/evaluations?wait=300", json={"model": model, "dataset": dataset}), 201
        ),
    )
    yield "Drift of the whole file", get(f"drift?dataset={dataset}&label=1")
    for name in (
        "roc",
        "confusion",
        "importance",
        "error",
        "margins",
        "diversity",
        "boundary",
        "partial_dependence",
    ):
        yield f"First `{name}` plot", get(f"plots/{name}.svg")
    for name in ("calibration", "gains", "cutoffs"):
        yield f"First `{name}` plot", get(f"plots/{name}.svg?label=1")
    yield "Then the report", get("report")
    yield (
        "Profile",
        lambda: ok(api.get(f"/v1/datasets/{dataset}/profile?target=y&positive_class=1")),
    )
    for name, path in {
        "the dataset": f"datasets/{dataset}",
        "the training form": f"datasets/{dataset}/train?target=y",
        "the model": f"models/{model}",
        "the scoring form": f"models/{model}/score",
        "choosing cut-offs": f"models/{model}/deploy",
    }.items():
        yield f"Console: {name}", lambda path=path: api.get(f"/ui/{path}").raise_for_status()
    for kind in ("onnx", "joblib", "bundle"):
        yield f"Export {kind}", get(f"export?format={kind}")


def run():
    frames = shapes()
    found = {}
    with services.woodlot() as server:
        for shape, frame in frames.items():
            for name, work in features_of(server.api, frame):
                found.setdefault(name, []).append(
                    spent := duration(timed(work, 1)[0]) if work else ""
                )
                print(f"{shape}: {name}: {spent}", file=sys.stderr)
    print(f"| Feature | {' | '.join(frames)} |\n|{'---|' * (len(frames) + 1)}")
    for name, times in found.items():
        print(f"| {name} | {' | '.join(times)} |")
