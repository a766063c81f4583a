"""Gathers the decisions that are asked for at the same time, so that they are made together.

A decision that finds a thread free is made at once. Those that arrive while all are busy wait, and
the next free thread takes them all. So a rush costs far less for each, and nobody waits on purpose.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence

from fastapi import Request
from starlette.concurrency import run_in_threadpool

from service.api.dependencies import context_of, key_id
from service.api.idempotency import key_for
from service.api.schemas.decisions import Application
from service.store.records import StoredDecision
from service.workflows import decisions
from service.workflows.context import Context
from service.workflows.decisions import Applied
from service.workflows.views import Decision

THREADS_A_DEPLOYMENT, MOST_TOGETHER = 2, 64

_waiting = defaultdict[str, list[tuple[Applied, asyncio.Future[StoredDecision]]]](list)
_n_threads = Counter[str]()
_tasks = set[asyncio.Task[None]]()  # The event loop itself keeps only weak references.


async def decide(
    request: Request, name: str, body: Application, idempotency_key: str | None
) -> tuple[Decision, str]:
    """Makes and records a decision. Returns it with its address."""
    dated = [body.applied_at.isoformat()] if body.applied_at else []
    key = key_for(request, idempotency_key, [body.reference, body.applicant, *dated])
    applied = Applied(body.reference, body.applicant, key_id(request), key, body.applied_at)
    _waiting[name].append((applied, answer := asyncio.get_running_loop().create_future()))
    if _n_threads[name] < THREADS_A_DEPLOYMENT:
        _n_threads[name] += 1
        _tasks.add(task := asyncio.create_task(_work_through(context_of(request), name)))
        task.add_done_callback(_tasks.discard)
    record = await answer
    return Decision.of(record), f"{request.scope.get('root_path', '')}/v1/decisions/{record.id}"


async def _work_through(context: Context, name: str) -> None:
    while taken := _waiting[name][:MOST_TOGETHER]:
        del _waiting[name][:MOST_TOGETHER]
        requests, answers = zip(*taken, strict=True)
        results: Sequence[StoredDecision | Exception]
        try:
            results = await run_in_threadpool(decisions.decide_together, context, name, requests)
        except Exception as error:
            results = [error] * len(answers)
        for answer, result in zip(answers, results, strict=True):
            if answer.cancelled():
                continue
            if isinstance(result, Exception):
                answer.set_exception(result)
            else:
                answer.set_result(result)
    _n_threads[name] -= 1
    if not _n_threads[name]:  # A caller may name any number of deployments that do not exist.
        del _n_threads[name], _waiting[name]
