"""Adds the generated dataset, model and deployment that Swagger UI's examples run against."""

import io
from contextlib import suppress

from service.errors import Conflict, NotFound, Refusal, notice
from service.ml.training.recipe import Recipe
from service.reading.options import TableOptions
from service.workflows import datasets, deployments, models
from service.workflows.context import Context
from service.workflows.demo_data import POLICY, TARGET, generate_loans
from service.workflows.jobs import running

NAME = "demo"
DEPLOYMENT = "demo-loans"
ROWS = 3_000
GENERATED = notice("generated_data", "Woodlot generated these loans. They describe no real people.")


def add_demo(context: Context) -> None:
    """Creates the demo's dataset, model and deployment, leaving alone any whose name is taken."""
    with suppress(Conflict):
        file = io.BytesIO(generate_loans(ROWS).write_csv().encode())
        datasets.upload(context, file, NAME, TableOptions(), None, GENERATED)
    if GENERATED not in datasets.get(context, NAME).info.warnings:
        return
    with suppress(Conflict):
        model = models.submit(context, NAME, NAME, Recipe(target=TARGET))
        # Train in this process, so that the examples work from the first request, even with no
        # worker.
        if attempt := running.claim(context, model.id):
            running.run(context, attempt, lambda stage, share: None)
    try:
        deployments.get(context, DEPLOYMENT)
    except NotFound:
        with suppress(Refusal):
            deployments.put(
                context, DEPLOYMENT, deployments.Promotion(model=NAME, policy=POLICY), None
            )
