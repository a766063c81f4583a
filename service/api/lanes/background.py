"""What each lane does when it starts, and goes on doing between requests."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from service.api import prometheus
from service.api.lanes import pools
from service.errors import Unavailable
from service.ml.training.warming import warm_kernels
from service.store import scrubbing, space
from service.workflows.context import Context

log = logging.getLogger(__name__)

GIL_SWITCH_SECONDS = 0.0005  # Python's default of 5 ms lets a busy thread stall every request.
REFRESH_SECONDS, TIDY_SECONDS = 0.7, 2


@asynccontextmanager
async def fast_lane_tasks(context: Context) -> AsyncIterator[None]:
    warm_kernels()
    context.keyring.refresh()
    async with _doing(
        (context.keyring.refresh, REFRESH_SECONDS),
        (context.models.refresh, REFRESH_SECONDS),
        (partial(prometheus.note_cache_use, context), TIDY_SECONDS),
    ):
        yield


@asynccontextmanager
async def slow_lane_tasks(context: Context, niceness: int) -> AsyncIterator[None]:
    def tidy() -> None:
        scrubbing.finish(context.db, tries=3)
        space.keep_reserve(context.db)

    os.nice(niceness)
    warm_kernels()
    async with _doing((context.models.refresh, REFRESH_SECONDS), (tidy, TIDY_SECONDS)):
        yield


@asynccontextmanager
async def _doing(*steps: tuple[Callable[[], None], float]) -> AsyncIterator[None]:
    """Each on its own, so that loading a large model cannot delay a revocation."""
    pools.limit_ordinary_threads()
    tasks = [asyncio.create_task(_keep_doing(*step)) for step in steps]
    yield
    for task in tasks:
        task.cancel()


async def _keep_doing(step: Callable[[], None], seconds: float) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            await asyncio.to_thread(step)  # Not in the requests' threads, which may all be busy.
        except Unavailable:
            pass
        except Exception:
            log.exception("refresh_failed")
