"""The state of long work. This row is the truth about a job; the queue only delivers its id.

Each try raises `attempt`, and every later write needs that attempt and an open status. So a
worker that wakes up late, or whose job was cancelled, can change nothing.
"""

from typing import Any, NamedTuple

import sqlalchemy as sa

from service.store import lookup
from service.store.database import Connection, Record
from service.store.tables import jobs, now

OPEN = ("queued", "running")
_AN_OPEN_JOB = sa.select(jobs.c.id).where(sa.or_(*(jobs.c.status == own for own in OPEN))).limit(1)


class Attempt(NamedTuple):
    job_id: str
    kind: str
    number: int
    tries: int


def add(connection: Connection, prefix: str, kind: str) -> str:
    job_id = lookup.new_id(prefix)
    connection.execute(jobs.insert().values(id=job_id, kind=kind))
    return job_id


def with_state(table: sa.Table) -> lookup.Query:
    """Selects a resource together with the state of its job."""
    state = (column for column in jobs.c if column.name != "id")
    return sa.select(table, *state).join_from(table, jobs, table.c.id == jobs.c.id)


def is_open(connection: Connection, job_id: str) -> bool:
    return connection.scalar(sa.select(jobs.c.status).where(jobs.c.id == job_id)) in OPEN


def open_attempts(connection: Connection) -> dict[str, int]:
    found = connection.execute(sa.select(jobs.c.id, jobs.c.attempt).where(jobs.c.status.in_(OPEN)))
    return {job.id: job.attempt for job in found}


def any_open(connection: Connection) -> bool:
    return connection.scalar(_AN_OPEN_JOB) is not None


def count_queued(connection: Connection) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(jobs.c.status == "queued")) or 0


def counts(connection: Connection) -> list[tuple[str, str, int]]:
    query = sa.select(jobs.c.kind, jobs.c.status, sa.func.count()).group_by(
        jobs.c.kind, jobs.c.status
    )
    return [(kind, status, count) for kind, status, count in connection.execute(query)]


def claim(connection: Connection, job_id: str) -> Attempt | None:
    claimed = connection.execute(
        jobs.update()
        .where(jobs.c.id == job_id, jobs.c.status.in_(OPEN))
        .values(status="running", progress=0, stage="starting", started_at=now())
        .values(attempt=jobs.c.attempt + 1, tries=jobs.c.tries + 1)
        .returning(jobs.c.id, jobs.c.kind, jobs.c.attempt, jobs.c.tries)
    ).first()
    return Attempt(*claimed) if claimed else None


def _update(connection: Connection, attempt: Attempt, **values: Any) -> bool:
    """False if the job is no longer this attempt's."""
    is_own = (jobs.c.id == attempt.job_id) & (jobs.c.attempt == attempt.number)
    change = jobs.update().where(is_own, jobs.c.status == "running").values(values)
    return connection.execute(change).rowcount == 1


def report(connection: Connection, attempt: Attempt, stage: str, progress: float) -> bool:
    return _update(connection, attempt, stage=stage, progress=progress)


def succeed(connection: Connection, attempt: Attempt) -> bool:
    return _update(connection, attempt, status="ready", progress=1, stage=None, finished_at=now())


def fail(connection: Connection, attempt: Attempt, code: str, detail: str) -> bool:
    error = {"code": code, "detail": detail}
    return _update(connection, attempt, status="failed", error=error, stage=None, finished_at=now())


def give_back(connection: Connection, attempt: Attempt) -> bool:
    """Returns a job to the queue without using up a try."""
    return _update(
        connection, attempt, status="queued", progress=0, stage=None, tries=attempt.tries - 1
    )


def cancel(connection: Connection, job_id: str) -> None:
    connection.execute(
        jobs.update()
        .where(jobs.c.id == job_id, jobs.c.status.in_(OPEN))
        .values(status="cancelled", stage=None, finished_at=now())
    )


def delete(connection: Connection, job_id: str) -> None:
    """Takes the job's resource with it."""
    connection.execute(jobs.delete().where(jobs.c.id == job_id))


class Resource:
    """The queries that all kinds of long work share."""

    def __init__(self, table: sa.Table, kind: str, prefix: str) -> None:
        self.table, self.kind, self.prefix = table, kind, prefix

    def add(self, connection: Connection, **values: Any) -> str:
        job_id = add(connection, self.prefix, self.kind)
        connection.execute(self.table.insert().values(id=job_id, **values))
        return job_id

    def add_ready(self, connection: Connection, **values: Any) -> str:
        """For what another job has made."""
        job_id = self.add(connection, **values)
        done = {"status": "ready", "progress": 1, "started_at": now(), "finished_at": now()}
        connection.execute(jobs.update().where(jobs.c.id == job_id).values(done))
        return job_id

    def get(self, connection: Connection, reference: str) -> Record:
        query = with_state(self.table).where(lookup.is_called(self.table, reference))
        return lookup.one(connection, query, self.kind, reference)

    def page(
        self,
        connection: Connection,
        paging: lookup.Paging,
        status: str | None,
        **values: str | None,
    ) -> lookup.Page:
        query = lookup.having(with_state(self.table), self.table, **values)
        query = lookup.having(query, jobs, status=status)
        # The ids are the same in both tables, but only that of jobs has an index by status.
        return lookup.newest_first(connection, query, jobs if status else self.table, paging)

    def open_ids(self, connection: Connection, **values: str | None) -> list[str]:
        query = lookup.having(with_state(self.table), self.table, **values)
        return list(connection.scalars(query.where(jobs.c.status.in_(OPEN))))

    def update(self, connection: Connection, job_id: str, **values: Any) -> None:
        connection.execute(self.table.update().where(self.table.c.id == job_id).values(values))
