"""What the processes that Woodlot starts for itself have in common."""

import multiprocessing
import os
import resource
import signal
import threading
from contextlib import suppress
from typing import Any

# Never fork: numba, polars and OpenMP hang or abort in a forked process.
SPAWN = multiprocessing.get_context("spawn")
OPEN_FILES = 10_240


def exit_with_parent() -> None:
    """Makes this child process exit when its parent dies, however that happens."""

    def watch(parent: Any) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, args=(multiprocessing.parent_process(),), daemon=True).start()


def leave_stopping_to_parent() -> None:
    """Ignores Ctrl-C and SIGTERM, which reach children too. The parent stops them in order."""
    exit_with_parent()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)


def allow_many_connections() -> None:
    """The usual limit of 1,024 open files is only a default, which a process may raise."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))
