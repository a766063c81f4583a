"""The DBOS queue, which lives in the same database and carries nothing but job ids."""

import logging
import time
from functools import cached_property

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, WorkflowSerializationFormat

from service.store.database import Connection, Database, explaining_setup

APPLICATION = "woodlot"
LONG_JOBS, SHORT_JOBS = QUEUES = ("jobs", "short_jobs")  # A worker runs one of each at a time.
# A job that is estimated to take no longer than this goes in the short queue.
SHORT_SECONDS = 10
WORKFLOW = "run_job"
# Never change this: DBOS leaves the jobs of any other version waiting for ever.
APPLICATION_VERSION = "1"
# DBOS's polling is costly, so it is rare. `worker.waking` wakes DBOS when there is a job.
POLL_SECONDS = 10
# A priority is a time in seconds since this Unix time, which keeps it within 31 bits until 2093.
PRIORITY_EPOCH = 1_750_000_000


class Queue:
    """The sending side of the job queue. `service.worker` is the receiving side."""

    def __init__(self, db: Database) -> None:
        self._db = db

    @property
    def url(self) -> str:
        """The database's URL, including its password, for DBOS to connect with."""
        return self._db.url.render_as_string(hide_password=False)

    @cached_property
    def _client(self) -> DBOSClient:
        return DBOSClient(
            system_database_engine=self._db.engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
            retry_connection_errors=False,
            lazy=True,
        )

    def migrate(self) -> None:
        """Creates or updates DBOS's tables, and registers the two queues."""
        logging.getLogger("dbos").setLevel(logging.WARNING)
        with explaining_setup():
            DBOS.migrate(self.url)
        for name in QUEUES:
            self._client.register_queue(
                name, worker_concurrency=1, polling_interval_sec=POLL_SECONDS
            )

    def put(self, connection: Connection, job_id: str, seconds: float) -> None:
        """Enqueues a job that is estimated to take `seconds`.

        This runs in the caller's transaction, so that a job never exists without its queue entry.

        Jobs are ordered by when they would end if each started as soon as it was submitted. So a
        short job overtakes a long one, but a stream of short jobs cannot starve it.
        """
        ends_at = time.time() - PRIORITY_EPOCH + min(seconds, 86_400)
        name = SHORT_JOBS if seconds <= SHORT_SECONDS else LONG_JOBS
        self._enqueue(connection, job_id, job_id, name, max(int(ends_at), 1))

    def put_again(self, connection: Connection, job_id: str, attempt: int) -> None:
        """Enqueues an open job whose queue entry has been lost, ahead of all others."""
        self._enqueue(connection, job_id, f"{job_id}:{attempt}", LONG_JOBS, 1)

    def _enqueue(
        self, connection: Connection, job_id: str, entry_id: str, queue_name: str, priority: int
    ) -> None:
        self._client.enqueue_in_transaction(
            connection,
            {
                "queue_name": queue_name,
                "priority": priority,
                "workflow_name": WORKFLOW,
                "workflow_id": entry_id,
                "app_version": APPLICATION_VERSION,
                "serialization_type": WorkflowSerializationFormat.PORTABLE,
            },
            job_id,
        )
