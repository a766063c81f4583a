"""Queueing, finding, cancelling and deleting jobs: models, searches, evaluations and batches.

This file has what the API needs. `effort` estimates a job's duration for its place in the queue,
and `running` is what a worker calls to run it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from service.errors import Conflict, Overloaded
from service.store import blobs, idempotency, jobs, scrubbing, space
from service.store.database import Connection
from service.store.lookup import on_conflict
from service.store.paging import Page, Paging
from service.store.resources import MODELS, Job, JobResource
from service.workflows.context import Context
from service.workflows.idempotency import Remember


@contextmanager
def queued(context: Context) -> Iterator[Connection]:
    """Opens a transaction in which to `add` a job, and wakes the local worker once it commits."""
    with context.db.write() as connection:
        yield connection
    context.wake_worker()


def add(
    context: Context,
    connection: Connection,
    resource: JobResource[Job],
    remember: Remember,
    seconds: float,
    **values: Any,
) -> Job:
    """Queues a job. `seconds` is its estimated duration, by which short jobs go first."""
    if jobs.count_queued(connection) >= (max_queue := context.settings.max_queue):
        detail = f"{max_queue:,} jobs are waiting already (WOODLOT_MAX_QUEUE). Try again later."
        raise Overloaded("queue_full", detail)
    job_id = resource.add(connection, **values)
    remember(connection, job_id)
    context.queue.put(connection, job_id, seconds)
    return resource.get(connection, job_id)


def get(context: Context, resource: JobResource[Job], reference: str) -> Job:
    """Finds a job's record by its id, or a model's by its name too, or raises `NotFound`."""
    with context.db.read() as connection:
        return resource.get(connection, reference)


def page(
    context: Context,
    resource: JobResource[Job],
    paging: Paging,
    status: str | None,
    **values: str | None,
) -> Page[Job]:
    """One page of jobs, newest first, filtered by the status and values that are not None."""
    with context.db.read() as connection:
        return resource.page(connection, paging, status, **values)


def page_of_model(
    context: Context,
    resource: JobResource[Job],
    paging: Paging,
    status: str | None,
    model: str | None,
) -> Page[Job]:
    """Like `page`, optionally filtered by the id or name of the model that the jobs use."""
    return page(
        context, resource, paging, status, model_id=model and get(context, MODELS, model).id
    )


def counts(context: Context) -> list[tuple[str, str, int]]:
    """The number of jobs of each kind and status, as (kind, status, count)."""
    with context.db.read() as connection:
        return jobs.counts(connection)


def is_open(context: Context, job_id: str) -> bool:
    """Whether the job exists and is queued or running."""
    with context.db.read() as connection:
        return jobs.is_open(connection, job_id)


def cancel(context: Context, resource: JobResource[Job], reference: str) -> Job:
    """Cancels a job and returns its record. Raises `Conflict` if it has finished or failed."""
    with context.db.write() as connection:
        job_id = resource.get(connection, reference).id
        jobs.cancel(connection, job_id)
        record = resource.get(connection, job_id)
    if record.status != "cancelled":
        detail = f"The {resource.kind} has ended already: its status is {record.status}."
        raise Conflict("already_ended", detail)
    return record


def delete(
    context: Context,
    resource: JobResource[Job],
    reference: str,
    check: Callable[[Connection, str], None] | None = None,
) -> None:
    """Stops a job and removes everything that it stored.

    `check` is called with the job's id inside the transaction, and can raise to prevent this.
    """
    space.make_room_to_delete(context.db)
    with context.db.write() as connection:
        job_id = resource.get(connection, reference).id
        # Cancel first, so that a worker cannot publish results during the deletion.
        jobs.cancel(connection, job_id)
        if check:
            check(connection, job_id)
        blob_ids = resource.get(connection, job_id).blob_ids
        with on_conflict(Conflict("in_use", f"The {resource.kind} has just been put to use.")):
            jobs.delete(connection, job_id)
        idempotency.forget(connection, job_id)
        scrubbing.request(connection, resource.table)
        for blob_id in blob_ids:
            blobs.abandon(connection, blob_id)
    blobs.sweep(context.db)  # This also takes the input of a batch that has only just ended.
    scrubbing.finish(context.db)
