"""Queries on the record of decisions."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from service.errors import NotFound
from service.store import idempotency, lookup, scrubbing, tables
from service.store.database import Connection, Database
from service.store.paging import Page, Paging
from service.store.records import StoredDecision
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


def add(connection: Connection, decision: StoredDecision) -> None:
    try:
        connection.execute(_INSERT, vars(decision))
    except sa.exc.IntegrityError:
        raise NotFound("deployment_not_found", "The deployment has just been deleted.") from None


def get(connection: Connection, decision_id: str) -> StoredDecision:
    query = sa.select(decisions).where(lookup.is_called(decisions, decision_id))
    return lookup.one(connection, query, StoredDecision, "decision", decision_id)


def page(connection: Connection, paging: Paging, selection: Selection) -> Page[StoredDecision]:
    return lookup.newest_first(
        connection, selection.narrow(sa.select(decisions)), StoredDecision, decisions, paging
    )


def scan(
    db: Database, selection: Selection, columns: Sequence[str]
) -> Iterator[dict[str, Sequence[Any]]]:
    """The ids and these columns, by name, for a few thousand decisions at a time, oldest first.

    JSON stays text. No transaction stays open in between.
    """
    names = list(dict.fromkeys(["id", *columns]))
    chosen = (
        sa.cast(column, sa.Text).label(column.name) if isinstance(column.type, sa.JSON) else column
        for column in (decisions.c[name] for name in names)
    )
    query = selection.narrow(sa.select(*chosen)).order_by(decisions.c.id).limit(ROWS_AT_ONCE)
    after = ""
    while True:
        with db.read() as connection:
            rows = connection.execute(query.where(decisions.c.id > after)).all()
        if not rows:
            return
        yield dict(zip(names, zip(*rows, strict=True), strict=True))
        after = rows[-1].id


class DecisionColumns(NamedTuple):
    """What monitoring reads of many decisions. By column, as a record for each would cost more."""

    id: Sequence[str]
    revision: Sequence[int]
    decision: Sequence[str]
    probability: Sequence[float]
    challenger_probability: Sequence[float | None]
    outcome: Sequence[str | None]
    bins: Sequence[bytes | None]
    applicant: Sequence[bytes | None] = ()


def scan_for_monitoring(
    db: Database, selection: Selection, with_applicants: bool
) -> Iterator[DecisionColumns]:
    names = [name for name in DecisionColumns._fields if with_applicants or name != "applicant"]
    return (DecisionColumns(**columns) for columns in scan(db, selection, names))


class Loan(NamedTuple):
    """How an outcome names its decision: by the lender's reference, by its id, or by both."""

    reference: str | None
    decision_id: str | None


def set_outcomes(
    connection: Connection, deployment: str, labels: Sequence[tuple[Loan, str | None]]
) -> set[Loan]:
    """Returns the loans found. A label of None clears the outcome."""
    ids = _decision_ids(connection, deployment, {loan for loan, _ in labels})
    latest = {ids[loan]: label for loan, label in labels if loan in ids}
    if changes := [{"which": id_, "label": label} for id_, label in latest.items()]:
        _lock(connection, latest)
        change = decisions.update().where(decisions.c.id == sa.bindparam("which"))
        connection.execute(change.values(outcome=sa.bindparam("label")), changes)
    return set(ids)


def _decision_ids(connection: Connection, deployment: str, loans: set[Loan]) -> dict[Loan, str]:
    """A reference stands for the decision that has its outcome already, so that sending a file
    again changes nothing. Otherwise it is the latest that can have led to a loan: not a decline.
    """
    columns = ("id", "reference", "deployment", "decision", "outcome")

    def having(column: str, values: list[str | None]) -> list[Any]:
        # Not the deployment too: given that, SQLite picks the wrong index.
        is_named = decisions.c[column].in_([v for v in values if v and lookup.can_be_stored(v)])
        found = connection.execute(sa.select(*decisions.c[columns]).where(is_named))
        return [row for row in found if row.deployment == deployment]

    referred = having("reference", [loan.reference for loan in loans if not loan.decision_id])
    referred.sort(key=lambda row: (row.outcome is not None, row.decision != "decline", row.id))
    ids = {Loan(row.reference, None): row.id for row in referred}
    for row in having("id", [loan.decision_id for loan in loans]):
        ids |= {Loan(None, row.id): row.id, Loan(row.reference, row.id): row.id}
    return ids


def _lock(connection: Connection, decision_ids: Collection[str]) -> None:
    """Always in the order of the ids, so that two changes to many rows cannot deadlock."""
    query = sa.select(decisions.c.id).where(decisions.c.id.in_(list(decision_ids)))
    connection.execute(query.order_by(decisions.c.id).with_for_update()).all()


def erase(connection: Connection, decision_ids: list[str]) -> int:
    _lock(connection, decision_ids)
    idempotency.erase_fingerprints(connection, decision_ids)
    scrubbing.request(connection, decisions, tables.idempotency_keys)
    change = decisions.update().where(
        decisions.c.id.in_(decision_ids), decisions.c.erased_at.is_(None)
    )
    return connection.execute(change.values(applicant=None, bins=None, erased_at=now())).rowcount
