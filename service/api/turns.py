"""Threads for each kind of costly work, so that a rush of one kind holds up no other.

A request that waits for its turn holds no thread, and little memory.
"""

import asyncio
from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import anyio.to_thread

from service.errors import Overloaded

Result = TypeVar("Result")
MOST_WAITING = 500
ORDINARY_THREADS = 10  # Fewer than the database's connections, so that none waits for one.


def limit_ordinary_threads() -> None:
    anyio.to_thread.current_default_thread_limiter().total_tokens = ORDINARY_THREADS


class Turns:
    def __init__(self, at_once: int) -> None:
        self._threads, self._n_requests = anyio.CapacityLimiter(at_once), 0
        self._twins: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        return await self.run_after_twins(object(), work, *arguments)

    async def run_after_twins(
        self, name: Hashable, work: Callable[..., Result], *arguments: Any
    ) -> Result:
        """Work of one name goes one at a time, so the later find what the first has kept."""
        if self._n_requests >= self._threads.total_tokens + MOST_WAITING:
            detail = f"{MOST_WAITING} requests of this kind are waiting already. Try again shortly."
            raise Overloaded("busy", detail)
        self._n_requests += 1
        try:
            async with self._twins.setdefault(name, asyncio.Lock()):
                return await anyio.to_thread.run_sync(work, *arguments, limiter=self._threads)
        finally:
            self._n_requests -= 1


class SharedCheck:
    """All who ask while it runs get the one answer."""

    def __init__(self) -> None:
        self._running: asyncio.Future[None] | None = None

    async def run(self, check: Callable[[], None]) -> None:
        if self._running is None or self._running.done():
            self._running = asyncio.get_running_loop().run_in_executor(None, check)
        await asyncio.shield(self._running)


LOADING = Turns(2)  # Models, into memory
FOLLOWING = Turns(1)  # Promotions and deletions, from the slow lane
SMALL_BODIES = Turns(2)
LARGE_FILES = Turns(2)  # Each takes a few times its size in memory.
DATASETS = Turns(2)  # Work that loads a whole dataset
EXPLAINING = Turns(2)
RESULTS = Turns(4)  # Plots and reports, stored or not
RECORDS = Turns(2)  # Passes over many decisions
LARGE_JSON = Turns(1)  # It holds the GIL, so a second at once would gain nothing.
EXPORTS = Turns(1)
