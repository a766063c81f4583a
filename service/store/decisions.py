"""Queries on the record of decisions."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from service.errors import NotFound
from service.store import idempotency, lookup, scrubbing, tables
from service.store.database import Connection, Database
from service.store.paging import Page, Paging
from service.store.records import Override, StoredDecision
from service.store.tables import decisions, now

ROWS_AT_ONCE = 5_000
BUSINESS_DATE = sa.func.coalesce(decisions.c.applied_at, decisions.c.created_at)
_INSERT = decisions.insert()


class Selection(NamedTuple):
    """A filter on decisions. A field that is None matches all.

    `since` and `until` are of the business date, which is `applied_at` or else `created_at`.
    """

    deployment: str | None = None
    reference: str | None = None
    decision: str | None = None
    since: datetime | None = None
    until: datetime | None = None  # Exclusive, as is `made_before`.
    overridden: bool | None = None
    batch: str | None = None
    made_before: datetime | None = None
    waiting: bool = False  # If so, only the referrals that a person can still settle.

    def narrow(self, query: lookup.Query) -> lookup.Query:
        """Adds this filter's conditions to a query on the decisions table."""
        query = lookup.filter_by(
            query,
            decisions,
            deployment=self.deployment,
            reference=self.reference,
            decision=self.decision,
            batch_id=self.batch,
        )
        if self.overridden is not None:
            is_untouched = decisions.c.override.is_(None)
            query = query.where(tables.IS_OVERRIDDEN if self.overridden else is_untouched)
        if self.waiting:
            query = query.where(tables.IS_WAITING)
        if self.made_before:
            query = query.where(decisions.c.created_at < self.made_before)
        if self.since:
            query = query.where(self.since <= BUSINESS_DATE)
        return query.where(self.until > BUSINESS_DATE) if self.until else query


def add(connection: Connection, *made: StoredDecision) -> None:
    """Inserts decisions. Raises `NotFound` if their deployment has been deleted meanwhile."""
    try:
        connection.execute(_INSERT, list(map(vars, made)))
    except sa.exc.IntegrityError:
        raise NotFound("deployment_not_found", "The deployment has just been deleted.") from None


def get(connection: Connection, decision_id: str) -> StoredDecision:
    """Finds a decision by its id, or raises `NotFound`."""
    query = sa.select(decisions).where(lookup.matches_reference(decisions, decision_id))
    return lookup.one(connection, query, StoredDecision, "decision", decision_id)


def page(connection: Connection, paging: Paging, selection: Selection) -> Page[StoredDecision]:
    """One page of the selected decisions, newest first."""
    return lookup.newest_first(
        connection, selection.narrow(sa.select(decisions)), StoredDecision, decisions, paging
    )


def scan(
    db: Database, selection: Selection, columns: Sequence[str]
) -> Iterator[dict[str, Sequence[Any]]]:
    """Yields the selected decisions in batches, oldest first, as a dictionary of columns.

    The `id` column is always included, and JSON columns are left as text. No transaction stays open
    between batches.
    """
    names = list(dict.fromkeys(["id", *columns]))
    selected = (
        sa.cast(column, sa.Text).label(column.name) if isinstance(column.type, sa.JSON) else column
        for column in (decisions.c[name] for name in names)
    )
    query = selection.narrow(sa.select(*selected)).order_by(decisions.c.id).limit(ROWS_AT_ONCE)
    last_id = ""
    while True:
        with db.read() as connection:
            rows = connection.execute(query.where(decisions.c.id > last_id)).all()
        if not rows:
            return
        yield dict(zip(names, zip(*rows, strict=True), strict=True))
        last_id = rows[-1].id


def has_any(connection: Connection, selection: Selection, columns: Sequence[str]) -> bool:
    """Whether any selected decision has a value in any of these columns."""
    has_one = sa.or_(*(decisions.c[name].is_not(None) for name in columns))
    query = selection.narrow(sa.select(decisions.c.id)).where(has_one)
    return connection.scalar(query.order_by(decisions.c.id.desc()).limit(1)) is not None


def latest_applicants(
    connection: Connection, selection: Selection, most: int
) -> Sequence[tuple[bytes, str | None, int]]:
    """The applicant's JSON, outcome and revision of the latest decisions that are not erased."""
    query = selection.narrow(sa.select(*decisions.c["applicant", "outcome", "revision"]))
    query = query.where(decisions.c.erased_at.is_(None)).order_by(decisions.c.id.desc())
    return [
        (row.applicant, row.outcome, row.revision) for row in connection.execute(query.limit(most))
    ]


