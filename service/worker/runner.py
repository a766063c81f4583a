"""A worker: takes jobs from DBOS one at a time, watches its child, and rescues silent peers'."""

import logging
import threading
import time
from contextlib import suppress
from types import TracebackType
from typing import Self

from dbos import DBOS, DBOSPortableJSONSerializer, WorkflowSerializationFormat

from service.errors import Unavailable
from service.store import blobs, jobs, queue, workers
from service.store.lookup import new_id
from service.worker.child import DIED, DONE, INTERRUPTED, Child
from service.workflows import jobs as job_workflows
from service.workflows.context import Context

log = logging.getLogger(__name__)

MOST_TRIES = 3
WATCH_SECONDS = 0.25
BEATS_UNTIL_SILENT = 5
SWEEP_SECONDS = 600


class Stopping(BaseException):
    """Not an `Exception`, so that DBOS records no outcome and the job can be recovered."""


class Worker:
    """A context manager. DBOS allows one in a process."""

    def __init__(self, context: Context) -> None:
        self._context, self._id = context, new_id("wrk")
        self._stopping = threading.Event()
        self._busy = threading.Lock()
        self._heart = threading.Thread(target=self._beat, name="heartbeat", daemon=True)

    def __enter__(self) -> Self:
        self._child = Child(self._context.settings)
        with self._context.db.write() as connection:
            workers.beat(connection, self._id)
        self._launch_dbos()
        self._context.wake_worker = self._wake
        self._heart.start()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self._stopping.set()
        self._heart.join()
        with self._busy:
            self._child.kill()
        DBOS.destroy(destroy_registry=True)
        with suppress(Unavailable), self._context.db.write() as connection:
            workers.retire(connection, self._id)

    def _launch_dbos(self) -> None:
        DBOS(
            config={
                "name": queue.APPLICATION,
                "system_database_url": self._context.queue.url,
                "application_version": queue.APPLICATION_VERSION,
                # Fresh each time: under a shared id, a starting worker would seize healthy jobs.
                "executor_id": self._id,
                "serializer": DBOSPortableJSONSerializer(),
                "run_migrations": False,
                "sys_db_pool_size": 4,
                "log_level": "WARNING",
            }
        )

        @DBOS.step(name="see_through")
        def see_through(job_id: str) -> None:
            with self._busy:
                self._see_through(job_id)

        @DBOS.workflow(
            name=queue.WORKFLOW,
            serialization_type=WorkflowSerializationFormat.PORTABLE,
            max_recovery_attempts=None,  # Tries are counted in our own row.
        )
        def run_job(job_id: str) -> None:
            see_through(job_id)

        DBOS.launch()

    def _wake(self) -> None:
        if not self._stopping.is_set():
            DBOS.wake_queue(queue.QUEUE)

    def _see_through(self, job_id: str) -> None:
        """Returns only when the job has ended or is another worker's."""
        attempt, outcome = None, DIED
        while outcome != DONE:
            try:
                if attempt and outcome == INTERRUPTED:
                    with self._context.db.write() as connection:
                        if not jobs.give_back(connection, attempt):
                            return
                    attempt = None
                if self._stopping.is_set():
                    raise Stopping
                if (attempt := job_workflows.claim(self._context, job_id)) is None:
                    return
                outcome = self._try(attempt)
            except Unavailable:
                if self._stopping.wait(1):
                    raise Stopping from None

    def _try(self, attempt: jobs.Attempt) -> str:
        if attempt.tries > MOST_TRIES:
            detail = f"The job's process died {MOST_TRIES} times, most likely for want of memory."
            job_workflows.fail(self._context, attempt, "worker_died", detail)
            return DONE
        if not self._child.is_alive:
            self._child = Child(self._context.settings)
        self._child.start(attempt)
        state = ("starting", 0.0)
        while not isinstance(message := self._child.listen(WATCH_SECONDS), str):
            state = message or state
            if self._stopping.is_set():
                self._child.kill()
                return INTERRUPTED
            if not self._still_ours(attempt, *state):
                if not isinstance(self._child.listen(WATCH_SECONDS), str):  # Unless it just ended.
                    self._child.kill()
                    self._child = Child(self._context.settings)
                return DONE
        if message == DIED:
            self._child.kill()
            log.warning("The process running job %s died", attempt.job_id)
            return DIED if self._still_ours(attempt, *state) else DONE
        return message

    def _still_ours(self, attempt: jobs.Attempt, stage: str, progress: float) -> bool:
        with suppress(Unavailable), self._context.db.write() as connection:
            return jobs.report(connection, attempt, stage, progress)
        return True

    def _beat(self) -> None:
        db, period = self._context.db, self._context.settings.heartbeat_seconds
        patience, judge_from, sweep_at = BEATS_UNTIL_SILENT * period, 0.0, 0.0
        while True:
            try:
                with db.write() as connection:
                    workers.beat(connection, self._id)
                    silent = workers.silent_for(connection, patience)
                if silent and time.monotonic() >= judge_from:
                    DBOS.recover_workflows(silent)
                    with db.write() as connection:
                        workers.forget(connection, silent)
                if time.monotonic() >= sweep_at:
                    blobs.sweep(db)
                    sweep_at = time.monotonic() + SWEEP_SECONDS
            except Exception as error:
                log.warning("The heartbeat failed: %s", type(error).__name__)
                # Peers were cut off too, and need time to be heard again.
                judge_from = time.monotonic() + patience + period
            if self._stopping.wait(period):
                return
