"""Scoring a file of any size in the background."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from typing import IO

from pydantic import Field

from service.ml.batch import Scorer, kept_columns, result_lines
from service.ml.credit.policy import Policy
from service.ml.data.grid import no_rows
from service.ml.data.options import FileOptions
from service.ml.effort import scoring_seconds
from service.ml.progress import Report
from service.store import blobs, jobs
from service.store.database import Record
from service.store.resources import BATCHES
from service.store.tickets import Ticket
from service.workflows import long_work, scoring
from service.workflows.context import Context
from service.workflows.model_cache import require_ready

CELLS_A_BYTE, PACKED_CELLS_A_BYTE = 0.25, 2  # For a guess of how long a file will take


class BatchOptions(FileOptions):
    keep: list[str] = Field(
        [], description="More columns to copy into the result. Default: the identifiers alone."
    )


def submit(
    context: Context, model: str, file: IO[bytes], options: BatchOptions, ticket: Ticket | None
) -> Record:
    loaded, revision, policy, *_ = context.models.served(model)
    with scoring.open_for(context, loaded.model, file, options) as (grid, _):
        kept_columns(grid, loaded.model, options.keep)
        if next(grid.chunks(), None) is None:
            raise no_rows()
    is_packed = grid.read_as.format != "text" or bool(grid.read_as.compression)
    n_cells = file.seek(0, 2) * (PACKED_CELLS_A_BYTE if is_packed else CELLS_A_BYTE)
    width, with_reasons = len(grid.names), policy is not None
    seconds = scoring_seconds(int(n_cells / width), width, loaded.artifact_bytes, with_reasons)
    file.seek(0)
    pieces = iter(lambda: file.read(blobs.CHUNK_BYTES), b"")
    with blobs.staged(context.db, pieces) as blob_id, long_work.queued(context) as connection:
        blobs.set_published(connection, blob_id, True)
        return long_work.add(
            context,
            connection,
            BATCHES,
            ticket,
            seconds,
            policy=policy and policy.model_dump(),
            model_id=loaded.id,
            options=options.model_dump(),
            facts={"warnings": grid.notices, "revision": revision},
            blob_id=blob_id,
        )


def run(context: Context, attempt: jobs.Attempt, report: Report) -> None:
    batch = long_work.get(context, BATCHES, attempt.job_id)
    model, options = context.models.get(batch.model_id).model, BatchOptions(**batch.options)
    counts = Counter(rows=0, scored=0, failed=0, warned=0)
    with tempfile.TemporaryFile() as file:
        file.writelines(blobs.stream(context.db, batch.blob_id))
        with scoring.open_for(context, model, file, options) as (grid, positions):
            policy = Policy(**batch.policy) if batch.policy else None
            scorer = Scorer(
                model, policy, model.encoder.with_options(options), positions, context.threads
            )
            lines = result_lines(
                grid, scorer, kept_columns(grid, model, options.keep), counts, report
            )
            with blobs.staged(context.db, lines) as blob_id, context.db.write() as connection:
                if not jobs.succeed(connection, attempt):
                    return
                facts = batch.facts | {"warnings": grid.notices, **counts}
                BATCHES.update(connection, batch.id, blob_id=blob_id, facts=facts)
                blobs.set_published(connection, blob_id, True)
                blobs.set_published(connection, batch.blob_id, False)
    blobs.remove_unpublished(context.db, batch.blob_id)


def result(context: Context, reference: str) -> tuple[Record, int, Iterator[bytes]]:
    batch = require_ready(long_work.get(context, BATCHES, reference))
    return batch, blobs.size_of(context.db, batch.blob_id), blobs.stream(context.db, batch.blob_id)
