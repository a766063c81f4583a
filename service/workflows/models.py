"""Asking for a model, training it in a worker, and reading or deleting it."""

import platform
import time
from importlib.metadata import version
from typing import Any

from service.errors import Conflict, NotFound, listed
from service.ml.data.schema import FeatureView
from service.ml.data.table import Table
from service.ml.plan import make_plan
from service.ml.recipe import Recipe
from service.ml.train import Report, Trained, check_second_dataset, train
from service.store import blobs, jobs, models
from service.store.batches import BATCHES
from service.store.database import Record
from service.store.models import MODELS
from service.workflows import datasets, long_work
from service.workflows.context import Context
from service.workflows.model_cache import require_ready

LIBRARIES = ("woodlot", "scikit-learn", "numpy", "numba", "polars")
HEADLINE = {"rows", "auc", "auc_ci", "accuracy", "log_loss"}


def submit(context: Context, dataset_reference: str, name: str | None, recipe: Recipe) -> Record:
    dataset = datasets.get(context, dataset_reference)
    table = datasets.load_table(context, dataset)
    plan = make_plan(table, recipe, context.limits)
    validation = plan.recipe.validation
    if validation.dataset is not None:
        second = datasets.get(context, validation.dataset)
        check_second_dataset(table, datasets.load_table(context, second), plan)
        validation.dataset = second.id
    with context.db.write() as connection:
        model_id = models.add(
            connection,
            name,
            algorithm=recipe.algorithm,
            dataset_id=dataset.id,
            validation_dataset_id=validation.dataset,
            recipe=plan.recipe.model_dump(mode="json"),
            facts={"classes": plan.classes, "warnings": plan.notices},
        )
        context.queue.put(connection, model_id)
        record = MODELS.get(connection, model_id)
    context.wake_worker()
    return record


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
    plan = make_plan(table, Recipe.model_validate(record.recipe), context.limits)
    trained = train(table, second, plan, context.threads, report)
    report("saving", 0.95)
    artifact = trained.model.to_bytes()
    with blobs.staged(context.db, [artifact]) as blob_id, context.db.write() as connection:
        if not jobs.succeed(connection, attempt):
            return
        blobs.set_published(connection, blob_id, True)
        facts = _facts(trained, len(artifact), time.perf_counter() - began)
        MODELS.update(connection, record.id, blob_id=blob_id, facts=facts)
        for name, document in (("metrics", trained.metrics), ("importance", trained.importance)):
            models.put_document(connection, record.id, name, document.model_dump_json().encode())


def _facts(trained: Trained, size: int, seconds: float) -> dict[str, Any]:
    """What a model shows of itself without its artifact being loaded."""
    headline = None
    for measured_on in ("oob", "validation"):
        if metrics := getattr(trained.metrics, measured_on):
            headline = {"measured_on": measured_on, **metrics.model_dump(include=HEADLINE)}
    features = trained.model.description.inputs.features
    return {
        "classes": trained.model.classes,
        "features": [FeatureView.of(feature).model_dump() for feature in features],
        "rows": trained.rows,
        "metrics": headline,
        "size_bytes": size,
        "timings": trained.timings | {"total": round(seconds, 4)},
        "versions": {"python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
        "warnings": trained.notices,
    }


def document(context: Context, reference: str, name: str) -> bytes:
    with context.db.read() as connection:
        record = require_ready(MODELS.get(connection, reference))
        if (body := models.get_document(connection, record.id, name)) is None:
            raise NotFound("model_not_found", "The model has just been deleted.")
    return body


def delete(context: Context, reference: str) -> None:
    with context.db.write() as connection:
        model_id = MODELS.get(connection, reference).id
        if users := BATCHES.open_ids(connection, model_id=model_id):
            detail = f"The model is used by {listed(users)}. Wait for those, or cancel them."
            raise Conflict("in_use", detail)
        blob_id = long_work.discard(connection, MODELS, model_id)
    context.models.changed()
    blobs.remove_unpublished(context.db, blob_id)
