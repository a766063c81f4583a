"""How long work tells of its progress."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")

Progress = Callable[[float], None]
"""Told the share of some work that is done, from any thread."""

StageReporter = Callable[[str, float], None]
"""Told the present stage, and the share of the whole job that is done."""


def unobserved(share: float) -> None:
    """The `Progress` of work that nobody watches."""


def part_of(progress: Progress, start: float, end: float) -> Progress:
    """The `Progress` of a step that takes the work from one share to another."""
    return lambda share: progress(start + share * (end - start))


def in_two_parts(progress: Progress, first: float) -> tuple[Progress, Progress]:
    """The `Progress` of each of two steps, of which the first is that share of the work."""
    return part_of(progress, 0, first), part_of(progress, first, 1)


def reporting(items: Iterable[Item], count: float, progress: Progress) -> Iterator[Item]:
    """The same items, of which there are about `count`, reporting the share taken so far."""
    for number, item in enumerate(items):
        progress(min(number / count, 1))
        yield item


class Stages:
    """Times the stages of a job, and reports each one's progress as part of the whole.

    Progress never goes back, although threads report out of turn and some steps overlap.
    """

    def __init__(self, report: StageReporter) -> None:
        self._report, self._done = report, 0.0
        self.timings: dict[str, float] = {}

    @contextmanager
    def run(self, name: str, until: float) -> Iterator[Progress]:
        start, began = self._done, time.perf_counter()

        def report(done: float) -> None:
            self._done = max(self._done, done)
            self._report(name, self._done)

        report(start)
        yield part_of(report, start, until)
        self._done, self.timings[name] = until, round(time.perf_counter() - began, 4)
