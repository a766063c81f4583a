"""Remembers what each Idempotency-Key created, in the transaction that created it."""

from collections.abc import Collection
from datetime import timedelta
from typing import NamedTuple

import sqlalchemy as sa

from service.errors import Conflict, Invalid
from service.store import lookup, scrubbing
from service.store.database import Connection, Database
from service.store.tables import idempotency_keys, now

KEPT_FOR = timedelta(days=30)
SWEPT_AT_ONCE = 500
ERASED = ""  # In place of a fingerprint.


class KeyUse(NamedTuple):
    """An Idempotency-Key, with who sent it and with what."""

    key_id: str  # Of the API key. Each has its own set of idempotency keys.
    key: str
    fingerprint: str  # Of the request.


def _is(use: KeyUse) -> sa.ColumnElement[bool]:
    return (idempotency_keys.c.key_id == use.key_id) & (idempotency_keys.c.key == use.key)


def record(use: KeyUse, connection: Connection, created: str) -> None:
    with lookup.on_conflict(Conflict("repeated", "That Idempotency-Key has just been used.")):
        connection.execute(idempotency_keys.insert().values(**use._asdict(), created=created))


def created_by(connection: Connection, use: KeyUse) -> str | None:
    if (found := connection.execute(sa.select(idempotency_keys).where(_is(use))).first()) is None:
        return None
    if found.fingerprint == ERASED:
        detail = f"That Idempotency-Key made {found.created}, whose applicant has been erased, so "
        raise Conflict("request_erased", detail + "it cannot be told if this is the same request.")
    if found.fingerprint != use.fingerprint:
        detail = "That Idempotency-Key came before with another request. Use a new key for each."
        raise Invalid("idempotency_key_reused", detail)
    return str(found.created)


def erase_fingerprints(connection: Connection, created: Collection[str]) -> None:
    """A hash of a few guessable values gives them away. The key stays taken."""
    change = idempotency_keys.update().where(idempotency_keys.c.created.in_(created))
    connection.execute(change.values(fingerprint=ERASED))


def forget(connection: Connection, created: str) -> None:
    """Frees the key that made something which has been deleted."""
    if connection.execute(
        idempotency_keys.delete().where(idempotency_keys.c.created == created)
    ).rowcount:
        scrubbing.request(connection, idempotency_keys)


def release(connection: Connection, use: KeyUse, created: str) -> None:
    """Frees a key whose thing turns out to be gone, unless a twin request has used it again."""
    connection.execute(
        idempotency_keys.delete().where(_is(use), idempotency_keys.c.created == created)
    )


def sweep(db: Database) -> None:
    """A few at a time, so that other writers get their turn."""
    names = (idempotency_keys.c.key_id, idempotency_keys.c.key)
    expired = (
        sa.select(*names)
        .where(idempotency_keys.c.created_at < now() - KEPT_FOR)
        .limit(SWEPT_AT_ONCE)
    )
    n_removed = SWEPT_AT_ONCE
    while n_removed == SWEPT_AT_ONCE:
        with db.write_step() as connection:
            removal = idempotency_keys.delete().where(sa.tuple_(*names).in_(expired))
            n_removed = connection.execute(removal).rowcount
