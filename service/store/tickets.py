"""Remembers what each Idempotency-Key created, in the transaction that created it."""

from typing import NamedTuple

import sqlalchemy as sa

from service.errors import Conflict, Invalid
from service.store import lookup
from service.store.database import Connection
from service.store.tables import tickets


class Ticket(NamedTuple):
    key_id: str
    key: str
    fingerprint: str  # Of the request.


def record(connection: Connection, ticket: Ticket | None, created: str) -> None:
    if ticket:
        with lookup.on_conflict(Conflict("repeated", "That Idempotency-Key has just been used.")):
            connection.execute(tickets.insert().values(**ticket._asdict(), created=created))


def created_by(connection: Connection, ticket: Ticket) -> str | None:
    is_it = (tickets.c.key_id == ticket.key_id) & (tickets.c.key == ticket.key)
    if (found := connection.execute(sa.select(tickets).where(is_it)).first()) is None:
        return None
    if found.fingerprint != ticket.fingerprint:
        detail = "That Idempotency-Key came before with another request. Use a new key for each."
        raise Invalid("idempotency_key_reused", detail)
    return str(found.created)
