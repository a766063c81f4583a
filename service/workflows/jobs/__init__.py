"""Queueing, finding, cancelling and deleting jobs: models, searches, evaluations and batches."""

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
    """A transaction in which to `add` a job. Once it commits, a worker in this process is woken."""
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
    """Queues a job. `seconds` is a guess of how long it will take, so that short ones go first."""
    if jobs.count_queued(connection) >= (most := context.settings.max_queue):
        detail = f"{most:,} jobs are waiting already (WOODLOT_MAX_QUEUE). Try again later."
        raise Overloaded("queue_full", detail)
    job_id = resource.add(connection, **values)
    remember(connection, job_id)
    context.queue.put(connection, job_id, seconds)
    return resource.get(connection, job_id)


def get(context: Context, resource: JobResource[Job], reference: str) -> Job:
    with context.db.read() as connection:
        return resource.get(connection, reference)


def page(
    context: Context,
    resource: JobResource[Job],
    paging: Paging,
    status: str | None,
    **values: str | None,
) -> Page[Job]:
    with context.db.read() as connection:
        return resource.page(connection, paging, status, **values)


def page_of_model(
    context: Context,
    resource: JobResource[Job],
    paging: Paging,
    status: str | None,
    model: str | None,
) -> Page[Job]:
    return page(
        context, resource, paging, status, model_id=model and get(context, MODELS, model).id
    )


def counts(context: Context) -> list[tuple[str, str, int]]:
    with context.db.read() as connection:
        return jobs.counts(connection)


def is_open(context: Context, job_id: str) -> bool:
    with context.db.read() as connection:
        return jobs.is_open(connection, job_id)


def cancel(context: Context, resource: JobResource[Job], reference: str) -> Job:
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
    """Stops the job and removes all that it stored, unless `check`, given its id, refuses."""
    space.make_room_to_delete(context.db)
    with context.db.write() as connection:
        job_id = resource.get(connection, reference).id
        jobs.cancel(connection, job_id)  # First, so that a worker cannot publish in between.
        if check:
            check(connection, job_id)
        blob_ids = resource.get(connection, job_id).blob_ids
        with on_conflict(Conflict("in_use", f"The {resource.kind} has just been put to use.")):
            jobs.delete(connection, job_id)
        idempotency.forget(connection, job_id)
        scrubbing.request(connection, resource.table)
        for blob_id in blob_ids:
            blobs.set_published(connection, blob_id, False)
    for blob_id in blob_ids:
        blobs.remove_unpublished(context.db, blob_id)
    scrubbing.finish(context.db)
