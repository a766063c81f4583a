"""Scoring a file of any size in the background."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import IO, Self

from pydantic import Field, model_validator

from service.credit.policy import Policy
from service.errors import Invalid
from service.ml.model import Model
from service.reading.options import FileOptions
from service.reading.reader import TableReader, no_rows
from service.runtime.progress import Progress, StageReporter, reporting, unobserved
from service.runtime.threads import read_ahead
from service.store import attempts, blobs
from service.store.attempts import Attempt
from service.store.facts import BatchFacts
from service.store.records import Recording, StoredBatch
from service.store.resources import BATCHES
from service.workflows import deployments, jobs
from service.workflows.context import Context
from service.workflows.decisions import no_policy
from service.workflows.idempotency import IdempotencyKey, Remember, create_once
from service.workflows.jobs.effort import scoring_seconds
from service.workflows.serving import scoring
from service.workflows.serving.batch_recording import BatchRecorder, column_position
from service.workflows.serving.batch_scoring import NeedsSurvey, Scorer, kept_columns, result_lines

# Rough numbers of cells per byte in plain text and in other files, to estimate a job's duration.
CELLS_A_BYTE, PACKED_CELLS_A_BYTE = 0.25, 2
FETCHED = 0.1  # The share of a job that is done once its file has come from the database.


class BatchOptions(FileOptions):
    """How to read a batch's file, and which of its columns to copy into the result."""

    keep: list[str] = Field(
        [], description="More columns to copy into the result. Default: the identifiers alone."
    )
    record: bool = Field(
        False, description="Record each row as a decision of the deployment that is named."
    )
    reference: str | None = Field(
        None, description="With `record`: the column of the lender's own ids. Default: none."
    )
    applied_at: str | None = Field(
        None, description="With `record`: the column of business dates. Default: none."
    )

    @model_validator(mode="after")
    def _records_what_it_names(self) -> Self:
        if not self.record and (self.reference is not None or self.applied_at is not None):
            raise ValueError("`reference` and `applied_at` need `record=true`")
        return self

    def positions_in(self, names: list[str]) -> tuple[int | None, int | None]:
        """Where the references and the business dates stand among a file's columns."""
        return (
            column_position(names, "reference", self.reference),
            column_position(names, "applied_at", self.applied_at),
        )

    def kept(self, reader: TableReader, model: Model) -> list[int]:
        """The positions of the columns to copy into the result."""
        return kept_columns(reader, model, [*self.keep, *filter(None, [self.reference])])


def submit(
    context: Context,
    model: str,
    file: IO[bytes],
    options: BatchOptions,
    key: IdempotencyKey | None,
    key_id: str | None = None,
    progress: Progress = unobserved,
) -> StoredBatch:
    """Checks the start of a file against the model, stores the file, and queues its scoring."""

    def create(remember: Remember) -> StoredBatch:
        cached, revision, policy, _, challenger_id = context.models.served(model)
        recording = None
        if options.record:
            if revision is None:
                raise Invalid("invalid_request", "`record` needs a deployment, and not a model.")
            if policy is None:
                raise no_policy()
            recording = Recording(
                deployment=model,
                deployment_id=deployments.get(context, model).id,
                challenger_id=challenger_id,
                key_id=key_id,
            )
        with scoring.open_for(context, cached.model, file, options) as (reader, _):
            options.positions_in(reader.names)
            options.kept(reader, cached.model)
            if recording and policy:
                _check_rule_fields(policy, reader.names)
            if next(reader.chunks(), None) is None:
                raise no_rows()
        is_packed = reader.read_as.format != "text" or bool(reader.read_as.compression)
        n_bytes = file.seek(0, 2)
        n_cells = n_bytes * (PACKED_CELLS_A_BYTE if is_packed else CELLS_A_BYTE)
        width, with_reasons = len(reader.names), policy is not None
        seconds = scoring_seconds(int(n_cells / width), width, cached.artifact_bytes, with_reasons)
        file.seek(0)
        pieces = iter(lambda: file.read(blobs.CHUNK_BYTES), b"")
        pieces = reporting(pieces, n_bytes / blobs.CHUNK_BYTES, progress)
        with blobs.staged(context.db, pieces) as blob_id, jobs.queued(context) as connection:
            blobs.publish(connection, blob_id)
            return jobs.add(
                context,
                connection,
                BATCHES,
                remember,
                seconds,
                policy=policy,
                model_id=cached.id,
                options=options.model_dump(),
                facts=BatchFacts(
                    revision=revision, warnings=reader.notices, recorded=recording and 0
                ),
                recording=recording,
                blob_id=blob_id,
            )

    return create_once(context, key, create, partial(jobs.get, context, BATCHES))


def _check_rule_fields(policy: Policy, names: list[str]) -> None:
    """Refuses a file that lacks a rule's field, since every row would go on record as referred."""
    for rule in policy.rules:
        column_position(names, "policy.rules", rule.field)


def run(context: Context, attempt: Attempt, report: StageReporter) -> None:
    """Runs a batch job: scores the stored file, and replaces it with the result."""
    batch = jobs.get(context, BATCHES, attempt.job_id)
    size = blobs.size_of(context.db, batch.blob_id)

    def report_rest(stage: str, share: float) -> None:
        report(stage, FETCHED + (1 - FETCHED) * share)

    with tempfile.TemporaryFile() as file:
        for piece in blobs.stream(context.db, batch.blob_id):
            report("reading", FETCHED * file.tell() / size)
            file.write(piece)
        try:
            # Most files are written as the training file was, and need one pass. A decision cannot
            # be taken back, though, so a file that is recorded is always surveyed first.
            _score(context, attempt, batch, file, report_rest, surveys=batch.recording is not None)
        except NeedsSurvey:
            _score(context, attempt, batch, file, report_rest, surveys=True)


def _score(
    context: Context,
    attempt: Attempt,
    batch: StoredBatch,
    file: IO[bytes],
    report: StageReporter,
    surveys: bool,
) -> None:
    model, options = context.models.get(batch.model_id).model, BatchOptions(**batch.options)
    counts = Counter(rows=0, scored=0, failed=0, warned=0)
    with scoring.open_for(context, model, file, options) as (reader, _):
        names, recorder = reader.names, None
        if batch.recording:
            positions = options.positions_in(names)
            recorder = BatchRecorder(context, attempt, batch, names, options, positions)
        policy = Policy(**batch.policy) if batch.policy else None
        scorer = Scorer(model, policy, options, names, context.threads, recorder, surveys)
        lines = result_lines(reader, scorer, options.kept(reader, model), counts, report)
        with (
            closing(lines),
            closing(read_ahead(lines)) as scored,  # So that scoring goes on while the disk writes.
            blobs.staged(context.db, scored) as blob_id,
            context.db.write() as connection,
        ):
            if attempts.succeed(connection, attempt):
                facts = batch.facts.model_copy(update={"warnings": reader.notices, **counts})
                BATCHES.update(connection, batch.id, blob_id=blob_id, facts=facts)
                blobs.publish(connection, blob_id)
                blobs.abandon(connection, batch.blob_id)


def result(context: Context, reference: str) -> tuple[StoredBatch, int, Iterator[bytes]]:
    """A finished batch, with the size in bytes and the chunks of its result."""
    batch = jobs.get(context, BATCHES, reference).require_ready()
    return batch, blobs.size_of(context.db, batch.blob_id), blobs.stream(context.db, batch.blob_id)
