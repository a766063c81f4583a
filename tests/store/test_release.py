"""A database of this release opens, whole, and gives the probabilities that it gave then."""

import gzip
import io
import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from service.ml.algorithms import ALGORITHMS
from service.ml.curves.subject import CurveOptions
from service.ml.data.options import TableOptions
from service.ml.data.sample import POLICY
from service.ml.recipe import Recipe
from service.settings import Settings
from service.store.decisions import Selection
from service.store.lookup import Paging
from service.workflows import datasets, decisions, deployments, jobs, models
from service.workflows.context import Context
from service.workflows.results import Results
from tests.support.data import as_csv, as_json_rows, loans

DUMP, RECORDED = (Path(__file__).with_name(name) for name in ("release.sql.gz", "release.json"))


def opened(file):
    context = Context(Settings(database_url=f"sqlite:///{file}"))
    context.migrate()
    return context


def probabilities(context, name, rows):
    model = context.models.get(name).model
    return model.predict_proba(model.encoder.from_json(rows).checked())


def test_the_stored_release_opens_and_scores_as_it_did(tmp_path):
    with closing(sqlite3.connect(file := tmp_path / "release.db")) as connection:
        connection.executescript(gzip.decompress(DUMP.read_bytes()).decode())
    context, recorded = opened(file), json.loads(RECORDED.read_text())
    rows = recorded["rows"]
    assert datasets.rows(context, datasets.get(context, "loans"), 0, len(rows)) == rows
    assert len(recorded["probabilities"]) == 6
    for name, expected in recorded["probabilities"].items():
        np.testing.assert_allclose(probabilities(context, name, rows), expected, atol=1e-12)
        assert json.loads(Results(context, name).curve("roc", CurveOptions()))["lines"]
    (earlier,) = decisions.page(context, Paging(9), Selection("live")).records
    assert decisions.decide(context, "live", None, rows[0], None, None)["score"] == earlier.score


def make_fixture(file):
    context, frame = opened(file), loans(200)
    rows, recorded = as_json_rows(frame[:4]), {}
    datasets.upload(context, io.BytesIO(as_csv(frame)), "loans", TableOptions(), None)
    for name, algorithm in ALGORITHMS.items():
        params = (
            {"n_estimators": 5} if "n_estimators" in algorithm.estimator.Params.model_fields else {}
        )
        recipe = Recipe(target="outcome", algorithm=name, params=params, calibration="sigmoid")
        jobs.run(
            context,
            jobs.claim(context, models.submit(context, "loans", name, recipe).id),
            lambda *_: None,
        )
        recorded[name] = probabilities(context, name, rows).tolist()
    deployments.promote(
        context, "live", deployments.Promotion(model="random_forest", policy=POLICY), None
    )
    decisions.decide(context, "live", "first", rows[0], None, None)
    with closing(sqlite3.connect(file)) as connection:
        DUMP.write_bytes(gzip.compress("\n".join(connection.iterdump()).encode(), mtime=0))
    RECORDED.write_text(json.dumps({"rows": rows, "probabilities": recorded}) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        make_fixture(Path(folder, "release.db"))
