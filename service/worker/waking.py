"""Wakes DBOS when a job is waiting. Its own polling would cost an idle server 5% of a core."""

import threading
from contextlib import suppress

from dbos import DBOS

from service.errors import Unavailable
from service.store import jobs, queue
from service.store.database import Database

# The longest and shortest pause between checks. The pause doubles until the next nudge.
IDLE_SECONDS, EAGER_SECONDS = 0.5, 0.02


class QueueWaker:
    """A thread that checks cheaply for open jobs, and wakes DBOS's queues if there are any."""

    def __init__(self, db: Database, stopping: threading.Event) -> None:
        self._db, self._stopping, self._nudged = db, stopping, threading.Event()
        self.thread = threading.Thread(target=self._poll, daemon=True)

    def nudge(self) -> None:
        """Triggers a check now.

        Call it when a job is queued, or ends and makes room for another.
        """
        self._nudged.set()

    def _poll(self) -> None:
        pause = EAGER_SECONDS
        while not self._stopping.is_set():
            if self._any_open():
                for name in queue.QUEUES:
                    DBOS.wake_queue(name)
            # DBOS frees a job's slot a moment after the job ends, so one check is not enough.
            was_nudged = self._nudged.wait(pause)
            self._nudged.clear()
            pause = EAGER_SECONDS if was_nudged else min(2 * pause, IDLE_SECONDS)

    def _any_open(self) -> bool:
        with suppress(Unavailable), self._db.read() as connection:
            return jobs.any_open(connection)
        return False
