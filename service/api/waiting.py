"""Implements `?wait=`, which delays a response until a job ends without occupying a thread."""

import asyncio
import time
from typing import Any

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from service.api.dependencies import context_of
from service.api.problems import documented
from service.errors import Conflict, NotFound, Overloaded, TooLarge
from service.store.jobs import OPEN
from service.store.resources import Job, JobResource
from service.workflows import jobs

# The bounds, in seconds, on the pause between two polls of a job's status.
SHORTEST_PAUSE, LONGEST_PAUSE = 0.01, 0.5


def answers(model: type) -> dict[int | str, dict[str, Any]]:
    """The OpenAPI `responses` of a route that starts a job."""
    return documented(NotFound, Conflict, TooLarge, Overloaded) | {
        201: {"description": "It ended within `wait`: see its `status`.", "model": model},
        202: {"description": "It is queued or running: poll `Location`."},
    }


async def waited_for(
    request: Request, resource: JobResource[Job], record: Job, seconds: float | None
) -> Job:
    """The record once its job has ended, or as it stands when the seconds are up."""
    if record.status not in OPEN or not seconds:
        return record
    context, began = context_of(request), time.monotonic()
    while (waited := time.monotonic() - began) < seconds:
        # The pause grows with the wait, so a short job is noticed soon and a long one costs few
        # queries.
        pause = min(max(waited / 20, SHORTEST_PAUSE), LONGEST_PAUSE, seconds - waited)
        await asyncio.sleep(pause)
        if not await run_in_threadpool(jobs.is_open, context, record.id):
            break
    return await run_in_threadpool(jobs.get, context, resource, record.id)


async def accepted(
    request: Request,
    response: Response,
    resource: JobResource[Job],
    record: Job,
    seconds: float | None,
) -> Job:
    """Waits for a job that has just been submitted, and sets the answer's status and `Location`."""
    record = await waited_for(request, resource, record, seconds)
    response.status_code = 202 if record.status in OPEN else 201
    response.headers["Location"] = f"{request.url.path}/{record.id}"
    return record
