"""Scoring a file of any size in the background."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import IO

from pydantic import Field

from service.credit.policy import Policy
from service.reading.options import FileOptions
from service.reading.reader import no_rows
from service.runtime.progress import StageReporter
from service.store import attempts, blobs
from service.store.attempts import Attempt
from service.store.facts import BatchFacts
from service.store.records import StoredBatch
from service.store.resources import BATCHES
from service.workflows import jobs
from service.workflows.context import Context
from service.workflows.idempotency import IdempotencyKey, Remember, create_once
from service.workflows.jobs.effort import scoring_seconds
from service.workflows.serving import scoring
from service.workflows.serving.batch_scoring import Scorer, kept_columns, result_lines

# Rough numbers of cells per byte in plain text and in other files, to estimate a job's duration.
CELLS_A_BYTE, PACKED_CELLS_A_BYTE = 0.25, 2


class BatchOptions(FileOptions):
    """How to read a batch's file, and which of its columns to copy into the result."""

    keep: list[str] = Field(
        [], description="More columns to copy into the result. Default: the identifiers alone."
    )


def submit(
    context: Context, model: str, file: IO[bytes], options: BatchOptions, key: IdempotencyKey | None
) -> StoredBatch:
    """Checks the start of a file against the model, stores the file, and queues its scoring."""

    def create(remember: Remember) -> StoredBatch:
        cached, revision, policy, *_ = context.models.served(model)
        with scoring.open_for(context, cached.model, file, options) as (reader, _):
            kept_columns(reader, cached.model, options.keep)
            if next(reader.chunks(), None) is None:
                raise no_rows()
        is_packed = reader.read_as.format != "text" or bool(reader.read_as.compression)
        n_cells = file.seek(0, 2) * (PACKED_CELLS_A_BYTE if is_packed else CELLS_A_BYTE)
        width, with_reasons = len(reader.names), policy is not None
        seconds = scoring_seconds(int(n_cells / width), width, cached.artifact_bytes, with_reasons)
        file.seek(0)
        pieces = iter(lambda: file.read(blobs.CHUNK_BYTES), b"")
        with blobs.staged(context.db, pieces) as blob_id, jobs.queued(context) as connection:
            blobs.set_published(connection, blob_id, True)
            return jobs.add(
                context,
                connection,
                BATCHES,
                remember,
                seconds,
                policy=policy,
                model_id=cached.id,
                options=options.model_dump(),
                facts=BatchFacts(revision=revision, warnings=reader.notices),
                blob_id=blob_id,
            )

    return create_once(context, key, create, partial(jobs.get, context, BATCHES))


def run(context: Context, attempt: Attempt, report: StageReporter) -> None:
    """Runs a batch job: scores the stored file, and replaces it with the result."""
    batch = jobs.get(context, BATCHES, attempt.job_id)
    model, options = context.models.get(batch.model_id).model, BatchOptions(**batch.options)
    counts = Counter(rows=0, scored=0, failed=0, warned=0)
    with tempfile.TemporaryFile() as file:
        file.writelines(blobs.stream(context.db, batch.blob_id))
        with scoring.open_for(context, model, file, options) as (reader, positions):
            scorer = Scorer(
                model,
                Policy(**batch.policy) if batch.policy else None,
                model.encoder.with_options(options),
                positions,
                context.threads,
            )
            lines = result_lines(
                reader, scorer, kept_columns(reader, model, options.keep), counts, report
            )
            with blobs.staged(context.db, lines) as blob_id, context.db.write() as connection:
                if not attempts.succeed(connection, attempt):
                    return
                facts = BatchFacts(revision=batch.facts.revision, warnings=reader.notices, **counts)
                BATCHES.update(connection, batch.id, blob_id=blob_id, facts=facts)
                blobs.set_published(connection, blob_id, True)
                blobs.set_published(connection, batch.blob_id, False)
    blobs.remove_unpublished(context.db, batch.blob_id)


def result(context: Context, reference: str) -> tuple[StoredBatch, int, Iterator[bytes]]:
    """A finished batch, with the size in bytes and the chunks of its result."""
    batch = jobs.get(context, BATCHES, reference).require_ready()
    return batch, blobs.size_of(context.db, batch.blob_id), blobs.stream(context.db, batch.blob_id)
