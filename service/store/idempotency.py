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
ERASED = ""  # Replaces the fingerprint of a request whose applicant has been erased.


_INSERT = idempotency_keys.insert()


class KeyUse(NamedTuple):
    """An Idempotency-Key, with its sender and the request that it came with."""

    key_id: str  # The API key's id. Each API key has its own set of idempotency keys.
    key: str
    fingerprint: str  # A hash of the request.


def _matches(use: KeyUse) -> sa.ColumnElement[bool]:
    return (idempotency_keys.c.key_id == use.key_id) & (idempotency_keys.c.key == use.key)


def record(use: KeyUse, connection: Connection, created: str) -> None:
    """Stores the id of what a request created. Raises `Conflict` if the key is already in use."""
    with lookup.on_conflict(Conflict("repeated", "That Idempotency-Key has just been used.")):
        connection.execute(_INSERT, use._asdict() | {"created": created})


def created_by(connection: Connection, use: KeyUse) -> str | None:
    """The id of what this key created earlier, or None if the key is new.

    Raises if the key came with a different request, or if an erasure makes that impossible to tell.
    """
    if (
        earlier := connection.execute(sa.select(idempotency_keys).where(_matches(use))).first()
    ) is None:
        return None
    if earlier.fingerprint == ERASED:
        detail = (
            f"That Idempotency-Key made {earlier.created}, whose applicant has been erased, so "
        )
        raise Conflict("request_erased", detail + "it cannot be told if this is the same request.")
    if earlier.fingerprint != use.fingerprint:
        detail = "That Idempotency-Key came before with another request. Use a new key for each."
        raise Invalid("idempotency_key_reused", detail)
    return str(earlier.created)


def erase_fingerprints(connection: Connection, created: Collection[str]) -> None:
    """Blanks the fingerprints of the requests that created these ids. Their keys stay in use.

    A hash of a few guessable values would reveal them, so it must be erased with the applicant.
    """
    change = idempotency_keys.update().where(idempotency_keys.c.created.in_(created))
    connection.execute(change.values(fingerprint=ERASED))


def forget(connection: Connection, created: str) -> None:
    """Frees the key that created a resource, when that resource is deleted."""
    if connection.execute(
        idempotency_keys.delete().where(idempotency_keys.c.created == created)
    ).rowcount:
        scrubbing.request(connection, idempotency_keys)


def release(connection: Connection, use: KeyUse, created: str) -> None:
    """Frees a key whose resource no longer exists, unless a concurrent retry has reused the key."""
    connection.execute(
        idempotency_keys.delete().where(_matches(use), idempotency_keys.c.created == created)
    )


def sweep(db: Database) -> None:
    """Deletes expired keys, a few at a time so that other writers are not blocked."""
    primary_key = (idempotency_keys.c.key_id, idempotency_keys.c.key)
    expired = (
        sa.select(*primary_key)
        .where(idempotency_keys.c.created_at < now() - KEPT_FOR)
        .limit(SWEPT_AT_ONCE)
    )
    n_removed = SWEPT_AT_ONCE
    while n_removed == SWEPT_AT_ONCE:
        with db.write_step() as connection:
            removal = idempotency_keys.delete().where(sa.tuple_(*primary_key).in_(expired))
            n_removed = connection.execute(removal).rowcount