class Loan(NamedTuple):
    """How an outcome names its decision: by the lender's reference, by its id, or by both."""

    reference: str | None
    decision_id: str | None


def set_outcomes(
    connection: Connection, deployment: str, labels: Sequence[tuple[Loan, str | None]]
) -> set[Loan]:
    """Records each loan's label on its decision, and returns the loans that were found.

    A label of None clears the outcome.
    """
    ids = _decision_ids(connection, deployment, {loan for loan, _ in labels})
    latest = {ids[loan]: label for loan, label in labels if loan in ids}
    if changes := [{"which": id_, "label": label} for id_, label in latest.items()]:
        _lock(connection, latest)
        change = decisions.update().where(decisions.c.id == sa.bindparam("which"))
        connection.execute(change.values(outcome=sa.bindparam("label")), changes)
    return set(ids)


def _decision_ids(connection: Connection, deployment: str, loans: set[Loan]) -> dict[Loan, str]:
    """Finds the id of each loan's decision in a deployment.

    Several decisions may share a reference. One that already has an outcome is preferred, so that
    sending a file again changes nothing. Next comes the latest that was not a decline, since only
    such a decision can have led to a loan.
    """
    columns = (
        "id",
        "reference",
        "deployment",
        "decision",
        "override",
        "outcome",
        "applied_at",
        "created_at",
    )

    def rows_where(column: str, values: list[str | None]) -> list[Any]:
        # The deployment is filtered in Python: in the query, it makes SQLite pick the wrong index.
        is_named = decisions.c[column].in_([v for v in values if v and lookup.can_be_stored(v)])
        rows = connection.execute(sa.select(*decisions.c[columns]).where(is_named))
        return [row for row in rows if row.deployment == deployment]

    by_reference = rows_where(
        "reference", [loan.reference for loan in loans if not loan.decision_id]
    )
    by_reference.sort(
        key=lambda row: (
            row.outcome is not None,
            (row.override or row.decision) != "decline",
            row.applied_at or row.created_at,
            row.id,
        )
    )
    ids = {Loan(row.reference, None): row.id for row in by_reference}
    for row in rows_where("id", [loan.decision_id for loan in loans]):
        ids |= {Loan(None, row.id): row.id, Loan(row.reference, row.id): row.id}
    return ids


def get_for_update(connection: Connection, decision_id: str) -> StoredDecision:
    """Like `get`, and keeps others from changing the decision until the transaction ends."""
    _lock(connection, list(filter(lookup.can_be_stored, [decision_id])))
    return get(connection, decision_id)


def set_overrides(connection: Connection, decision_id: str, overrides: list[Override]) -> None:
    """Stores all of a decision's overrides, of which the last is the final word."""
    _update(connection, decision_id, override=overrides[-1].decision, overrides=overrides)


def _update(connection: Connection, decision_id: str, **values: Any) -> None:
    connection.execute(decisions.update().where(decisions.c.id == decision_id).values(values))


def _lock(connection: Connection, decision_ids: Collection[str]) -> None:
    """Locks decisions in the order of their ids, so that two bulk updates cannot deadlock."""
    query = sa.select(decisions.c.id).where(decisions.c.id.in_(list(decision_ids)))
    connection.execute(query.order_by(decisions.c.id).with_for_update()).all()


def erase(connection: Connection, decision_ids: list[str]) -> int:
    """Removes the applicants' values from these decisions. Returns how many were newly erased."""
    _lock(connection, decision_ids)
    idempotency.erase_fingerprints(connection, decision_ids)
    scrubbing.request(connection, decisions, tables.idempotency_keys)
    overridden = sa.select(decisions.c.id, decisions.c.overrides).where(
        decisions.c.id.in_(decision_ids), decisions.c.override.is_not(None)
    )
    for decision_id, overrides in connection.execute(overridden).all():  # A note may quote them.
        _update(connection, decision_id, overrides=[o | {"note": None} for o in overrides])
    change = decisions.update().where(
        decisions.c.id.in_(decision_ids), decisions.c.erased_at.is_(None)
    )
    return connection.execute(change.values(applicant=None, bins=None, erased_at=now())).rowcount
