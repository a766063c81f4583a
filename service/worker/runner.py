"""The worker, which takes jobs from DBOS and supervises each in a child process.

It runs one short and one long job at a time. A job whose process dies, or runs out of time or
memory, is tried again up to a limit.
"""

import logging
import threading
import time
from contextlib import suppress
from copy import deepcopy
from typing import Self

from dbos import DBOS, DBOSPortableJSONSerializer, WorkflowSerializationFormat

from service.errors import Unavailable
from service.store import attempts, queue, workers
from service.store.attempts import Attempt
from service.store.lookup import new_id
from service.worker.child import Child, TryResult
from service.worker.heartbeat import send_heartbeats
from service.worker.waking import QueueWaker
from service.workflows.context import Context
from service.workflows.jobs import running as job_workflows

log = logging.getLogger(__name__)

MOST_TRIES = 3
# How often a running job's limits are checked and its progress is stored.
WATCH_SECONDS = 0.25
FAILURES = {
    TryResult.DIED: "Its process or its worker died",
    TryResult.OUT_OF_MEMORY: "It ran out of memory (WOODLOT_JOB_MEMORY_BYTES)",
    TryResult.OUT_OF_TIME: "It ran out of time (WOODLOT_JOB_SECONDS)",
}


class Stopping(BaseException):
    """Abandons a job because the worker is shutting down.

    It is not an `Exception`, so that DBOS records no outcome and the job can be recovered.
    """


class Worker:
    """A context manager that runs jobs in the background. DBOS allows only one in a process."""

    def __init__(self, context: Context, first_child: Child | None = None) -> None:
        """`first_child` may be started early, so that it warms up while its parent does."""
        self._context, self._first_child = context, first_child
        self._id = new_id("wrk")
        self._stopping = threading.Event()
        self._job_slots = threading.Semaphore(len(queue.QUEUES))
        # A second child is started only when two jobs first run at once.
        self._idle: list[Child] = []
        self._waker = QueueWaker(context.db, self._stopping)
        heartbeat_args = (context, self._id, self._stopping)
        self._heartbeat_thread = threading.Thread(
            target=send_heartbeats, args=heartbeat_args, daemon=True
        )

    def __enter__(self) -> Self:
        self._idle.append(child := self._first_child or Child(self._context.settings))
        try:
            child.wait_until_warm()
            with self._context.db.write() as connection:
                workers.beat(connection, self._id)
            self._launch_dbos()
        except BaseException:
            child.kill()
            raise
        self._context.wake_worker = self._waker.nudge
        self._waker.thread.start()
        self._heartbeat_thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._waker.nudge()
        for thread in (self._waker.thread, self._heartbeat_thread):
            thread.join(10)
        for _queue in queue.QUEUES:
            self._job_slots.acquire()
        for child in self._idle:
            child.kill()
        self._job_slots.release(len(queue.QUEUES))
        DBOS.destroy(destroy_registry=True)
        with suppress(Unavailable), self._context.db.write() as connection:
            workers.retire(connection, self._id)

    def _launch_dbos(self) -> None:
        DBOS(
            config={
                "name": queue.APPLICATION,
                "system_database_url": self._context.queue.url,
                "application_version": queue.APPLICATION_VERSION,
                # The id is new at each start. With a shared id, DBOS would make a starting worker
                # take over jobs that are running well elsewhere.
                "executor_id": self._id,
                "serializer": DBOSPortableJSONSerializer(),
                "run_migrations": False,
                "db_engine_kwargs": deepcopy(self._context.db.connecting),
                "sys_db_pool_size": 4,
                "log_level": "WARNING",
            }
        )

        @DBOS.step(name="see_through")
        def run_to_its_end(job_id: str) -> None:
            with self._job_slots:
                self._run_with_retries(job_id)
            self._waker.nudge()

        @DBOS.workflow(
            name=queue.WORKFLOW,
            serialization_type=WorkflowSerializationFormat.PORTABLE,
            max_recovery_attempts=None,  # Tries are counted in the `jobs` table instead.
        )
        def run_job(job_id: str) -> None:
            run_to_its_end(job_id)

        DBOS.launch()

    def _run_with_retries(self, job_id: str) -> None:
        """Tries a job until it has ended or another worker has taken it, waiting out outages."""
        attempt, result = None, TryResult.ENDED
        while True:
            try:
                if attempt and not self._settle_try(attempt, result):
                    return
                attempt = None
                if self._stopping.is_set():
                    raise Stopping
                if (attempt := job_workflows.claim(self._context, job_id)) is None:
                    return
                result = (
                    self._supervise_try(attempt) if attempt.tries <= MOST_TRIES else TryResult.DIED
                )
                log.info(
                    "job_tried", extra={"job": job_id, "attempt": attempt.number, "ending": result}
                )
            except Unavailable:
                if self._stopping.wait(1):
                    raise Stopping from None

    def _settle_try(self, attempt: Attempt, result: TryResult) -> bool:
        """Records how a try ended, and returns whether the job should be tried again."""
        if result == TryResult.ENDED:
            return False
        with self._context.db.write() as connection:
            if result == TryResult.INTERRUPTED:
                return attempts.give_back(connection, attempt)
            if attempt.tries < MOST_TRIES:
                return attempts.report(connection, attempt, "starting", 0)
            detail = (
                f"{FAILURES[result]} on the last of {MOST_TRIES} tries. Ask for less, or "
                "give it more."
            )
            attempts.fail(connection, attempt, result, detail)
            return False

    def _supervise_try(self, attempt: Attempt) -> TryResult:
        """Runs one attempt in a child process, and watches it until it ends or must be stopped."""
        child = self._take_child()
        child.start(attempt)
        progress, deadline = (
            ("starting", 0.0),
            time.monotonic() + self._context.settings.job_seconds,
        )
        is_reusable = False
        try:
            while not isinstance(message := child.listen(WATCH_SECONDS), TryResult):
                progress = message or progress
                if result := self._reason_to_stop(child, attempt, progress, deadline):
                    # The job is no longer running here, but that may be because the child has just
                    # finished it. If so, the child can be reused.
                    if result == TryResult.ENDED:
                        is_reusable = isinstance(child.listen(WATCH_SECONDS), TryResult)
                    return result
            is_reusable = message not in FAILURES
            return message
        finally:
            self._put_back(child, is_reusable)

    def _take_child(self) -> Child:
        with suppress(IndexError):
            while not (child := self._idle.pop()).is_alive:
                pass
            return child
        return Child(self._context.settings)

    def _put_back(self, child: Child, is_reusable: bool) -> None:
        """Keeps a reusable child. Kills any other, and starts a replacement if none is idle."""
        if is_reusable:
            self._idle.append(child)
            return
        child.kill()
        if not self._stopping.is_set() and not self._idle:
            self._idle.insert(0, Child(self._context.settings))

    def _reason_to_stop(
        self, child: Child, attempt: Attempt, progress: tuple[str, float], deadline: float
    ) -> TryResult | None:
        """Why the try must end now, if it must. Otherwise stores its progress and returns None."""
        if self._stopping.is_set():
            return TryResult.INTERRUPTED
        if child.memory > self._context.job_memory:
            return TryResult.OUT_OF_MEMORY
        if time.monotonic() > deadline:
            return TryResult.OUT_OF_TIME
        with suppress(Unavailable), self._context.db.write() as connection:
            if not attempts.report(connection, attempt, *progress):
                return TryResult.ENDED  # It has ended, or another worker has taken it.
        return None
