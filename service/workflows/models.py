"""Asking for a model, training it in a worker, and reading or deleting it."""

import platform
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from service.errors import Conflict, Invalid, listed
from service.ml.algorithms.base import Choice
from service.ml.data.schema import FeatureView
from service.ml.data.table import Table
from service.ml.effort import training_seconds
from service.ml.plan import Plan, least_memory, make_plan
from service.ml.progress import Report
from service.ml.recipe import Recipe
from service.ml.train import Trained, check_second_dataset, train
from service.store import blobs, deployments, jobs, models, names
from service.store.database import Connection, Record
from service.store.resources import MODELS, open_work_on, refuse_if_used
from service.store.tickets import Ticket
from service.workflows import datasets, long_work
from service.workflows.context import Context

LIBRARIES = ("woodlot", "scikit-learn", "numpy", "numba", "polars")
HEADLINE = {"rows", "auc", "auc_ci", "accuracy", "log_loss", "mean_probability", "event_rate"}


def checked_plan(context: Context, reference: str, recipe: Recipe) -> tuple[Plan, dict[str, Any]]:
    """The plan and the ids of its datasets, once all that can be checked quickly has been."""
    dataset = datasets.get(context, reference)
    table = datasets.load_table(context, dataset)
    plan = make_plan(table, recipe, context.limits)
    if (needed := least_memory(plan)) > context.job_memory:
        raise Invalid(
            "too_large_for_memory",
            f"Training needs at least {needed:,} bytes, and a job may use {context.job_memory:,} "
            "(WOODLOT_JOB_MEMORY_BYTES). Ask for fewer trees, larger leaves or fewer features.",
        )
    if (validation := plan.recipe.validation).dataset is not None:
        second = datasets.get(context, validation.dataset)
        check_second_dataset(table, datasets.load_table(context, second), plan)
        validation.dataset = second.id
    return plan, {"dataset_id": dataset.id, "validation_dataset_id": validation.dataset}


def choices_of(plan: Plan) -> list[dict[str, Any]]:
    return [choice.model_dump() for choice in plan.chosen]


def plan_again(context: Context, table: Table, recipe: Recipe, job: Record) -> Plan:
    """A stored recipe has its defaults filled in, so only the job knows which were chosen."""
    chosen = tuple(Choice(**choice) for choice in job.facts.get("chosen", ()))
    return replace(make_plan(table, recipe, context.limits), chosen=chosen)


def columns_of(plan: Plan) -> dict[str, Any]:
    """What a model shows before it is trained."""
    facts = {"classes": plan.classes, "warnings": plan.notices, "chosen": choices_of(plan)}
    return {
        "algorithm": plan.recipe.algorithm,
        "recipe": plan.recipe.model_dump(mode="json"),
        "facts": facts,
    }


def submit(
    context: Context, dataset: str, name: str | None, recipe: Recipe, ticket: Ticket | None = None
) -> Record:
    plan, dataset_ids = checked_plan(context, dataset, recipe)
    with long_work.queued(context) as connection, models.adding(name):
        record = long_work.add(
            context,
            connection,
            MODELS,
            ticket,
            training_seconds(plan),
            name=name,
            **dataset_ids,
            **columns_of(plan),
        )
        if name:
            names.take(connection, name, record.id)
        return record


def find(context: Context, reference: str) -> Record:
    """By its id, its name, or the name of a deployment that serves it."""
    with context.db.read() as connection:
        revision = deployments.current(connection, [reference]).get(reference)
        return MODELS.get(connection, revision.model_id if revision else reference)


def load_tables(context: Context, model: Record) -> tuple[Table, Table | None]:
    """The training dataset, and the second dataset if there is one."""

    def load(dataset_id: str) -> Table:
        return datasets.load_table(context, datasets.get(context, dataset_id))

    second = model.validation_dataset_id
    return load(model.dataset_id), load(second) if second else None


def run(context: Context, attempt: jobs.Attempt, report: Report) -> None:
    began = time.perf_counter()
    record = long_work.get(context, MODELS, attempt.job_id)
    table, second = load_tables(context, record)
    plan = plan_again(context, table, Recipe.model_validate(record.recipe), record)
    trained = train(table, second, plan, context.threads, report)
    report("saving", 0.95)
    with staged(context, trained, began) as publish, context.db.write() as connection:
        if jobs.succeed(connection, attempt):
            publish(connection, record.id)


@contextmanager
def staged(
    context: Context, trained: Trained, began: float
) -> Iterator[Callable[[Connection, str], None]]:
    """Stores what training made, and gives the step that makes it a model's in one transaction."""
    artifact = trained.model.to_bytes()
    with (
        blobs.staged(context.db, [artifact]) as blob_id,
        blobs.staged(context.db, [trained.evidence.to_bytes()]) as evidence_id,
    ):

        def publish(connection: Connection, model_id: str) -> None:
            facts = _facts(trained, len(artifact), time.perf_counter() - began)
            MODELS.update(
                connection, model_id, blob_id=blob_id, evidence_blob_id=evidence_id, facts=facts
            )
            for staged_id in (blob_id, evidence_id):
                blobs.set_published(connection, staged_id, True)
            for name in ("metrics", "importance"):
                body = getattr(trained, name).model_dump_json().encode()
                models.put_document(connection, model_id, name, body)
            models.put_document(connection, model_id, "baseline", trained.baseline.to_bytes())

        yield publish


def _facts(trained: Trained, size: int, seconds: float) -> dict[str, Any]:
    """What a model shows of itself without its artifact being loaded."""
    headline = None
    for measured_on in ("oob", "validation"):
        if metrics := getattr(trained.metrics, measured_on):
            headline = {"measured_on": measured_on, **metrics.model_dump(include=HEADLINE)}
    features = trained.model.description.inputs.features
    calibration = trained.model.description.calibration
    return {
        "classes": trained.model.classes,
        "features": [FeatureView.of(feature).model_dump() for feature in features],
        "rows": trained.rows,
        "metrics": headline,
        "calibrated_by": calibration and calibration.method,
        "chosen": [choice.model_dump() for choice in trained.chosen],
        "size_bytes": size,
        "timings": trained.timings | {"total": round(seconds, 4)},
        "versions": {"python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
        "warnings": trained.notices,
    }


def delete(context: Context, reference: str) -> None:
    def check(connection: Connection, model_id: str) -> None:
        if deployed := deployments.naming(connection, model_id):
            detail = f"The model is used by a revision of the deployment {listed(deployed)}, "
            raise Conflict("in_use", detail + "so it must stay.")
        refuse_if_used("model", open_work_on(connection, "model", model_id))

    model_id = long_work.get(context, MODELS, reference).id
    long_work.delete(context, MODELS, model_id, check)
    context.models.changed(model_id)
