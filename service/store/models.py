"""Queries on models and their documents."""

from collections.abc import Collection
from contextlib import AbstractContextManager

import sqlalchemy as sa

from service.errors import Conflict, NotFound
from service.store import lookup, names
from service.store.database import Connection
from service.store.tables import documents, models

REPORT = "report.html"  # How the names of a model's stored reports begin.
DRIFT_REFERENCE = "baseline"  # The name under which released models store it.
MOST_DOCUMENT_BYTES = 8 * 2**20  # Of one model. Past that, plots are drawn afresh each time.


def adding(name: str | None) -> AbstractContextManager[None]:
    """Explains the two constraints that a new model can break."""
    gone = Conflict("dataset_deleted", "The dataset has just been deleted.")
    return lookup.on_conflict(names.taken(name) if name else gone)


def resolve(connection: Connection, references: Collection[str]) -> dict[str, str]:
    """The model id that each of these ids and names stands for now."""
    is_named = models.c.id.in_(references) | models.c.name.in_(references)
    found = connection.execute(sa.select(models.c.id, models.c.name).where(is_named))
    return {reference: model.id for model in found for reference in model if reference}


def put_document(connection: Connection, model_id: str, name: str, body: bytes) -> None:
    with lookup.on_conflict(Conflict("exists", "The document is there already.")):
        connection.execute(documents.insert().values(model_id=model_id, name=name, body=body))


def has_room_for(connection: Connection, model_id: str, name: str, body: bytes) -> bool:
    """For what can be made again, and is stored under its name and a hash of its options."""
    size = sa.func.sum(sa.func.length(documents.c.body))
    are_cached = (documents.c.model_id == model_id) & documents.c.name.contains("?")
    stored = connection.scalar(sa.select(size).where(are_cached)) or 0
    return name.startswith(REPORT) or stored + len(body) <= MOST_DOCUMENT_BYTES


def get_document(connection: Connection, model_id: str, name: str) -> bytes | None:
    is_it = (documents.c.model_id == model_id) & (documents.c.name == name)
    body: bytes | None = connection.scalar(sa.select(documents.c.body).where(is_it))
    return body


def required_document(connection: Connection, model_id: str, name: str) -> bytes:
    """One that training wrote."""
    if (body := get_document(connection, model_id, name)) is None:
        raise NotFound("model_not_found", "The model has just been deleted.")
    return body
