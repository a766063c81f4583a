"""Scoring a file of any size in the background, a chunk at a time."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import IO

import numpy as np
import polars as pl
from pydantic import Field

from service.errors import Invalid, suggest
from service.ml.data.column_rules import NAMED_LIKE_AN_ID
from service.ml.data.encoding import Encoder, Proofs
from service.ml.data.grid import Chunk, Grid, no_rows
from service.ml.data.options import FileOptions
from service.ml.data.spreadsheet import csv_header, csv_lines
from service.ml.data.texts import NameFinder
from service.ml.model import Model
from service.ml.train import Report
from service.store import blobs, jobs
from service.store.database import Record
from service.store.resources import BATCHES
from service.workflows import long_work, scoring
from service.workflows.context import Context
from service.workflows.model_cache import require_ready


class BatchOptions(FileOptions):
    keep: list[str] = Field(
        [], description="More columns to copy into the result. Default: the identifiers alone."
    )


def submit(
    context: Context, model_reference: str, file: IO[bytes], options: BatchOptions
) -> Record:
    loaded = context.models.get(model_reference)
    with scoring.open_for(context, loaded.model, file, options) as (grid, _):
        _kept_columns(grid, loaded.model, options)
        if next(grid.chunks(), None) is None:
            raise no_rows()
    file.seek(0)
    pieces = iter(lambda: file.read(blobs.CHUNK_BYTES), b"")
    with blobs.staged(context.db, pieces) as blob_id, long_work.queued(context) as connection:
        blobs.set_published(connection, blob_id, True)
        return long_work.add(
            context,
            connection,
            BATCHES,
            model_id=loaded.id,
            options=options.model_dump(),
            facts={"warnings": grid.notices},
            blob_id=blob_id,
        )


def run(context: Context, attempt: jobs.Attempt, report: Report) -> None:
    batch = long_work.get(context, BATCHES, attempt.job_id)
    model, options = context.models.get(batch.model_id).model, BatchOptions(**batch.options)
    counts = Counter(rows=0, scored=0, failed=0, warned=0)
    with tempfile.TemporaryFile() as file:
        file.writelines(blobs.stream(context.db, batch.blob_id))
        with scoring.open_for(context, model, file, options) as (grid, positions):
            lines = _result(grid, positions, model, options, context.threads, counts, report)
            with blobs.staged(context.db, lines) as blob_id, context.db.write() as connection:
                if not jobs.succeed(connection, attempt):
                    return
                facts = {"warnings": grid.notices, **counts}
                BATCHES.update(connection, batch.id, blob_id=blob_id, facts=facts)
                blobs.set_published(connection, blob_id, True)
                blobs.set_published(connection, batch.blob_id, False)
    blobs.remove_unpublished(context.db, batch.blob_id)


def result(context: Context, reference: str) -> tuple[Record, int, Iterator[bytes]]:
    batch = require_ready(long_work.get(context, BATCHES, reference))
    return batch, blobs.size_of(context.db, batch.blob_id), blobs.stream(context.db, batch.blob_id)


def _kept_columns(grid: Grid, model: Model, options: BatchOptions) -> list[int]:
    schema, finder = model.description.inputs, NameFinder(grid.names)
    for name in options.keep:
        if finder.find(name) is None:
            detail = f"`keep` names {name!r}, but the file has no such column. "
            raise Invalid.at("unknown_column", detail + suggest(name, grid.names), column=name)
    known = {finder.find(name) for name in (*schema.identifiers, *options.keep)}
    features = {finder.find(name) for name in schema.names}
    return [
        at
        for at, name in enumerate(grid.names)
        if at in known or (at not in features and NAMED_LIKE_AN_ID.search(name))
    ]


def _result(
    grid: Grid,
    positions: list[int],
    model: Model,
    options: BatchOptions,
    n_jobs: int,
    counts: Counter[str],
    report: Report,
) -> Iterator[bytes]:
    # The whole file decides its conventions, so that no row's score depends on its chunk.
    encoder, n_rows = model.encoder.with_options(options), 0
    proofs: Proofs = {}
    for chunk in grid.chunks():
        report("reading", 0.0)
        sound = np.setdiff1d(np.arange(len(chunk.lines)), list(chunk.malformed))
        cells = (chunk.columns[at] for at in positions)
        encoder.add_proofs((c.gather(sound) if chunk.malformed else c for c in cells), proofs)
        n_rows += len(chunk.lines)

    kept = _kept_columns(grid, model, options)
    own = [*(f"probability_{name}" for name in model.classes), "label", "warnings", "error"]
    copied = [grid.names[at] for at in kept]
    yield csv_header(["row", *(f"input_{n}" if n in ("row", *own) else n for n in copied), *own])
    for chunk in grid.chunks():
        numbers = pl.Series(counts["rows"] + 1 + np.arange(len(chunk.lines)))
        *_, warnings, errors = scored = _score_chunk(
            chunk, positions, model, encoder, proofs, n_jobs
        )
        counts.update(rows=len(numbers), scored=errors.null_count())
        counts.update(failed=errors.count(), warned=warnings.count())
        yield csv_lines([numbers, *(chunk.columns[at] for at in kept), *scored])
        report("scoring", 0.1 + 0.9 * counts["rows"] / n_rows)


def _score_chunk(
    chunk: Chunk, positions: list[int], model: Model, encoder: Encoder, proofs: Proofs, n_jobs: int
) -> list[pl.Series]:
    """Each class's probability, the label, the warnings and the error. A bad row has no score."""
    n_rows = len(chunk.lines)
    encoded = encoder.from_cells((chunk.columns[at] for at in positions), n_rows, proofs)
    errors: dict[int, list[str]] = defaultdict(list)
    for fault in encoded.faults():
        errors[(fault["row"] or 1) - 1].append(fault["message"])
    errors |= {at: [refusal.detail] for at, refusal in chunk.malformed.items()}
    failed = list(errors)
    encoded.matrix[failed] = np.nan
    warnings: dict[int, list[str]] = defaultdict(list)
    for found in encoder.notices(encoded.matrix, most=None):
        warnings[(found["row"] or 1) - 1].append(f"{found['code']}: {found['column']}")
    probabilities = model.predict_proba(encoded.matrix, n_jobs)
    scores = [
        *(pl.Series(column) for column in probabilities.T),
        pl.Series(model.labels(probabilities)),
    ]
    if failed:
        scores = [column.scatter(failed, None) for column in scores]
    notes = (
        pl.Series(
            [joiner.join(texts[at]) if at in texts else None for at in range(n_rows)],
            dtype=pl.String,
        )
        for texts, joiner in ((warnings, "; "), (errors, " "))
    )
    return [*scores, *notes]
