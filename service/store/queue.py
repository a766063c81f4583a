"""The DBOS queue, which lives in the same database and carries nothing but job ids."""

import logging
from functools import cached_property

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, WorkflowSerializationFormat

from service.store.database import Connection, Database, explaining_setup

APPLICATION = "woodlot"
QUEUE = "jobs"
WORKFLOW = "run_job"
# Never change this: DBOS leaves the jobs of any other version waiting for ever.
APPLICATION_VERSION = "1"
POLL_SECONDS = 0.1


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
        self._client.register_queue(QUEUE, worker_concurrency=1, polling_interval_sec=POLL_SECONDS)

    def put(self, connection: Connection, job_id: str, again_after: int | None = None) -> None:
        """In the caller's transaction, so that a job and its place in the queue exist together."""
        self._client.enqueue_in_transaction(
            connection,
            {
                "queue_name": QUEUE,
                "workflow_name": WORKFLOW,
                "workflow_id": job_id if again_after is None else f"{job_id}:{again_after}",
                "app_version": APPLICATION_VERSION,
                "serialization_type": WorkflowSerializationFormat.PORTABLE,
            },
            job_id,
        )
