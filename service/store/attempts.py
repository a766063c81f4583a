"""A worker's writes to a job, each fenced by the number of its attempt.

Each try raises `attempt`, and every later write needs that attempt and an open status. So a
worker that wakes up late, or whose job was cancelled, can change nothing.
"""

from typing import Any, NamedTuple

from service.store.database import Connection
from service.store.jobs import OPEN
from service.store.tables import jobs, now


class Attempt(NamedTuple):
    job_id: str
    kind: str
    number: int
    tries: int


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
