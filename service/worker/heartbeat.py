"""A worker's heartbeat, and the rescuing and sweeping that DBOS does not do by itself."""

import logging
import threading
import time
from datetime import timedelta

from dbos import DBOS

from service.store import blobs, idempotency, jobs, workers
from service.store.tables import now
from service.workflows.context import Context

log = logging.getLogger(__name__)

BEATS_UNTIL_SILENT = 5
SWEEP_SECONDS = 600
QUEUE_ROWS_KEPT = timedelta(hours=1)
ENDED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]


def send_heartbeats(context: Context, worker_id: str, stopping: threading.Event) -> None:
    period = context.settings.heartbeat_seconds
    patience, judge_at, sweep_at = BEATS_UNTIL_SILENT * period, 0.0, 0.0
    while True:
        try:
            with context.db.write() as connection:
                workers.beat(connection, worker_id)
            if health_file := context.settings.health_file:
                health_file.touch()
            if time.monotonic() >= judge_at:
                _rescue(context, patience)
            if time.monotonic() >= sweep_at:
                sweep(context)
                sweep_at = time.monotonic() + SWEEP_SECONDS
        except Exception as error:
            log.warning("heartbeat_failed", extra={"error": type(error).__name__})
            # Peers were cut off too, and need time to be heard again.
            judge_at = time.monotonic() + patience + period
        if stopping.wait(period):
            return


def _rescue(context: Context, patience: float) -> None:
    """Sees to it that every open job is on its way to a living worker."""
    with context.db.read() as connection:
        attempts = jobs.open_attempts(connection)
    if not attempts:
        return
    live = DBOS.list_queued_workflows(load_input=False, load_output=False)
    with context.db.write() as connection:
        workers.forget_silent(connection, patience)
        alive = workers.every(connection)
        # A worker that froze can wake and close the queue's entry while another holds the job.
        for job_id in attempts.keys() - {entry.workflow_id.partition(":")[0] for entry in live}:
            if jobs.is_open(connection, job_id):
                context.queue.put_again(connection, job_id, attempts[job_id])
                context.wake_worker()
    owners = {
        entry.executor_id for entry in live if entry.status == "PENDING" and entry.executor_id
    }
    if silent := sorted(owners - alive):
        log.warning("recovering_jobs", extra={"workers": silent})
        DBOS.recover_workflows(silent)
        context.wake_worker()


def sweep(context: Context) -> None:
    blobs.sweep(context.db)
    idempotency.sweep(context.db)
    before = (now() - QUEUE_ROWS_KEPT).isoformat()
    while old := DBOS.list_workflows(
        status=ENDED, end_time=before, limit=500, load_input=False, load_output=False
    ):
        DBOS.delete_workflows([entry.workflow_id for entry in old])
