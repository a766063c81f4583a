"""A small database of 0.1.0 opens, whole, and gives the probabilities that it gave then."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np

from service.ml.evaluation.curves.inputs import CurveOptions
from service.settings import Settings
from service.store.decisions import Selection
from service.store.paging import Paging
from service.workflows import datasets, decisions
from service.workflows.context import Context
from service.workflows.results import Results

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
    (earlier,) = decisions.page(context, Paging(9), Selection("live")).data
    assert (
        decisions.decide(context, "live", decisions.Applied(None, rows[0], None)).score
        == earlier.score
    )
