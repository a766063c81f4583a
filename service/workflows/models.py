"""Asking for a model, training it in a worker, and reading or deleting it."""

import platform
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any

from service.errors import Conflict, Invalid, listed
from service.ml.features.matrices import factors_among
from service.ml.training.plan import Plan, choose_features, columns_to_plan, least_memory, make_plan
from service.ml.training.recipe import Recipe, Validation
from service.ml.training.train import TrainingResult, check_second_dataset, train
from service.reading.columns import StoredColumn
from service.reading.table import Table
from service.runtime.progress import StageReporter
from service.store import attempts, blobs, deployments, models, names
from service.store.attempts import Attempt
from service.store.database import Connection
from service.store.facts import FeatureView, Headline, ModelFacts, RowCounts
from service.store.leaderboards import ranking_columns
from service.store.paging import Page, Paging
from service.store.records import StoredDataset, StoredModel, StoredSearch
from service.store.resources import MODELS
from service.store.usage import open_jobs_using, refuse_if_used
from service.workflows import datasets, jobs
from service.workflows.context import Context
from service.workflows.idempotency import IdempotencyKey, Remember, create_once
from service.workflows.jobs.effort import training_seconds

# The packages whose versions are recorded with each model.
LIBRARIES = ("woodlot", "scikit-learn", "numpy", "numba", "polars")


def checked_plan(context: Context, reference: str, recipe: Recipe) -> tuple[Plan, dict[str, Any]]:
    """Makes a training plan, and runs every check that is quick enough for a request.

    Returns the plan, and the values of the columns `dataset_id` and `validation_dataset_id`.
    """
    dataset = datasets.get(context, reference)
    plan = make_plan(
        datasets.load_columns(context, dataset, columns_to_plan(recipe)), recipe, context.limits
    )
    if (needed := least_memory(plan)) > context.job_memory:
        raise Invalid(
            "too_large_for_memory",
            f"Training needs at least {needed:,} bytes, and a job may use {context.job_memory:,} "
            "(WOODLOT_JOB_MEMORY_BYTES). Ask for fewer trees, larger leaves or fewer features.",
        )
    if (validation := plan.recipe.validation).dataset is not None:
        second = datasets.get(context, validation.dataset)
        factors = [c.name for c in factors_among(plan.columns, plan.recipe.categorical)]
        table = datasets.load_columns(context, dataset, factors)
        check_second_dataset(table, datasets.load_table(context, second), plan)
        validation.dataset = second.id
    return plan, {"dataset_id": dataset.id, "validation_dataset_id": validation.dataset}


def default_plan(context: Context, dataset: StoredDataset, target: str) -> Plan:
    """The classes, event and warnings that a request would get if it named only this target.

    If that would leave no feature, the plan includes those that are left out, so that a form can
    still offer them.
    """
    recipe = Recipe(target=target, validation=Validation(method="none"))
    table = datasets.load_columns(context, dataset, [target])
    features, left_out = choose_features(table.info, recipe)
    if features:
        return make_plan(table, recipe, context.limits)
    recipe = recipe.model_copy(update={"include": [warning["column"] for warning in left_out]})
    plan = make_plan(table, recipe, context.limits)
    return replace(plan, notices=left_out + [w for w in plan.notices if w not in left_out])


def default_features(dataset: StoredDataset, target: str) -> list[StoredColumn]:
    """The features that such a request would get, perhaps none. No row is read."""
    return choose_features(datasets.info_of(dataset), Recipe(target=target))[0]


def plan_again(
    context: Context, table: Table, recipe: Recipe, job: StoredModel | StoredSearch
) -> Plan:
    """Rebuilds the plan of a queued job, with the choices that were made when it was submitted.

    A stored recipe has its defaults filled in, so only the job's facts say which values were chosen
    automatically.
    """
    return replace(make_plan(table, recipe, context.limits), chosen=tuple(job.facts.chosen))


def columns_of(plan: Plan) -> dict[str, Any]:
    """The values that a model's row has before it is trained."""
    facts = ModelFacts(classes=plan.classes, warnings=plan.notices, chosen=list(plan.chosen))
    return {
        "algorithm": plan.recipe.algorithm,
        "recipe": plan.recipe,
        "facts": facts,
        **ranking_columns(plan.recipe.target, facts),
    }


def submit(
    context: Context,
    dataset: str,
    name: str | None,
    recipe: Recipe,
    key: IdempotencyKey | None = None,
) -> StoredModel:
    """Checks a request against its dataset, and queues the training."""

    def create(remember: Remember) -> StoredModel:
        plan, dataset_ids = checked_plan(context, dataset, recipe)
        with jobs.queued(context) as connection, models.adding(name):
            record = jobs.add(
                context,
                connection,
                MODELS,
                remember,
                training_seconds(plan),
                name=name,
                **dataset_ids,
                **columns_of(plan),
            )
            if name:
                names.take(connection, name, record.id)
            return record

    return create_once(context, key, create, partial(jobs.get, context, MODELS))


