"""Queries on datasets."""

from datetime import datetime
from typing import TypeVar

import sqlalchemy as sa

from service.errors import Conflict
from service.reading.columns import Summary
from service.reading.table import TableInfo, TableSummary
from service.store import blobs, idempotency, lookup, scrubbing
from service.store.database import Connection
from service.store.models import REPORT
from service.store.paging import Page, Paging
from service.store.records import StoredDataset
from service.store.tables import datasets, documents, models, now
from service.store.usage import open_jobs_using, refuse_if_used

Info = TypeVar("Info", bound=TableSummary)


def check_name_is_free(connection: Connection, name: str | None) -> None:
    """Raises `Conflict` if a dataset already has this name."""
    if name and connection.scalar(sa.select(datasets.c.id).where(datasets.c.name == name)):
        raise lookup.name_taken("dataset", name)


def add(
    connection: Connection, name: str | None, blob_id: str, sha256: str, size: int, info: TableInfo
) -> StoredDataset:
    """Inserts a dataset, and publishes the staged blob that holds its rows."""
    dataset_id = lookup.new_id("ds")
    with lookup.on_conflict(lookup.name_taken("dataset", name)):
        connection.execute(
            datasets.insert().values(
                id=dataset_id, name=name, blob_id=blob_id, sha256=sha256, size=size, info=info
            )
        )
    blobs.publish(connection, blob_id)
    return get(connection, dataset_id)


def add_without_rows(connection: Connection, sha256: str, size: int, info: TableSummary) -> str:
    """Records what an imported model was trained on, as a dataset whose rows are erased."""
    dataset_id = lookup.new_id("ds")
    values = {"id": dataset_id, "sha256": sha256, "size": size, "info": info, "erased_at": now()}
    connection.execute(datasets.insert().values(values))
    return dataset_id


def without_values(info: Info) -> Info:
    """A dataset's description with nothing that quotes a cell."""
    blank = {"summary": Summary(), "respelled": {}}
    columns = [column.model_copy(update=blank) for column in info.columns]
    return info.model_copy(update={"columns": columns, "warnings": []})


def get(connection: Connection, reference: str) -> StoredDataset:
    """Finds a dataset by its id or name, or raises `NotFound`."""
    query = sa.select(datasets).where(lookup.matches_reference(datasets, reference))
    return lookup.one(connection, query, StoredDataset, "dataset", reference)


def page(
    connection: Connection, paging: Paging, name: str | None, search: str | None
) -> Page[StoredDataset]:
    """One page of datasets, newest first, optionally filtered by their name or a part of it."""
    query = lookup.search(sa.select(datasets), datasets, search)
    query = lookup.filter_by(query, datasets, name=name)
    return lookup.newest_first(connection, query, StoredDataset, datasets, paging)


def delete(connection: Connection, dataset: StoredDataset) -> None:
    """Deletes a dataset and unpublishes its blob. Refuses if a model or an open job uses it."""
    uses = (models.c.dataset_id == dataset.id) | (models.c.validation_dataset_id == dataset.id)
    users = connection.scalars(sa.select(models.c.id).where(uses).order_by(models.c.id)).all()
    refuse_if_used("dataset", sorted({*users, *open_jobs_using(connection, "dataset", dataset.id)}))
    with lookup.on_conflict(Conflict("in_use", "The dataset has just been put to use.")):
        connection.execute(datasets.delete().where(datasets.c.id == dataset.id))
    blobs.abandon(connection, dataset.blob_id)
    idempotency.forget(connection, dataset.id)
    scrubbing.request(connection, datasets)


def erase(connection: Connection, dataset: StoredDataset) -> None:
    """Removes a dataset's rows and everything that quotes them.

    The columns' names, types and counts remain, as a record of what its models were trained on.
    """
    info = without_values(dataset.info)
    refuse_if_used("dataset", open_jobs_using(connection, "dataset", dataset.id))
    erased = {"blob_id": None, "info": info, "erased_at": dataset.erased_at or now()}
    connection.execute(datasets.update().where(datasets.c.id == dataset.id).values(erased))
    blobs.abandon(connection, dataset.blob_id)
    # A model's report repeats its dataset's warnings, and those quote cells.
    its_models = sa.select(models.c.id).where(models.c.dataset_id == dataset.id)
    is_report = documents.c.name.startswith(REPORT) & documents.c.model_id.in_(its_models)
    connection.execute(documents.delete().where(is_report))
    scrubbing.request(connection, datasets, documents)


def erased_at(connection: Connection, dataset_id: str) -> datetime | None:
    """When the rows were erased, if ever. Blocks an erasure until the caller's transaction ends."""
    query = sa.select(datasets.c.erased_at).where(datasets.c.id == dataset_id)
    moment: datetime | None = connection.scalar(query.with_for_update(read=True))
    return moment
