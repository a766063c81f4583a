"""Queries on models and their documents.

A document is a named piece of data that belongs to a model: its metrics, importance and drift
reference, which training writes, or a curve, plot or report that was cached on request.
"""

from collections.abc import Collection
from contextlib import AbstractContextManager

import sqlalchemy as sa

from service.errors import Conflict, NotFound
from service.store import lookup, names
from service.store.database import Connection
from service.store.tables import documents, models

REPORT = "report.html"  # How the names of a model's stored reports begin.
DRIFT_REFERENCE = "baseline"  # The document's name in existing databases, so it must stay.
SCORECARD_BASELINE = "scorecard.json"
# The limit on one model's cached documents. Beyond it, plots are drawn again on every request.
MOST_DOCUMENT_BYTES = 8 * 2**20


def adding(name: str | None) -> AbstractContextManager[None]:
    """Wraps the insertion of a model, to report a taken name or a deleted dataset as a refusal."""
    gone = Conflict("dataset_deleted", "The dataset has just been deleted.")
    return lookup.on_conflict(names.taken(name) if name else gone)


def resolve(connection: Connection, references: Collection[str]) -> dict[str, str]:
    """Maps the id and the name of each model that is referred to, if it exists, to its id."""
    is_named = models.c.id.in_(references) | models.c.name.in_(references)
    rows = connection.execute(sa.select(models.c.id, models.c.name).where(is_named))
    return {reference: model.id for model in rows for reference in model if reference}


def put_document(connection: Connection, model_id: str, name: str, body: bytes) -> None:
    """Stores a document. Raises `Conflict` if the model already has one of that name."""
    with lookup.on_conflict(Conflict("exists", "The document is there already.")):
        connection.execute(documents.insert().values(model_id=model_id, name=name, body=body))


def has_room_for(connection: Connection, model_id: str, name: str, body: bytes) -> bool:
    """Whether a document fits in the model's allowance for cached ones. A report always fits.

    Cached documents are recognised by their names, which end in `?` and a hash of their options.
    """
    size = sa.func.sum(sa.func.length(documents.c.body))
    are_cached = (documents.c.model_id == model_id) & documents.c.name.contains("?")
    cached_bytes = connection.scalar(sa.select(size).where(are_cached)) or 0
    return name.startswith(REPORT) or cached_bytes + len(body) <= MOST_DOCUMENT_BYTES


def get_document(connection: Connection, model_id: str, name: str) -> bytes | None:
    """The body of a model's document, or None if it has none of that name."""
    is_wanted = (documents.c.model_id == model_id) & (documents.c.name == name)
    body: bytes | None = connection.scalar(sa.select(documents.c.body).where(is_wanted))
    return body


def required_document(connection: Connection, model_id: str, name: str) -> bytes:
    """A document that training wrote. If it is missing, the model must have been deleted."""
    if (body := get_document(connection, model_id, name)) is None:
        raise NotFound("model_not_found", "The model has just been deleted.")
    return body