def page(
    context: Context,
    paging: Paging,
    status: str | None,
    dataset: str | None,
    algorithm: str | None,
    name: str | None,
) -> Page[StoredModel]:
    """One page of models, newest first, filtered by each argument that is not None."""
    dataset_id = dataset and datasets.get(context, dataset).id
    return jobs.page(
        context, MODELS, paging, status, dataset_id=dataset_id, algorithm=algorithm, name=name
    )


def find(context: Context, reference: str) -> StoredModel:
    """Finds a model by its id, its name, or the name of a deployment that serves it."""
    with context.db.read() as connection:
        revision = deployments.current(connection, [reference]).get(reference)
        return MODELS.get(connection, revision.model_id if revision else reference)


def request_of(model: StoredModel) -> dict[str, Any]:
    """The body of a request that would train this model again."""
    return {"dataset": model.dataset_id, **model.recipe.model_dump(exclude_unset=True)}


def load_tables(context: Context, model: StoredModel | StoredSearch) -> tuple[Table, Table | None]:
    """The training dataset, and the second dataset if there is one."""

    def load(dataset_id: str) -> Table:
        return datasets.load_table(context, datasets.get(context, dataset_id))

    second = model.validation_dataset_id
    return load(model.dataset_id), load(second) if second else None


def run(context: Context, attempt: Attempt, report: StageReporter) -> None:
    """Runs a training job, and stores the model unless the attempt has lost the job meanwhile."""
    began = time.perf_counter()
    record = jobs.get(context, MODELS, attempt.job_id)
    table, second = load_tables(context, record)
    plan = plan_again(context, table, Recipe.model_validate(record.recipe.model_dump()), record)
    trained = train(table, second, plan, context.threads, report, table.parts.clear)
    report("saving", 0.95)
    with staged(context, trained, began) as publish, context.db.write() as connection:
        if attempts.succeed(connection, attempt):
            publish(connection, record.id)


@contextmanager
def staged(
    context: Context, trained: TrainingResult, began: float
) -> Iterator[Callable[[Connection, str], None]]:
    """Writes a trained model's blobs, and yields `publish(connection, model_id)`.

    That function attaches the blobs, facts and documents to a model's row, in the caller's
    transaction. If it is not called, the blobs are removed. `began` is the `perf_counter` time from
    which the total duration is measured.
    """
    artifact = trained.model.to_bytes()
    with (
        blobs.staged(context.db, [artifact]) as blob_id,
        blobs.staged(context.db, [trained.saved_scores.to_bytes()]) as saved_scores_id,
    ):

        def publish(connection: Connection, model_id: str) -> None:
            facts = _facts(trained, len(artifact), time.perf_counter() - began)
            MODELS.update(
                connection,
                model_id,
                blob_id=blob_id,
                evidence_blob_id=saved_scores_id,
                facts=facts,
                **ranking_columns(trained.model.description.target.name, facts),
            )
            for staged_id in (blob_id, saved_scores_id):
                blobs.publish(connection, staged_id)
            for name in ("metrics", "importance"):
                body = getattr(trained, name).model_dump_json().encode()
                models.put_document(connection, model_id, name, body)
            models.put_document(
                connection, model_id, models.DRIFT_REFERENCE, trained.drift_reference.to_bytes()
            )

        yield publish


def _facts(trained: TrainingResult, size: int, seconds: float) -> ModelFacts:
    headline = None
    # Validation metrics are the more trustworthy, so they win if both exist.
    for measured_on in ("oob", "validation"):
        if metrics := getattr(trained.metrics, measured_on):
            headline = Headline.model_validate({"measured_on": measured_on, **dict(metrics)})
    description = trained.model.description
    return ModelFacts(
        classes=trained.model.classes,
        features=list(map(FeatureView.of, description.inputs.features)),
        rows=RowCounts(**trained.rows),
        metrics=headline,
        calibrated_by=description.calibration and description.calibration.method,
        chosen=list(trained.chosen),
        members=list(trained.members) or None,
        size_bytes=size,
        timings=trained.timings | {"total": round(seconds, 4)},
        versions={"python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
        warnings=trained.notices,
    )


def delete(context: Context, reference: str) -> None:
    """Deletes a model. Refuses if any revision of a deployment, or an open job, uses it."""

    def check(connection: Connection, model_id: str) -> None:
        if deployed := deployments.using_model(connection, model_id):
            detail = f"The model is used by a revision of the deployment {listed(deployed)}, "
            raise Conflict("in_use", detail + "so it must stay.")
        refuse_if_used("model", open_jobs_using(connection, "model", model_id))

    model_id = jobs.get(context, MODELS, reference).id
    jobs.delete(context, MODELS, model_id, check)
    context.models.invalidate(model_id)
