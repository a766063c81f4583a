"""Makes a creating request safe to repeat."""

from collections.abc import Callable
from typing import TypeVar

from service.errors import Conflict, NotFound
from service.store import tickets
from service.store.tickets import Ticket
from service.workflows.context import Context

Made = TypeVar("Made")


def once(
    context: Context,
    ticket: Ticket | None,
    create: Callable[[], Made],
    fetch: Callable[[str], Made],
) -> Made:
    """`create` must record the ticket in its transaction. A repeat fetches what the first made."""
    if ticket is None:
        return create()

    def earlier() -> str | None:
        with context.db.read() as connection:
            return tickets.created_by(connection, ticket)

    if (created := earlier()) is not None:
        try:
            return fetch(created)
        except NotFound:  # What it made has been deleted, so the key is free again.
            with context.db.write() as connection:
                tickets.release(connection, ticket, created)
    try:
        return create()
    except Conflict:  # Its twin may have won the race for the ticket, or for a name.
        if (created := earlier()) is None:
            raise
    return fetch(created)
