"""Scores a file a chunk at a time, into a CSV in which a bad row has only its error."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from service.credit.deciding import apply_policy
from service.credit.policy import Policy
from service.errors import unknown_column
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

CELLS_AT_ONCE = 2_000_000  # Enough rows to share among threads, and to repay loading large trees.


def kept_columns(reader: TableReader, model: Model, keep: list[str]) -> list[int]:
    schema, finder = model.description.inputs, NameFinder(reader.names)
    for name in keep:
        if finder.find(name) is None:
            raise unknown_column("keep", name, reader.names, "a column of the file")
    known = {finder.find(name) for name in (*schema.identifiers, *keep)}
    features = {finder.find(name) for name in schema.names}
    return [
        at
        for at, name in enumerate(reader.names)
        if at in known or (at not in features and NAMED_LIKE_AN_ID.search(name))
    ]


@dataclass
class Scorer:
    model: Model
    policy: Policy | None
    encoder: Encoder
    positions: list[int]
    n_jobs: int
    proofs: Proofs = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        names = [*(f"probability_{c}" for c in self.model.classes), "label"]
        if self.policy:
            return [*names, "score", "decision", "reasons", "warnings", "error", "reason_texts"]
        return [*names, "warnings", "error"]

    def study(self, chunk: Chunk) -> None:
        sound = np.setdiff1d(np.arange(len(chunk.lines)), list(chunk.malformed))
        cells = (chunk.columns[at] for at in self.positions)
        self.encoder.add_proofs(
            (c.gather(sound) if chunk.malformed else c for c in cells), self.proofs
        )

    def score(self, chunk: Chunk) -> dict[str, pl.Series]:
        """A column for each of `names`. A bad row has only its error."""
        n_rows, cells = len(chunk.lines), (chunk.columns[at] for at in self.positions)
        encoded = self.encoder.from_cells(cells, n_rows, self.proofs)
        errors = _by_row((fault["row"], fault["message"]) for fault in encoded.faults())
        errors |= {at: [refusal.detail] for at, refusal in chunk.malformed.items()}
        sound = np.setdiff1d(np.arange(n_rows), list(errors))
        columns = dict.fromkeys(self.names, pl.Series([], dtype=pl.String))
        if len(sound):
            columns = self._scores(encoded.matrix[sound] if errors else encoded.matrix)
        if errors:
            places = pl.Series([None] * n_rows, dtype=pl.Int64).scatter(
                sound, np.arange(len(sound))
            )
            columns = {name: column.gather(places) for name, column in columns.items()}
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
                "reason_texts": ["; ".join(r["text"] for r in own.reasons) for own in decisions],
            }
            notices = [
                w | {"row": row}
                for row, decision in enumerate(decisions, 1)
                for w in decision.warnings
            ]
        else:
            notices = self.model.novelty.notices(matrix, most=None)
        warnings = _by_row(
            (found["row"], f"{found['code']}: {found['column']}") for found in notices
        )
        columns["warnings"] = _joined(warnings, len(matrix), "; ")
        return {name: pl.Series(column) for name, column in columns.items()}


def _by_row(notes: Iterable[tuple[int | None, str]]) -> dict[int, list[str]]:
    by_position = defaultdict(list)
    for row, text in notes:
        by_position[(row or 1) - 1].append(text)
    return by_position


def _joined(notes: dict[int, list[str]], n_rows: int, joiner: str) -> pl.Series:
    return pl.Series(
        [joiner.join(notes[at]) if at in notes else None for at in range(n_rows)], dtype=pl.String
    )


def result_lines(
    reader: TableReader,
    scorer: Scorer,
    kept: list[int],
    counts: Counter[str],
    report: StageReporter,
) -> Iterator[bytes]:
    n_rows = 0
    # The whole file decides its conventions, so that no row's score depends on its chunk.
    for chunk in reader.chunks():
        report("reading", 0.0)
        scorer.study(chunk)
        n_rows += len(chunk.lines)
    own, copied = ["row", *scorer.names], [reader.names[at] for at in kept]
    yield csv_header(
        ["row", *(f"input_{name}" if name in own else name for name in copied), *own[1:]]
    )
    groups = in_groups(
        reader.chunks(), lambda own: len(own.lines) * len(reader.names), CELLS_AT_ONCE
    )
    for chunk in map(Chunk.joined, groups):
        numbers = pl.Series(counts["rows"] + 1 + np.arange(len(chunk.lines)))
        scored = scorer.score(chunk)
        warnings, errors = scored["warnings"], scored["error"]
        counts.update(rows=len(numbers), scored=errors.null_count())
        counts.update(failed=errors.count(), warned=warnings.count())
        results = (scored[name] for name in scorer.names)
        yield csv_lines([numbers, *(chunk.columns[at] for at in kept), *results])
        report("scoring", 0.1 + 0.9 * counts["rows"] / n_rows)
