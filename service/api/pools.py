"""A pool of threads for each kind of costly work, so that a rush of one kind holds up no other.

A request that waits for a thread holds none, and little memory.
"""

import asyncio
from collections.abc import Callable, Hashable
from typing import TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

import anyio.to_thread

from service.errors import Overloaded

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")
# How many requests may queue for one pool before more are refused.
MOST_WAITING = 500
# The size of FastAPI's default pool. It is below the number of database connections, so that no
# thread waits for one.
ORDINARY_THREADS = 10


def limit_ordinary_threads() -> None:
    """Sizes the default pool, in which FastAPI runs the routes that are not `async`."""
    anyio.to_thread.current_default_thread_limiter().total_tokens = ORDINARY_THREADS


class ThreadPool:
    """A few threads, with a bounded queue of the requests that wait for one."""

    def __init__(self, at_once: int) -> None:
        self._threads, self._n_requests = anyio.CapacityLimiter(at_once), 0
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def run(self, work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        """Runs `work` in one of the threads. Raises `Overloaded` if the queue is full."""
        return await self.run_by_key(object(), work, *arguments)

    async def run_by_key(
        self, key: Hashable, work: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> Result:
        """Like `run`, but calls with the same key run one at a time.

        A later call can then reuse what the first one stored.
        """
        if self._n_requests >= self._threads.total_tokens + MOST_WAITING:
            detail = f"{MOST_WAITING} requests of this kind are waiting already. Try again shortly."
            raise Overloaded("busy", detail)
        self._n_requests += 1
        try:
            async with self._locks.setdefault(key, asyncio.Lock()):
                return await anyio.to_thread.run_sync(work, *arguments, limiter=self._threads)
        finally:
            self._n_requests -= 1


class OnEventLoop:
    """Stands in for a pool, for work so small that handing it to a thread would cost more."""

    async def run(self, work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        """Runs `work` at once, blocking the event loop."""
        return work(*arguments)


class SharedCheck:
    """Runs a check in a thread. All who ask while it is running share its one result."""

    def __init__(self) -> None:
        self._running: asyncio.Future[None] | None = None

    async def run(self, check: Callable[[], None]) -> None:
        """Starts the check unless one is already running, and waits for its result."""
        if self._running is None or self._running.done():
            self._running = asyncio.get_running_loop().run_in_executor(None, check)
        await asyncio.shield(self._running)


EVENT_LOOP = OnEventLoop()
LOADING = ThreadPool(2)  # Loading models into memory
FOLLOWING = ThreadPool(1)  # Applying the slow lane's promotions and deletions to the model cache
SESSIONS = ThreadPool(2)  # Looking up who is signed in to the console
SMALL_BODIES = ThreadPool(2)
LARGE_FILES = ThreadPool(2)  # Each takes a few times its size in memory.
DATASETS = ThreadPool(2)  # Work that loads a whole dataset
EXPLAINING = ThreadPool(2)
RESULTS = ThreadPool(4)  # Plots and reports, stored or not
RECORDS = ThreadPool(2)  # Passes over many decisions
LARGE_JSON = ThreadPool(1)  # Parsing holds the GIL, so a second thread would gain nothing.
EXPORTS = ThreadPool(1)
