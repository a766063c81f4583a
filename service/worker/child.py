"""The warm process in which jobs run, so that one can be killed or crash without harm."""

import os
import threading
import time
from contextlib import suppress
from enum import StrEnum
from multiprocessing.connection import Connection

import psutil
from threadpoolctl import threadpool_limits

from service import logs
from service.errors import Unavailable
from service.ml.training.warming import warm_kernels
from service.runtime import processes
from service.settings import Settings
from service.store.attempts import Attempt
from service.workflows.context import Context
from service.workflows.jobs import running

NICENESS = 15  # Scoring comes before training.
SECONDS_BETWEEN_REPORTS = 0.1
WARM = ("starting", 0.0)


class TryResult(StrEnum):
    """How a try ends. The last three are also the codes of a failed job."""

    DONE = "done"
    INTERRUPTED = "interrupted"  # By an outage or a stop, which is not counted against the job.
    DIED = "worker_died"
    OUT_OF_MEMORY = "out_of_memory"
    OUT_OF_TIME = "out_of_time"


Message = TryResult | tuple[str, float]


class Child:
    def __init__(self, settings: Settings) -> None:
        self._pipe, theirs = processes.SPAWN.Pipe()
        self._process = processes.SPAWN.Process(target=_serve, args=(settings, theirs), daemon=True)
        self._process.start()
        theirs.close()

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive()

    @property
    def memory(self) -> int:
        try:
            return int(psutil.Process(self._process.pid).memory_info().rss)
        except psutil.Error:
            return 0

    def wait_until_warm(self) -> None:
        """Or until it has died, which its first job will find."""
        with suppress(EOFError, OSError):
            self._pipe.recv()

    def start(self, attempt: Attempt) -> None:
        try:
            self._pipe.send(attempt)
        except OSError:
            self.kill()  # And `listen` will tell.

    def listen(self, seconds: float) -> Message | None:
        """How the try ended, as soon as it has; or else its latest stage and progress, if any."""
        deadline, latest = time.monotonic() + seconds, None
        try:
            while not isinstance(latest, TryResult) and self._pipe.poll(
                max(deadline - time.monotonic(), 0)
            ):
                latest = self._pipe.recv()
        except (EOFError, OSError):
            return TryResult.DIED
        return latest

    def kill(self) -> None:
        self._process.kill()
        self._process.join()


def _serve(settings: Settings, pipe: Connection) -> None:
    processes.leave_stopping_to_parent()
    logs.configure(settings.log_level)
    context, sending, last = Context(settings), threading.Lock(), ("", 0.0)
    # Our matrix products are small, and BLAS's idle threads spin on cores that other work needs.
    threadpool_limits(1, "blas")
    os.nice(NICENESS)  # For this thread, and those that it starts from now on.
    warm_kernels()
    pipe.send(WARM)

    def report(stage: str, progress: float) -> None:
        nonlocal last
        with sending:
            if stage != last[0] or time.monotonic() > last[1] + SECONDS_BETWEEN_REPORTS:
                last = stage, time.monotonic()
                pipe.send((stage, progress))

    while True:
        try:
            attempt = pipe.recv()
        except EOFError:
            return
        try:
            running.run(context, attempt, report)
            pipe.send(TryResult.DONE)
        except Unavailable:
            time.sleep(1)
            pipe.send(TryResult.INTERRUPTED)
        except MemoryError:
            pipe.send(TryResult.OUT_OF_MEMORY)
