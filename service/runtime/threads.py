"""Spreads work over threads. The kernels release the GIL, so threads run them in parallel."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(n_jobs: int | None) -> int:
    """As in scikit-learn: None is one, and -1 is every core."""
    # Not joblib's `effective_n_jobs`, which gives 1 in a daemon process such as a worker's child.
    return max(int(cpu_count()) + 1 + n_jobs, 1) if n_jobs and n_jobs < 0 else n_jobs or 1


def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None
) -> list[Result]:
    """The result of `work` for each item, in order."""
    return list(as_ready(work, items, n_jobs))


def as_ready(
    work: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None
) -> Iterator[Result]:
    """Like `in_threads`, but hands over each result as soon as it and those before it are done."""
    if len(items) <= 1 or (n_threads := thread_count(n_jobs)) == 1:
        yield from map(work, items)
        return
    # Not joblib's `Parallel`: it looks for results every 10 ms, longer than many of these take.
    with ThreadPoolExecutor(n_threads) as threads:
        yield from threads.map(work, items)


def one_blas_thread() -> AbstractContextManager[Any]:
    """For linear algebra whose result must repeat: more threads would round differently."""
    limit: AbstractContextManager[Any] = _libraries().limit(limits=1, user_api="blas")
    return limit


@cache
def _libraries() -> Any:
    return ThreadpoolController()  # Finding them takes longer than a small fit.


def read_ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """The same items, each made in another thread while the caller works on the one before."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(lambda: next(items, None))
        while (item := coming.result()) is not None:
            coming = thread.submit(lambda: next(items, None))
            yield item


def blocks(length: int, size: int) -> list[slice]:
    """Cuts a range into slices of `size`, of which the last may be shorter."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def even_blocks(length: int, most: int, n_jobs: int | None) -> list[slice]:
    """Cuts a range into equal slices of up to `most`, with as many for each thread."""
    n_threads = thread_count(n_jobs)
    return blocks(length, math.ceil(length / (n_threads * math.ceil(length / (n_threads * most)))))
