"""The child process in which jobs run, so that a job can crash or be killed without harm.

The process loads the compiled kernels once, and is then reused from job to job.
"""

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
from service.ml.training.warming import warm_job_kernels, warm_kernels
from service.runtime import processes
from service.settings import Settings
from service.store.attempts import Attempt
from service.workflows.context import Context
from service.workflows.jobs import running

NICENESS = 15  # A low CPU priority, so that scoring comes before training.
SECONDS_BETWEEN_REPORTS = 0.1
# The (stage, progress) message that a child sends once it is ready for a job.
WARM = ("starting", 0.0)


class TryResult(StrEnum):
    """How a try ends. The last three are also the codes of a failed job."""

    ENDED = "done"  # The job needs no further try: it is ready, failed, cancelled or another's.
    INTERRUPTED = "interrupted"  # By an outage or a shutdown. This does not use up a try.
    DIED = "worker_died"
    OUT_OF_MEMORY = "out_of_memory"
    OUT_OF_TIME = "out_of_time"


Message = TryResult | tuple[str, float]


class Child:
    """The worker's handle on a child process, which starts as soon as this is created."""

    def __init__(self, settings: Settings) -> None:
        self._pipe, child_end = processes.SPAWN.Pipe()
        self._process = processes.SPAWN.Process(
            target=_serve, args=(settings, child_end), daemon=True
        )
        self._process.start()
        child_end.close()

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive()

    @property
    def memory(self) -> int:
        """The process's resident memory in bytes, or 0 if it has gone."""
        try:
            return int(psutil.Process(self._process.pid).memory_info().rss)
        except psutil.Error:
            return 0

    def wait_until_warm(self) -> None:
        """Blocks until the child is ready, or has died. A death is noticed when it is next used."""
        with suppress(EOFError, OSError):
            self._pipe.recv()

    def start(self, attempt: Attempt) -> None:
        """Tells the child to run an attempt at a job, without waiting for it."""
        try:
            self._pipe.send(attempt)
        except OSError:
            self.kill()  # `listen` will then report that it died.

    def listen(self, seconds: float) -> Message | None:
        """Waits up to `seconds` for the try to end, and returns its result as soon as it does.

        Otherwise returns the latest (stage, progress) that was reported meanwhile, or None.
        """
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
        """Kills the process and waits for it to exit."""
        self._process.kill()
        self._process.join()


def _serve(settings: Settings, pipe: Connection) -> None:
    """The main function of the child process: runs each attempt that arrives on the pipe."""
    processes.leave_stopping_to_parent()
    logs.configure(settings.log_level)
    context, send_lock, last_report = Context(settings), threading.Lock(), ("", 0.0)
    # Our matrix products are small, and BLAS's idle threads spin on cores that other work needs.
    threadpool_limits(1, "blas")
    os.nice(NICENESS)  # For this thread, and those that it starts from now on.
    warm_job_kernels()  # First, since at a first start the parent is compiling the others.
    warm_kernels()
    pipe.send(WARM)

    def report(stage: str, progress: float) -> None:
        nonlocal last_report
        with send_lock:
            if (
                stage != last_report[0]
                or time.monotonic() > last_report[1] + SECONDS_BETWEEN_REPORTS
            ):
                last_report = stage, time.monotonic()
                pipe.send((stage, progress))

    while True:
        try:
            attempt = pipe.recv()
        except EOFError:
            return
        try:
            running.run(context, attempt, report)
            pipe.send(TryResult.ENDED)
        except Unavailable:
            time.sleep(1)
            pipe.send(TryResult.INTERRUPTED)
        except MemoryError:
            pipe.send(TryResult.OUT_OF_MEMORY)
