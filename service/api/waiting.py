"""`?wait=`: holds an answer until long work ends, without holding a thread."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from service.api import turns
from service.api.dependencies import context_of
from service.api.problems import documented
from service.errors import Conflict, NotFound, Overloaded, TooLarge
from service.store.database import Record
from service.store.jobs import OPEN, Resource
from service.store.tickets import Ticket
from service.workflows import long_work
from service.workflows.once import once

SHORTEST_PAUSE, LONGEST_PAUSE = 0.01, 0.5


def answers(model: type) -> dict[int | str, dict[str, Any]]:
    """The `responses` of a route that starts long work."""
    return documented(NotFound, Conflict, TooLarge, Overloaded) | {
        201: {"description": "It ended within `wait`: see its `status`.", "model": model},
        202: {"description": "It is queued or running: poll `Location`."},
    }


async def waited_for(
    request: Request, resource: Resource, record: Record, seconds: float | None
) -> Record:
    if record.status not in OPEN or not seconds:
        return record
    context, began = context_of(request), time.monotonic()
    while (waited := time.monotonic() - began) < seconds:
        # Short work is noticed soon, and long work costs few queries.
        pause = min(max(waited / 20, SHORTEST_PAUSE), LONGEST_PAUSE, seconds - waited)
        await asyncio.sleep(pause)
        if not await run_in_threadpool(long_work.is_open, context, record.id):
            break
    return await run_in_threadpool(long_work.get, context, resource, record.id)


async def found(
    request: Request, resource: Resource, reference: str, seconds: float | None
) -> Record:
    record = await run_in_threadpool(long_work.get, context_of(request), resource, reference)
    return await waited_for(request, resource, record, seconds)


async def started(
    request: Request,
    response: Response,
    resource: Resource,
    submit: Callable[[Ticket | None], Record],
    ticket: Ticket | None,
    seconds: float | None,
    checking: turns.Turns = turns.DATASETS,
) -> Record:
    context = context_of(request)
    fetch = partial(long_work.get, context, resource)
    record = await checking.run(once, context, ticket, partial(submit, ticket), fetch)
    record = await waited_for(request, resource, record, seconds)
    response.status_code = 202 if record.status in OPEN else 201
    response.headers["Location"] = f"{request.url.path}/{record.id}"
    return record
