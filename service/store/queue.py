"""The DBOS queue, which lives in the same database and carries nothing but job ids."""

import logging
import time
from functools import cached_property

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, WorkflowSerializationFormat

from service.store.database import Connection, Database, explaining_setup

APPLICATION = "woodlot"
LONG_JOBS, SHORT_JOBS = QUEUES = ("jobs", "short_jobs")  # A worker runs one of each at a time.
SHORT_SECONDS = 10
WORKFLOW = "run_job"
# Never change this: DBOS leaves the jobs of any other version waiting for ever.
APPLICATION_VERSION = "1"
POLL_SECONDS = 10  # A poll is costly, so workers look for jobs themselves, and then wake DBOS.
PRIORITY_EPOCH = 1_750_000_000  # Keeps a priority, which is in seconds, within 31 bits until 2093.


class Queue:
    def __init__(self, db: Database) -> None:
        self._db = db

    @property
    def url(self) -> str:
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
        logging.getLogger("dbos").setLevel(logging.WARNING)
        with explaining_setup():
            DBOS.migrate(self.url)
        for name in QUEUES:
            self._client.register_queue(
                name, worker_concurrency=1, polling_interval_sec=POLL_SECONDS
            )

    def put(self, connection: Connection, job_id: str, seconds: float) -> None:
        """In the caller's transaction, so that a job and its place in the queue exist together.

        Jobs go in the order in which they would end if each began when it was asked for. So a short
        one passes a long one, but no stream of short ones can hold that back for ever.
        """
        ends_at = time.time() - PRIORITY_EPOCH + min(seconds, 86_400)
        name = SHORT_JOBS if seconds <= SHORT_SECONDS else LONG_JOBS
        self._enqueue(connection, job_id, job_id, name, max(int(ends_at), 1))

    def put_again(self, connection: Connection, job_id: str, attempt: int) -> None:
        """For a job that has lost its place. It goes first."""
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
