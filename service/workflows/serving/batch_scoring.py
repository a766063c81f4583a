"""Scores a file one chunk at a time into a CSV. An invalid row gets an error instead of a score."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from service.credit.deciding import apply_policy
from service.credit.policy import Policy
from service.errors import Notice, unknown_column
from service.ml.features.encoder import Encoder
from service.ml.features.parsing import Proofs
from service.ml.model import Model
from service.reading.reader import Chunk, TableReader
from service.reading.values.batching import in_groups
from service.reading.values.summaries import NAMED_LIKE_AN_ID
from service.reading.values.texts import NameFinder
from service.reports.spreadsheet import csv_header, csv_lines
from service.runtime.arrays import Array
from service.runtime.progress import StageReporter

# Chunks are joined up to this many cells: enough rows to share among threads, and to repay the cost
# of loading large trees.
CELLS_AT_ONCE = 2_000_000


def kept_columns(reader: TableReader, model: Model, keep: list[str]) -> list[int]:
    """The positions of the input columns to copy into the result.

    These are the model's identifiers, the columns in `keep`, and any other column that is named
    like an id and is not a feature.
    """
    schema, finder = model.description.inputs, NameFinder(reader.names)
    for name in keep:
        if finder.find(name) is None:
            raise unknown_column("keep", name, reader.names, "a column of the file")
    requested = {finder.find(name) for name in (*schema.identifiers, *keep)}
    features = {finder.find(name) for name in schema.names}
    return [
        position
        for position, name in enumerate(reader.names)
        if position in requested or (position not in features and NAMED_LIKE_AN_ID.search(name))
    ]


@dataclass
class Scorer:
    """Scores the chunks of one file. Pass every chunk to `learn_formats` before `score`.

    `positions` says which column of the file holds each of the model's features.
    """

    model: Model
    policy: Policy | None
    encoder: Encoder
    positions: list[int]
    n_jobs: int
    proofs: Proofs = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """The names of the result's columns, in order."""
        names = [*(f"probability_{c}" for c in self.model.classes), "label"]
        if self.policy:
            return [*names, "score", "decision", "reasons", "warnings", "error", "reason_texts"]
        return [*names, "warnings", "error"]

    def learn_formats(self, chunk: Chunk) -> None:
        """Gathers what a chunk shows about how the file writes its numbers and dates."""
        valid_rows = np.setdiff1d(np.arange(len(chunk.lines)), list(chunk.malformed))
        cells = (chunk.columns[position] for position in self.positions)
        self.encoder.add_proofs(
            (c.gather(valid_rows) if chunk.malformed else c for c in cells), self.proofs
        )

    def score(self, chunk: Chunk) -> dict[str, pl.Series]:
        """Returns a column for each of `names`. An invalid row has only its error."""
        n_rows, cells = len(chunk.lines), (chunk.columns[index] for index in self.positions)
        encoded = self.encoder.from_cells(cells, n_rows, self.proofs)
        errors = _by_row((fault["row"], fault["message"]) for fault in encoded.faults())
        errors |= {index: [error] for index, error in chunk.malformed.items()}
        valid_rows = np.setdiff1d(np.arange(n_rows), list(errors))
        columns = dict.fromkeys(self.names, pl.Series([], dtype=pl.String))
        if len(valid_rows):
            columns = self._scores(encoded.matrix[valid_rows] if errors else encoded.matrix)
        if errors:
            score_indices = pl.Series([None] * n_rows, dtype=pl.Int64).scatter(
                valid_rows, np.arange(len(valid_rows))
            )
            columns = {name: column.gather(score_indices) for name, column in columns.items()}
        if encoded.as_missing:
            cells_as_missing = (
                w for w in encoded.notices(None) if (w["row"] or 1) - 1 not in errors
            )
            both = [_warnings(cells_as_missing, n_rows), columns["warnings"]]
            joined = pl.concat_str(map(pl.lit, both), separator="; ", ignore_nulls=True)
            columns["warnings"] = pl.select(joined.replace("", None)).to_series()
        return columns | {"error": _joined(errors, n_rows, " ")}

    def _scores(self, matrix: Array) -> dict[str, pl.Series]:
        probabilities = self.model.predict_proba(matrix, self.n_jobs)
        columns: dict[str, Any] = dict(zip(self.names, probabilities.T, strict=False))
        columns["label"] = self.model.labels(probabilities)
        if self.policy:
            decisions = apply_policy(self.model, self.policy, matrix, probabilities, self.n_jobs)
            columns |= {
                "score": [decision.score for decision in decisions],
                "decision": [decision.decision for decision in decisions],
                "reasons": [
                    "; ".join(r["code"] for r in decision.reasons) for decision in decisions
                ],
                "reason_texts": [
                    "; ".join(r["text"] for r in decision.reasons) for decision in decisions
                ],
            }
            notices = [
                w | {"row": row}
                for row, decision in enumerate(decisions, 1)
                for w in decision.warnings
            ]
        else:
            notices = self.model.novelty.notices(matrix, most=None)
        columns["warnings"] = _warnings(notices, len(matrix))
        return {name: pl.Series(column) for name, column in columns.items()}


def _warnings(notices: Iterable[Notice], n_rows: int) -> pl.Series:
    by_row = _by_row((w["row"], f"{w['code']}: {w['column']}") for w in notices)
    return _joined(by_row, n_rows, "; ")


def _by_row(notes: Iterable[tuple[int | None, str]]) -> dict[int, list[str]]:
    """Groups messages by row, converting row numbers from 1 to indices from 0."""
    by_position = defaultdict(list)
    for row, text in notes:
        by_position[(row or 1) - 1].append(text)
    return by_position


def _joined(notes: dict[int, list[str]], n_rows: int, joiner: str) -> pl.Series:
    return pl.Series(
        [joiner.join(notes[index]) if index in notes else None for index in range(n_rows)],
        dtype=pl.String,
    )


def result_lines(
    reader: TableReader,
    scorer: Scorer,
    kept: list[int],
    counts: Counter[str],
    report: StageReporter,
) -> Iterator[bytes]:
    """Yields the result as CSV, starting with its header, and adds to `counts` as it goes."""
    n_rows = 0
    # A first pass settles the whole file's number and date formats, so that no row's score depends
    # on which chunk it is in.
    for chunk in reader.chunks():
        report("reading", 0.0)
        scorer.learn_formats(chunk)
        n_rows += len(chunk.lines)
    result_names, copied = ["row", *scorer.names], [reader.names[position] for position in kept]
    yield csv_header(
        [
            "row",
            *(f"input_{name}" if name in result_names else name for name in copied),
            *result_names[1:],
        ]
    )
    groups = in_groups(
        reader.chunks(), lambda chunk: len(chunk.lines) * len(reader.names), CELLS_AT_ONCE
    )
    for chunk in map(Chunk.joined, groups):
        row_numbers = pl.Series(counts["rows"] + 1 + np.arange(len(chunk.lines)))
        scored = scorer.score(chunk)
        warnings, errors = scored["warnings"], scored["error"]
        counts.update(rows=len(row_numbers), scored=errors.null_count())
        counts.update(failed=errors.count(), warned=warnings.count())
        results = (scored[name] for name in scorer.names)
        yield csv_lines([row_numbers, *(chunk.columns[position] for position in kept), *results])
        report("scoring", 0.1 + 0.9 * counts["rows"] / n_rows)
