"""A worker's heartbeat, with the job recovery and clean-up that DBOS does not do by itself."""

import logging
import threading
import time
from datetime import timedelta

from dbos import DBOS

from service.store import idempotency, jobs, workers
from service.store.tables import now
from service.workflows.context import Context

log = logging.getLogger(__name__)

# A worker that misses this many heartbeats is presumed dead.
BEATS_UNTIL_SILENT = 5
SWEEP_SECONDS = 600
QUEUE_ROWS_KEPT = timedelta(hours=1)
# DBOS's final workflow statuses.
ENDED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]


def send_heartbeats(context: Context, worker_id: str, stopping: threading.Event) -> None:
    """Sends heartbeats until `stopping` is set, recovering jobs and sweeping in between."""
    period = context.settings.heartbeat_seconds
    silence_limit, recover_at, sweep_at = BEATS_UNTIL_SILENT * period, 0.0, 0.0
    while True:
        try:
            with context.db.write() as connection:
                workers.beat(connection, worker_id)
            if health_file := context.settings.health_file:
                health_file.touch()
            if time.monotonic() >= recover_at:
                _recover_jobs(context, silence_limit)
            if time.monotonic() >= sweep_at:
                sweep(context)
                sweep_at = time.monotonic() + SWEEP_SECONDS
        except Exception as error:
            log.warning("heartbeat_failed", extra={"error": type(error).__name__})
            # Other workers may have lost the database too, so give them time to send a heartbeat
            # before presuming them dead.
            recover_at = time.monotonic() + silence_limit + period
        if stopping.wait(period):
            return


def _recover_jobs(context: Context, silence_limit: float) -> None:
    """Requeues open jobs that have no queue entry, and those held by workers presumed dead."""
    with context.db.read() as connection:
        attempts = jobs.open_attempts(connection)
    if not attempts:
        return
    entries = DBOS.list_queued_workflows(load_input=False, load_output=False)
    with context.db.write() as connection:
        workers.forget_silent(connection, silence_limit)
        live_workers = workers.every(connection)
        # A job can lose its entry: a frozen worker may resume and close it while another worker is
        # running the job.
        for job_id in attempts.keys() - {entry.workflow_id.partition(":")[0] for entry in entries}:
            if jobs.is_open(connection, job_id):
                context.queue.put_again(connection, job_id, attempts[job_id])
                context.wake_worker()
    owners = {
        entry.executor_id for entry in entries if entry.status == "PENDING" and entry.executor_id
    }
    if dead_workers := sorted(owners - live_workers):
        log.warning("recovering_jobs", extra={"workers": dead_workers})
        DBOS.recover_workflows(dead_workers)
        context.wake_worker()


def sweep(context: Context) -> None:
    """Deletes expired idempotency keys and old, finished queue entries."""
    idempotency.sweep(context.db)
    before = (now() - QUEUE_ROWS_KEPT).isoformat()
    while old := DBOS.list_workflows(
        status=ENDED, end_time=before, limit=500, load_input=False, load_output=False
    ):
        DBOS.delete_workflows([entry.workflow_id for entry in old])
