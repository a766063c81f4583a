"""Runs workers until a signal stops them. Each slot is a worker in a process of its own."""

import signal
import threading
from collections.abc import Callable

from service import logs
from service.runtime.processes import SPAWN, exit_with_parent
from service.settings import Settings
from service.worker.runner import Worker
from service.workflows.context import Context


def run_slots(settings: Settings, slots: int, on_ready: Callable[[], None] = lambda: None) -> None:
    """Runs one worker here and `slots - 1` in other processes, until SIGINT or SIGTERM.

    `on_ready` is called once the worker in this process has started.
    """
    # DBOS keeps one concurrency limit for all workers, so more slots must mean more workers.
    others = [SPAWN.Process(target=_run_other, args=(settings,)) for _ in range(slots - 1)]
    stop = _stop_on_signal()
    for process in others:
        process.start()
    try:
        with Worker(Context(settings)):
            on_ready()
            stop.wait()
    finally:
        for process in others:
            process.terminate()
        for process in others:
            process.join()


def _run_other(settings: Settings) -> None:
    exit_with_parent()
    logs.configure(settings.log_level)
    run_slots(settings, 1)


def _stop_on_signal() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop
