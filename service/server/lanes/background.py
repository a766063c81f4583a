"""Each lane's start-up work, and the periodic tasks that it runs in the background."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from service.api import pools, prometheus
from service.errors import Unavailable
from service.ml.training.warming import warm_kernels
from service.store import blobs, scrubbing, space
from service.workflows.context import Context

log = logging.getLogger(__name__)

GIL_SWITCH_SECONDS = 0.0005  # Python's default of 5 ms lets a busy thread stall every request.
# The pauses between refreshes of the keys and models, and between rounds of housekeeping.
REFRESH_SECONDS, TIDY_SECONDS = 0.7, 2


@asynccontextmanager
async def fast_lane_tasks(context: Context) -> AsyncIterator[None]:
    """Warms up the fast lane, then keeps its API keys, models and cache metrics current."""
    warm_kernels()
    context.keyring.refresh()
    async with _periodic_tasks(
        (context.keyring.refresh, REFRESH_SECONDS),
        (context.models.refresh, REFRESH_SECONDS),
        (partial(prometheus.note_cache_use, context), TIDY_SECONDS),
    ):
        yield


@asynccontextmanager
async def slow_lane_tasks(context: Context, niceness: int) -> AsyncIterator[None]:
    """Lowers the process's priority and warms it up, then refreshes models and tidies storage."""

    def tidy() -> None:
        scrubbing.finish(context.db, tries=3)
        space.keep_reserve(context.db)

    os.nice(niceness)
    warm_kernels()
    async with _periodic_tasks(
        (context.models.refresh, REFRESH_SECONDS),
        (partial(blobs.sweep, context.db), TIDY_SECONDS),
        (tidy, TIDY_SECONDS),
    ):
        yield


@asynccontextmanager
async def _periodic_tasks(*steps: tuple[Callable[[], None], float]) -> AsyncIterator[None]:
    """Repeats each (function, seconds) pair while the block runs.

    Each has its own task, so that loading a large model cannot delay the revocation of a key.
    """
    pools.limit_ordinary_threads()
    tasks = [asyncio.create_task(_repeat(*step)) for step in steps]
    yield
    for task in tasks:
        task.cancel()


async def _repeat(step: Callable[[], None], seconds: float) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            # This uses asyncio's own threads, since those for requests may all be busy.
            await asyncio.to_thread(step)
        except Unavailable:
            pass
        except Exception:
            log.exception("refresh_failed")
