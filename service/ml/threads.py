"""Spreads work over threads. The kernels release the GIL, so threads run them in parallel."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from joblib import Parallel, delayed

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None
) -> list[Result]:
    """The result of `work` for each item, in order."""
    if len(items) == 1 or n_jobs == 1:
        return [work(item) for item in items]
    return list(Parallel(n_jobs, require="sharedmem")(delayed(work)(item) for item in items))


def blocks(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
