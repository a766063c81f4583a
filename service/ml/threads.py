"""Spreads work over threads. The kernels release the GIL, so threads run them in parallel."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from joblib import effective_n_jobs

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None
) -> list[Result]:
    """The result of `work` for each item, in order."""
    if len(items) == 1 or n_jobs == 1 or (n_threads := effective_n_jobs(n_jobs)) == 1:
        return [work(item) for item in items]
    # Not joblib's `Parallel`: it looks for results every 10 ms, longer than many of these take.
    with ThreadPoolExecutor(n_threads) as threads:
        return list(threads.map(work, items))


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, each made in another thread while the caller works on the one before."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(lambda: next(items, None))
        while (item := coming.result()) is not None:
            coming = thread.submit(lambda: next(items, None))
            yield item


def blocks(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def even_blocks(length: int, most: int, n_jobs: int | None) -> list[slice]:
    """Of one size, up to `most`, and as many for each thread."""
    n_threads = effective_n_jobs(n_jobs)
    return blocks(length, math.ceil(length / (n_threads * math.ceil(length / (n_threads * most)))))
