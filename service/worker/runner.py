"""A worker: takes a short and a long job at a time from DBOS, and runs each in a child process."""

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
WATCH_SECONDS = 0.25
FAILURES = {
    TryResult.DIED: "Its process or its worker died",
    TryResult.OUT_OF_MEMORY: "It ran out of memory (WOODLOT_JOB_MEMORY_BYTES)",
    TryResult.OUT_OF_TIME: "It ran out of time (WOODLOT_JOB_SECONDS)",
}


class Stopping(BaseException):
    """Not an `Exception`, so that DBOS records no outcome and the job can be recovered."""


class Worker:
    """A context manager. DBOS allows one in a process."""

    def __init__(self, context: Context) -> None:
        self._context, self._id = context, new_id("wrk")
        self._stopping = threading.Event()
        self._places = threading.Semaphore(len(queue.QUEUES))
        self._idle: list[Child] = []  # A second child starts when a job first passes another.
        self._waker = QueueWaker(context.db, self._stopping)
        beat = (context, self._id, self._stopping)
        self._heart = threading.Thread(target=send_heartbeats, args=beat, daemon=True)

    def __enter__(self) -> Self:
        self._idle.append(child := Child(self._context.settings))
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
        self._heart.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._waker.nudge()
        for thread in (self._waker.thread, self._heart):
            thread.join(10)
        for _queue in queue.QUEUES:
            self._places.acquire()
        for child in self._idle:
            child.kill()
        self._places.release(len(queue.QUEUES))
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
                "db_engine_kwargs": deepcopy(self._context.db.connecting),
                "sys_db_pool_size": 4,
                "log_level": "WARNING",
            }
        )

        @DBOS.step(name="see_through")
        def see_through(job_id: str) -> None:
            with self._places:
                self._see_through(job_id)
            self._waker.nudge()

        @DBOS.workflow(
            name=queue.WORKFLOW,
            serialization_type=WorkflowSerializationFormat.PORTABLE,
            max_recovery_attempts=None,  # Tries are counted in our own row.
        )
        def run_job(job_id: str) -> None:
            see_through(job_id)

        DBOS.launch()

    def _see_through(self, job_id: str) -> None:
        """Returns only when the job has ended or is another worker's."""
        attempt, ending = None, TryResult.DONE
        while True:
            try:
                if attempt and not self._tries_again(attempt, ending):
                    return
                attempt = None
                if self._stopping.is_set():
                    raise Stopping
                if (attempt := job_workflows.claim(self._context, job_id)) is None:
                    return
                ending = self._try(attempt) if attempt.tries <= MOST_TRIES else TryResult.DIED
                log.info(
                    "job_tried", extra={"job": job_id, "attempt": attempt.number, "ending": ending}
                )
            except Unavailable:
                if self._stopping.wait(1):
                    raise Stopping from None

    def _tries_again(self, attempt: Attempt, ending: TryResult) -> bool:
        if ending == TryResult.DONE:
            return False
        with self._context.db.write() as connection:
            if ending == TryResult.INTERRUPTED:
                return attempts.give_back(connection, attempt)
            if attempt.tries < MOST_TRIES:
                return attempts.report(connection, attempt, "starting", 0)
            detail = (
                f"{FAILURES[ending]} on the last of {MOST_TRIES} tries. Ask for less, or "
                "give it more."
            )
            attempts.fail(connection, attempt, ending, detail)
            return False

    def _try(self, attempt: Attempt) -> TryResult:
        child = self._take_child()
        child.start(attempt)
        state, deadline = ("starting", 0.0), time.monotonic() + self._context.settings.job_seconds
        can_stay = False
        try:
            while not isinstance(message := child.listen(WATCH_SECONDS), TryResult):
                state = message or state
                if ending := self._reason_to_stop(child, attempt, state, deadline):
                    # It may only just have ended.
                    if ending == TryResult.DONE:
                        can_stay = isinstance(child.listen(WATCH_SECONDS), TryResult)
                    return ending
            can_stay = message not in FAILURES
            return message
        finally:
            self._put_back(child, can_stay)

    def _take_child(self) -> Child:
        with suppress(IndexError):
            while not (child := self._idle.pop()).is_alive:
                pass
            return child
        return Child(self._context.settings)

    def _put_back(self, child: Child, can_stay: bool) -> None:
        if can_stay:
            self._idle.append(child)
            return
        child.kill()
        if not self._stopping.is_set() and not self._idle:
            self._idle.insert(0, Child(self._context.settings))

    def _reason_to_stop(
        self, child: Child, attempt: Attempt, state: tuple[str, float], deadline: float
    ) -> TryResult | None:
        if self._stopping.is_set():
            return TryResult.INTERRUPTED
        if child.memory > self._context.job_memory:
            return TryResult.OUT_OF_MEMORY
        if time.monotonic() > deadline:
            return TryResult.OUT_OF_TIME
        with suppress(Unavailable), self._context.db.write() as connection:
            if not attempts.report(connection, attempt, *state):
                return TryResult.DONE  # It was cancelled, or another worker has it.
        return None
