"""A worker's writes to a job, with the attempt number as a fencing token.

Claiming a job increments its `attempt`. Every later write applies only if the job is still running
under that number, and returns False otherwise. So a worker that was presumed dead, or whose job was
cancelled, can change nothing.
"""

from typing import Any, NamedTuple

from service.store.database import Connection
from service.store.jobs import OPEN
from service.store.tables import jobs, now


class Attempt(NamedTuple):
    """One run of a job by a worker.

    `number` rises with every claim. `tries` counts towards the limit on retries, and leaves out the
    attempts that were given back.
    """

    job_id: str
    kind: str
    number: int
    tries: int


def claim(connection: Connection, job_id: str) -> Attempt | None:
    """Marks a job as running under a new attempt. Returns None if it has ended or is gone."""
    claimed = connection.execute(
        jobs.update()
        .where(jobs.c.id == job_id, jobs.c.status.in_(OPEN))
        .values(status="running", progress=0, stage="starting", started_at=now())
        .values(attempt=jobs.c.attempt + 1, tries=jobs.c.tries + 1)
        .returning(jobs.c.id, jobs.c.kind, jobs.c.attempt, jobs.c.tries)
    ).first()
    return Attempt(*claimed) if claimed else None


def _update(connection: Connection, attempt: Attempt, **values: Any) -> bool:
    """Updates the job. Returns False if this attempt no longer holds it."""
    is_this_attempt = (jobs.c.id == attempt.job_id) & (jobs.c.attempt == attempt.number)
    change = jobs.update().where(is_this_attempt, jobs.c.status == "running").values(values)
    return connection.execute(change).rowcount == 1


def report(connection: Connection, attempt: Attempt, stage: str, progress: float) -> bool:
    """Records the job's stage and progress."""
    return _update(connection, attempt, stage=stage, progress=progress)


def holds(connection: Connection, attempt: Attempt) -> bool:
    """Whether the attempt still holds its job. If so, it does until the transaction ends."""
    return _update(connection, attempt, status="running")


def succeed(connection: Connection, attempt: Attempt) -> bool:
    """Marks the job as ready. Store its results in the same transaction, if this returns True."""
    return _update(connection, attempt, status="ready", progress=1, stage=None, finished_at=now())


def fail(connection: Connection, attempt: Attempt, code: str, detail: str) -> bool:
    """Marks the job as failed, with the error that its user will see."""
    error = {"code": code, "detail": detail}
    return _update(connection, attempt, status="failed", error=error, stage=None, finished_at=now())


def give_back(connection: Connection, attempt: Attempt) -> bool:
    """Returns a job to the queue without using up a try."""
    return _update(
        connection, attempt, status="queued", progress=0, stage=None, tries=attempt.tries - 1
    )
