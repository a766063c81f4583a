"""What the processes that Woodlot starts for itself have in common."""

import multiprocessing
import os
import signal
import threading
from typing import Any

# Never fork: numba, polars and OpenMP hang or abort in a forked process.
SPAWN = multiprocessing.get_context("spawn")


def exit_with_parent() -> None:
    def watch(parent: Any) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, args=(multiprocessing.parent_process(),), daemon=True).start()


def leave_stopping_to_parent() -> None:
    """A signal to the whole process group is the parent's to act on, once its work is handed on."""
    exit_with_parent()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)


def lower_priority(niceness: int) -> None:
    """For this thread, and for those that it starts from now on."""
    if hasattr(os, "nice"):
        os.nice(niceness)
