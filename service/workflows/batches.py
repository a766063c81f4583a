"""Scoring a file of any size in the background, a chunk at a time."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO

import numpy as np
import polars as pl
from pydantic import Field

from service.errors import Invalid, suggest
from service.ml.arrays import Array
from service.ml.credit.policy import Policy, rule
from service.ml.data.encoder import Encoder
from service.ml.data.grid import Chunk, Grid, no_rows
from service.ml.data.measures import Proofs
from service.ml.data.options import FileOptions
from service.ml.data.spreadsheet import csv_header, csv_lines
from service.ml.data.summaries import NAMED_LIKE_AN_ID
from service.ml.data.texts import NameFinder
from service.ml.model import Model
from service.ml.train import Report
from service.store import blobs, jobs
from service.store.database import Record
from service.store.resources import BATCHES
from service.store.tickets import Ticket
from service.workflows import long_work, scoring
from service.workflows.context import Context
from service.workflows.model_cache import require_ready


class BatchOptions(FileOptions):
    keep: list[str] = Field(
        [], description="More columns to copy into the result. Default: the identifiers alone."
    )


def submit(
    context: Context, model: str, file: IO[bytes], options: BatchOptions, ticket: Ticket | None
) -> Record:
    loaded, revision, policy, _ = context.models.served(model)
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
            ticket,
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
            scorer = _Scorer(
                model, policy, model.encoder.with_options(options), positions, context.threads
            )
            lines = _result(grid, scorer, _kept_columns(grid, model, options), counts, report)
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


@dataclass
class _Scorer:
    model: Model
    policy: Policy | None
    encoder: Encoder
    positions: list[int]
    n_jobs: int
    proofs: Proofs = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        ruled = ["score", "decision", "reasons"] if self.policy else []
        return [
            *(f"probability_{c}" for c in self.model.classes),
            "label",
            *ruled,
            "warnings",
            "error",
        ]

    def study(self, chunk: Chunk) -> None:
        sound = np.setdiff1d(np.arange(len(chunk.lines)), list(chunk.malformed))
        cells = (chunk.columns[at] for at in self.positions)
        self.encoder.add_proofs(
            (c.gather(sound) if chunk.malformed else c for c in cells), self.proofs
        )

    def score(self, chunk: Chunk) -> list[pl.Series]:
        """A column for each of `names`. A bad row has only its error."""
        n_rows, cells = len(chunk.lines), (chunk.columns[at] for at in self.positions)
        encoded = self.encoder.from_cells(cells, n_rows, self.proofs)
        errors = _by_row((fault["row"], fault["message"]) for fault in encoded.faults())
        errors |= {at: [refusal.detail] for at, refusal in chunk.malformed.items()}
        sound = np.setdiff1d(np.arange(n_rows), list(errors))
        matrix = encoded.matrix[sound] if errors else encoded.matrix
        columns = (
            self._scores(matrix)
            if len(sound)
            else [pl.Series([], dtype=pl.String)] * (len(self.names) - 1)
        )
        if errors:
            places = pl.Series([None] * n_rows, dtype=pl.Int64).scatter(
                sound, np.arange(len(sound))
            )
            columns = [column.gather(places) for column in columns]
        return [*columns, _joined(errors, n_rows, " ")]

    def _scores(self, matrix: Array) -> list[pl.Series]:
        probabilities = self.model.predict_proba(matrix, self.n_jobs)
        columns = [*map(pl.Series, probabilities.T), pl.Series(self.model.labels(probabilities))]
        if self.policy:
            rulings = rule(self.model, self.policy, matrix, probabilities, self.n_jobs)
            columns += [
                pl.Series([ruling.score for ruling in rulings]),
                pl.Series([ruling.decision for ruling in rulings]),
                pl.Series(["; ".join(r["code"] for r in ruling.reasons) for ruling in rulings]),
            ]
            notices = [
                w | {"row": row} for row, ruling in enumerate(rulings, 1) for w in ruling.warnings
            ]
        else:
            notices = self.model.novelty.notices(matrix, most=None)
        warnings = _by_row(
            (found["row"], f"{found['code']}: {found['column']}") for found in notices
        )
        return [*columns, _joined(warnings, len(matrix), "; ")]


def _by_row(notes: Iterable[tuple[int | None, str]]) -> dict[int, list[str]]:
    by_position = defaultdict(list)
    for row, text in notes:
        by_position[(row or 1) - 1].append(text)
    return by_position


def _joined(notes: dict[int, list[str]], n_rows: int, joiner: str) -> pl.Series:
    return pl.Series(
        [joiner.join(notes[at]) if at in notes else None for at in range(n_rows)], dtype=pl.String
    )


def _result(
    grid: Grid, scorer: _Scorer, kept: list[int], counts: Counter[str], report: Report
) -> Iterator[bytes]:
    n_rows = 0
    # The whole file decides its conventions, so that no row's score depends on its chunk.
    for chunk in grid.chunks():
        report("reading", 0.0)
        scorer.study(chunk)
        n_rows += len(chunk.lines)
    own, copied = ["row", *scorer.names], [grid.names[at] for at in kept]
    yield csv_header(
        ["row", *(f"input_{name}" if name in own else name for name in copied), *own[1:]]
    )
    for chunk in grid.chunks():
        numbers = pl.Series(counts["rows"] + 1 + np.arange(len(chunk.lines)))
        *_, warnings, errors = scored = scorer.score(chunk)
        counts.update(rows=len(numbers), scored=errors.null_count())
        counts.update(failed=errors.count(), warned=warnings.count())
        yield csv_lines([numbers, *(chunk.columns[at] for at in kept), *scored])
        report("scoring", 0.1 + 0.9 * counts["rows"] / n_rows)
