"""Queries on jobs of any kind. A job's row holds its state; the queue only delivers its id."""

import sqlalchemy as sa

from service.store import lookup
from service.store.database import Connection
from service.store.tables import jobs, now

# A job is "open" until it has ended.
OPEN = ("queued", "running")
_AN_OPEN_JOB = (
    sa.select(jobs.c.id).where(sa.or_(*(jobs.c.status == status for status in OPEN))).limit(1)
)


def add(connection: Connection, prefix: str, kind: str) -> str:
    """Inserts a queued job, and returns its id, which starts with `prefix`."""
    job_id = lookup.new_id(prefix)
    connection.execute(jobs.insert().values(id=job_id, kind=kind))
    return job_id


def is_open(connection: Connection, job_id: str) -> bool:
    """Whether the job exists and is queued or running."""
    return connection.scalar(sa.select(jobs.c.status).where(jobs.c.id == job_id)) in OPEN


def open_attempts(connection: Connection) -> dict[str, int]:
    """The current attempt number of every open job, by job id."""
    rows = connection.execute(sa.select(jobs.c.id, jobs.c.attempt).where(jobs.c.status.in_(OPEN)))
    return {job.id: job.attempt for job in rows}


def any_open(connection: Connection) -> bool:
    """Whether any job is queued or running."""
    return connection.scalar(_AN_OPEN_JOB) is not None


def count_queued(connection: Connection) -> int:
    """The number of jobs that are waiting for a worker."""
    return connection.scalar(sa.select(sa.func.count()).where(jobs.c.status == "queued")) or 0


def counts(connection: Connection) -> list[tuple[str, str, int]]:
    """The number of jobs of each kind and status, as (kind, status, count)."""
    query = sa.select(jobs.c.kind, jobs.c.status, sa.func.count()).group_by(
        jobs.c.kind, jobs.c.status
    )
    return [(kind, status, count) for kind, status, count in connection.execute(query)]


def cancel(connection: Connection, job_id: str) -> None:
    """Marks a job as cancelled, unless it has ended.

    Its worker stops at its next progress report.
    """
    connection.execute(
        jobs.update()
        .where(jobs.c.id == job_id, jobs.c.status.in_(OPEN))
        .values(status="cancelled", stage=None, finished_at=now())
    )


def delete(connection: Connection, job_id: str) -> None:
    """Deletes a job and, by cascade, its model, search, evaluation or batch."""
    connection.execute(jobs.delete().where(jobs.c.id == job_id))
