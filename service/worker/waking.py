"""Wakes DBOS when a job is waiting. Its own polling would cost an idle server 5% of a core."""

import threading
from contextlib import suppress

from dbos import DBOS

from service.errors import Unavailable
from service.store import jobs, queue
from service.store.database import Database

IDLE_SECONDS, EAGER_SECONDS = 0.5, 0.02


class QueueWaker:
    def __init__(self, db: Database, stopping: threading.Event) -> None:
        self._db, self._stopping, self._nudged = db, stopping, threading.Event()
        self.thread = threading.Thread(target=self._keep_looking, daemon=True)

    def nudge(self) -> None:
        """A job has just been queued, or has ended and left room for another."""
        self._nudged.set()

    def _keep_looking(self) -> None:
        pause = EAGER_SECONDS
        while not self._stopping.is_set():
            if self._any_open():
                for name in queue.QUEUES:
                    DBOS.wake_queue(name)
            # DBOS frees a job's place a moment after it ends, so one look is not enough.
            was_nudged = self._nudged.wait(pause)
            self._nudged.clear()
            pause = EAGER_SECONDS if was_nudged else min(2 * pause, IDLE_SECONDS)

    def _any_open(self) -> bool:
        with suppress(Unavailable), self._db.read() as connection:
            return jobs.any_open(connection)
        return False
