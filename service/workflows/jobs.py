"""Runs one try of a job of any kind, and records why it failed if it does."""

import logging

from service.errors import Refusal, Unavailable
from service.ml.train import Report
from service.store import jobs
from service.workflows import batches, evaluations, models
from service.workflows.context import Context

log = logging.getLogger(__name__)

RUNNERS = {"model": models.run, "batch": batches.run, "evaluation": evaluations.run}


def run(context: Context, attempt: jobs.Attempt, report: Report) -> None:
    """Raises `Unavailable` if the database is away: that is no fault of the job's."""
    try:
        RUNNERS[attempt.kind](context, attempt, report)
    except Unavailable:
        raise
    except Refusal as refusal:
        fail(context, attempt, refusal.code, refusal.detail)
    except MemoryError:
        fail(context, attempt, "out_of_memory", "The worker ran out of memory. Ask for less.")
    except Exception:
        log.exception("Job %s failed", attempt.job_id)
        fail(
            context, attempt, "internal_error", "The job failed unexpectedly: see the worker's log."
        )


def fail(context: Context, attempt: jobs.Attempt, code: str, detail: str) -> None:
    with context.db.write() as connection:
        jobs.fail(connection, attempt, code, detail)


def claim(context: Context, job_id: str) -> jobs.Attempt | None:
    with context.db.write() as connection:
        return jobs.claim(connection, job_id)
