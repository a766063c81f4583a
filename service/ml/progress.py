"""How long work tells of its progress."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[float], None]
"""Told the share of some work that is done, from any thread."""

Report = Callable[[str, float], None]
"""Told the present stage, and the share of the whole job that is done."""


def unobserved(share: float) -> None:
    """The `Progress` of work that nobody watches."""


class Stages:
    """Times the stages of a job, and reports each one's progress as part of the whole."""

    def __init__(self, report: Report) -> None:
        self._report, self._done = report, 0.0
        self.timings: dict[str, float] = {}

    @contextmanager
    def run(self, name: str, until: float) -> Iterator[Progress]:
        start, began = self._done, time.perf_counter()
        self._report(name, start)
        yield lambda share: self._report(name, start + share * (until - start))
        self._done, self.timings[name] = until, round(time.perf_counter() - began, 4)
