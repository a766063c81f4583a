"""Adds the generated datasets, model and deployment that Swagger UI's examples run against."""

import io
from contextlib import suppress

import numpy as np
import polars as pl

from service.errors import Conflict, NotFound, Refusal, notice
from service.ml.features.encoder import NO_OPTIONS
from service.ml.training.recipe import Recipe
from service.reading.options import TableOptions
from service.store import decisions as stored_decisions
from service.store.decisions import Loan, Selection
from service.store.records import Override
from service.store.tables import now
from service.workflows import batches, datasets, deployments, models, outcomes
from service.workflows.context import Context
from service.workflows.demo_data import GRADES, POLICY, RULES, TARGET, generate_loans, generate_year
from service.workflows.jobs import running

NAME, YEAR = "demo", "demo-year"
DEPLOYMENT = "demo-loans"
ROWS, ROWS_A_MONTH = 3_000, 300
GENERATED = notice("generated_data", "Woodlot generated these loans. They describe no real people.")


def add_demo(context: Context) -> None:
    """Creates the demo's datasets, model and deployment, leaving alone any whose name is taken."""
    year = generate_year(now().year - 1, ROWS_A_MONTH)
    for name, loans in ((YEAR, year), (NAME, generate_loans(ROWS))):
        with suppress(Conflict):
            datasets.upload(context, _as_file(loans), name, TableOptions(), None, GENERATED)
    if GENERATED not in datasets.get(context, NAME).info.warnings:
        return
    with suppress(Conflict):
        _run_here(context, models.submit(context, NAME, NAME, Recipe(target=TARGET)).id)
    try:
        deployments.get(context, DEPLOYMENT)
    except NotFound:
        with suppress(Refusal):
            policy = POLICY | {"rules": RULES, "grades": GRADES}
            promotion = deployments.Promotion(model=NAME, policy=policy, note="The demo's first.")
            deployments.put(context, DEPLOYMENT, promotion, None)
            _add_history(context, year)


def _as_file(loans: pl.DataFrame) -> io.BytesIO:
    return io.BytesIO(loans.write_csv().encode())


def _run_here(context: Context, job_id: str) -> None:
    """Runs a job in this process, so that the examples work from the first request."""
    if attempt := running.claim(context, job_id):
        running.run(context, attempt, lambda stage, share: None)


def _add_history(context: Context, year: pl.DataFrame) -> None:
    """Decides the year's applications, settles most referrals, and adds the loans' outcomes."""
    options = batches.BatchOptions(record=True, reference="application_id", applied_at="applied_at")
    batch = batches.submit(context, DEPLOYMENT, _as_file(year.drop(TARGET)), options, None)
    _run_here(context, batch.id)
    labels, random = dict(year.select("application_id", TARGET).rows()), np.random.default_rng(0)
    ended, selection = [], Selection(DEPLOYMENT, batch=batch.id)
    for columns in stored_decisions.scan(context.db, selection, ["reference", "decision"]):
        with context.db.write() as connection:
            for decision_id, reference, verdict in zip(*columns.values(), strict=True):
                if verdict == "refer" and random.random() < 0.95:
                    verdict = "approve" if random.random() < 0.5 else "decline"
                    word = Override(
                        decision=verdict, note="Generated.", by=None, key_id=None, created_at=now()
                    )
                    stored_decisions.set_overrides(connection, decision_id, [word])
                if verdict == "approve":
                    ended.append((Loan(None, decision_id), labels[reference]))
    outcomes.record(context, DEPLOYMENT, lambda: ended, NO_OPTIONS)
