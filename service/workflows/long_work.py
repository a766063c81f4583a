"""What models, batches and all other long work have in common, once they have been asked for."""

from service.errors import Conflict
from service.store import blobs, jobs
from service.store.database import Connection, Record
from service.store.jobs import Resource
from service.store.lookup import Page, Paging
from service.workflows.context import Context


def get(context: Context, resource: Resource, reference: str) -> Record:
    with context.db.read() as connection:
        return resource.get(connection, reference)


def page(
    context: Context, resource: Resource, paging: Paging, status: str | None, **values: str | None
) -> Page:
    with context.db.read() as connection:
        return resource.page(connection, paging, status, **values)


def is_open(context: Context, job_id: str) -> bool:
    with context.db.read() as connection:
        return jobs.is_open(connection, job_id)


def cancel(context: Context, resource: Resource, reference: str) -> Record:
    with context.db.write() as connection:
        job_id = resource.get(connection, reference).id
        jobs.cancel(connection, job_id)
        record = resource.get(connection, job_id)
    if record.status != "cancelled":
        detail = f"The {resource.kind} has ended already: its status is {record.status}."
        raise Conflict("already_ended", detail)
    return record


def discard(connection: Connection, resource: Resource, job_id: str) -> str | None:
    """Deletes the work, and returns its blob for removal after the commit."""
    jobs.cancel(connection, job_id)  # First, so that a worker cannot publish in between.
    blob_id: str | None = getattr(resource.get(connection, job_id), "blob_id", None)
    jobs.delete(connection, job_id)
    blobs.set_published(connection, blob_id, False)
    return blob_id


def delete(context: Context, resource: Resource, reference: str) -> None:
    with context.db.write() as connection:
        blob_id = discard(connection, resource, resource.get(connection, reference).id)
    blobs.remove_unpublished(context.db, blob_id)
