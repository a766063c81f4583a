"""Queries on the record of decisions."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from service.store import lookup
from service.store.database import Connection, Database, Record
from service.store.tables import decisions, now

ROWS_AT_ONCE = 5_000
_INSERT = decisions.insert()


class Selection(NamedTuple):
    deployment: str | None = None
    reference: str | None = None
    decision: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    def narrow(self, query: lookup.Query) -> lookup.Query:
        query = lookup.having(
            query,
            decisions,
            deployment=self.deployment,
            reference=self.reference,
            decision=self.decision,
        )
        if self.since:
            query = query.where(decisions.c.created_at >= self.since)
        return query.where(decisions.c.created_at < self.until) if self.until else query


def add(connection: Connection, row: dict[str, Any]) -> None:
    connection.execute(_INSERT, row)


def get(connection: Connection, decision_id: str) -> Record:
    query = sa.select(decisions).where(lookup.is_called(decisions, decision_id))
    return lookup.one(connection, query, "decision", decision_id)


def page(connection: Connection, paging: lookup.Paging, selection: Selection) -> lookup.Page:
    return lookup.newest_first(
        connection, selection.narrow(sa.select(decisions)), decisions, paging
    )


def scan(db: Database, selection: Selection, *columns: str) -> Iterator[Sequence[Record]]:
    """Ids and these columns, with JSON as its text, oldest first and a few thousand at a time.

    No transaction stays open in between.
    """
    chosen = (
        sa.cast(column, sa.Text).label(column.name) if isinstance(column.type, sa.JSON) else column
        for column in (decisions.c[name] for name in ("id", *columns))
    )
    query = selection.narrow(sa.select(*chosen)).order_by(decisions.c.id).limit(ROWS_AT_ONCE)
    after = ""
    while True:
        with db.read() as connection:
            found = connection.execute(query.where(decisions.c.id > after)).all()
        if not found:
            return
        yield found
        after = found[-1].id


def set_outcomes(connection: Connection, deployment: str, labels: dict[str, str]) -> set[str]:
    """Returns the references found. An outcome stays on the decision that first got one."""
    # Only the reference is in the query: given the deployment too, SQLite picks the wrong index.
    own = sa.select(
        decisions.c.id, decisions.c.reference, decisions.c.deployment, decisions.c.outcome
    )
    found = connection.execute(own.where(decisions.c.reference.in_(labels))).all()
    found = sorted(found, key=lambda row: (row.outcome is not None, row.id))
    holders = {row.reference: row.id for row in found if row.deployment == deployment}
    if changes := [
        {"which": id_, "label": labels[reference]} for reference, id_ in holders.items()
    ]:
        change = decisions.update().where(decisions.c.id == sa.bindparam("which"))
        connection.execute(change.values(outcome=sa.bindparam("label")), changes)
    return set(holders)


def erase(connection: Connection, decision_ids: list[str]) -> int:
    change = decisions.update().where(
        decisions.c.id.in_(decision_ids), decisions.c.erased_at.is_(None)
    )
    return connection.execute(change.values(applicant=None, bins=None, erased_at=now())).rowcount
