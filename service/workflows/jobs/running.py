"""Runs one try of a job of any kind, and records why it failed if it does."""

import logging

from service.errors import Refusal, Unavailable, as_refusal
from service.runtime.progress import StageReporter
from service.store import attempts
from service.store.attempts import Attempt
from service.workflows import batches, evaluations, models, searches
from service.workflows.context import Context

log = logging.getLogger(__name__)

RUNNERS = {
    "model": models.run,
    "batch": batches.run,
    "evaluation": evaluations.run,
    "search": searches.run,
}


def run(context: Context, attempt: Attempt, report: StageReporter) -> None:
    """Runs an attempt at a job, and marks the job as failed if it raises.

    A plain `Unavailable` or a `MemoryError` is raised again instead, so that the job can be
    retried.
    """
    try:
        RUNNERS[attempt.kind](context, attempt, report)
    except MemoryError:
        raise
    except Exception as error:
        refusal = as_refusal(error)
        if refusal is None:
            log.exception("job_failed", extra={"job": attempt.job_id})
            refusal = Refusal(
                "internal_error", "The job failed unexpectedly: see the worker's log."
            )
        elif type(refusal) is Unavailable:
            raise
        fail(context, attempt, refusal.code, refusal.detail)


def fail(context: Context, attempt: Attempt, code: str, detail: str) -> None:
    """Marks the job as failed, unless the attempt no longer holds it."""
    with context.db.write() as connection:
        attempts.fail(connection, attempt, code, detail)


def claim(context: Context, job_id: str) -> Attempt | None:
    """Starts a new attempt at a job. Returns None if the job has ended or is gone."""
    with context.db.write() as connection:
        return attempts.claim(connection, job_id)
