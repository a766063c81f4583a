"""Remembers what each Idempotency-Key created, in the transaction that created it."""

from collections.abc import Collection
from datetime import timedelta
from typing import NamedTuple

import sqlalchemy as sa

from service.errors import Conflict, Invalid
from service.store import lookup, scrubbing
from service.store.database import Connection, Database
from service.store.tables import now, tickets

KEPT_FOR = timedelta(days=30)
SWEPT_AT_ONCE = 500
ERASED = ""  # In place of a fingerprint.


class Ticket(NamedTuple):
    key_id: str
    key: str
    fingerprint: str  # Of the request.


def _is(ticket: Ticket) -> sa.ColumnElement[bool]:
    return (tickets.c.key_id == ticket.key_id) & (tickets.c.key == ticket.key)


def record(connection: Connection, ticket: Ticket | None, created: str) -> None:
    if ticket:
        with lookup.on_conflict(Conflict("repeated", "That Idempotency-Key has just been used.")):
            connection.execute(tickets.insert().values(**ticket._asdict(), created=created))


def created_by(connection: Connection, ticket: Ticket) -> str | None:
    if (found := connection.execute(sa.select(tickets).where(_is(ticket))).first()) is None:
        return None
    if found.fingerprint == ERASED:
        detail = f"That Idempotency-Key made {found.created}, whose applicant has been erased, so "
        raise Conflict("request_erased", detail + "it cannot be told if this is the same request.")
    if found.fingerprint != ticket.fingerprint:
        detail = "That Idempotency-Key came before with another request. Use a new key for each."
        raise Invalid("idempotency_key_reused", detail)
    return str(found.created)


def erase_fingerprints(connection: Connection, created: Collection[str]) -> None:
    """A hash of a few guessable values gives them away. The key stays taken."""
    change = tickets.update().where(tickets.c.created.in_(created))
    connection.execute(change.values(fingerprint=ERASED))


def forget(connection: Connection, created: str) -> None:
    """Frees the key that made something which has been deleted."""
    if connection.execute(tickets.delete().where(tickets.c.created == created)).rowcount:
        scrubbing.request(connection, tickets)


def release(connection: Connection, ticket: Ticket, created: str) -> None:
    """Frees a key whose thing turns out to be gone, unless a twin request has used it again."""
    connection.execute(tickets.delete().where(_is(ticket), tickets.c.created == created))


def sweep(db: Database) -> None:
    """A few at a time, so that other writers get their turn."""
    names = (tickets.c.key_id, tickets.c.key)
    expired = sa.select(*names).where(tickets.c.created_at < now() - KEPT_FOR).limit(SWEPT_AT_ONCE)
    n_removed = SWEPT_AT_ONCE
    while n_removed == SWEPT_AT_ONCE:
        with db.write_one_of_many() as connection:
            removal = tickets.delete().where(sa.tuple_(*names).in_(expired))
            n_removed = connection.execute(removal).rowcount
