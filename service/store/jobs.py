"""Queries on jobs of any kind. The row is the truth about a job; the queue only delivers ids."""

import sqlalchemy as sa

from service.store import lookup
from service.store.database import Connection
from service.store.tables import jobs, now

OPEN = ("queued", "running")
_AN_OPEN_JOB = sa.select(jobs.c.id).where(sa.or_(*(jobs.c.status == own for own in OPEN))).limit(1)


def add(connection: Connection, prefix: str, kind: str) -> str:
    job_id = lookup.new_id(prefix)
    connection.execute(jobs.insert().values(id=job_id, kind=kind))
    return job_id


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


def cancel(connection: Connection, job_id: str) -> None:
    connection.execute(
        jobs.update()
        .where(jobs.c.id == job_id, jobs.c.status.in_(OPEN))
        .values(status="cancelled", stage=None, finished_at=now())
    )


def delete(connection: Connection, job_id: str) -> None:
    """Takes the job's resource with it."""
    connection.execute(jobs.delete().where(jobs.c.id == job_id))
