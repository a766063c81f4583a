"""Queries on datasets."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from service.errors import Conflict
from service.store import blobs, lookup, scrubbing, tickets
from service.store.database import Connection, Record
from service.store.models import REPORT
from service.store.resources import open_work_on, refuse_if_used
from service.store.tables import datasets, documents, models, now


def check_name_is_free(connection: Connection, name: str | None) -> None:
    if name and connection.scalar(sa.select(datasets.c.id).where(datasets.c.name == name)):
        raise lookup.name_taken("dataset", name)


def add(connection: Connection, name: str | None, blob_id: str, **values: Any) -> Record:
    dataset_id = lookup.new_id("ds")
    with lookup.on_conflict(lookup.name_taken("dataset", name)):
        row = {"id": dataset_id, "name": name, "blob_id": blob_id, **values}
        connection.execute(datasets.insert().values(row))
    blobs.set_published(connection, blob_id, True)
    return get(connection, dataset_id)


def get(connection: Connection, reference: str) -> Record:
    query = sa.select(datasets).where(lookup.is_called(datasets, reference))
    return lookup.one(connection, query, "dataset", reference)


def page(connection: Connection, paging: lookup.Paging, name: str | None) -> lookup.Page:
    query = lookup.having(sa.select(datasets), datasets, name=name)
    return lookup.newest_first(connection, query, datasets, paging)


def delete(connection: Connection, dataset: Record) -> None:
    uses = (models.c.dataset_id == dataset.id) | (models.c.validation_dataset_id == dataset.id)
    users = connection.scalars(sa.select(models.c.id).where(uses).order_by(models.c.id)).all()
    refuse_if_used("dataset", sorted({*users, *open_work_on(connection, "dataset", dataset.id)}))
    with lookup.on_conflict(Conflict("in_use", "The dataset has just been put to use.")):
        connection.execute(datasets.delete().where(datasets.c.id == dataset.id))
    blobs.set_published(connection, dataset.blob_id, False)
    tickets.forget(connection, dataset.id)
    scrubbing.request(connection, datasets)


def erase(connection: Connection, dataset: Record, info: dict[str, Any]) -> None:
    refuse_if_used("dataset", open_work_on(connection, "dataset", dataset.id))
    erased = {"blob_id": None, "info": info, "erased_at": dataset.erased_at or now()}
    connection.execute(datasets.update().where(datasets.c.id == dataset.id).values(erased))
    blobs.set_published(connection, dataset.blob_id, False)
    # A model's report repeats its dataset's warnings, and those quote cells.
    its_models = sa.select(models.c.id).where(models.c.dataset_id == dataset.id)
    is_report = documents.c.name.startswith(REPORT) & documents.c.model_id.in_(its_models)
    connection.execute(documents.delete().where(is_report))
    scrubbing.request(connection, datasets, documents)


def erased_at(connection: Connection, dataset_id: str) -> datetime | None:
    """Keeps the rows from being erased until the caller's transaction ends."""
    query = sa.select(datasets.c.erased_at).where(datasets.c.id == dataset_id)
    moment: datetime | None = connection.scalar(query.with_for_update(read=True))
    return moment
