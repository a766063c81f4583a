"""Scores a file one chunk at a time into a CSV. An invalid row gets an error instead of a score."""

from collections import Counter, defaultdict
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl

from service.credit.deciding import PolicyResult, apply_policy
from service.credit.policy import Policy
from service.credit.rules import ABSENT, Applicants
from service.errors import Fault, unknown_column
from service.ml.features.encoder import EncodingResult
from service.ml.features.parsing import Proofs
from service.ml.model import Model
from service.ml.predictors.rowwise import likeliest
from service.reading.options import FileOptions
from service.reading.reader import Chunk, TableReader
from service.reading.values.batching import in_groups
from service.reading.values.summaries import NAMED_LIKE_AN_ID
from service.reading.values.texts import NameFinder
from service.reports.spreadsheet import csv_header, csv_lines
from service.runtime.arrays import Array
from service.runtime.progress import StageReporter
from service.runtime.threads import read_ahead

# Chunks are joined up to this many cells: enough rows to share among threads, and to repay the cost
# of loading large trees.
CELLS_AT_ONCE = 2_000_000
FIRST_PASS = 0.2  # About its share of the work.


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


class DecidedRows(NamedTuple):
    """The valid rows of a chunk, and the decision on each."""

    rows: Array  # Their indices in the chunk.
    matrix: Array
    results: list[PolicyResult]


class Recorder(Protocol):
    """Keeps a file's decisions. It sees every chunk in `learn_formats`, and then in the others."""

    def learn_formats(self, chunk: Chunk) -> None: ...

    def faults(self, chunk: Chunk) -> list[Fault]:
        """Why any of the rows could not be recorded."""

    def record(self, chunk: Chunk, first_row: int, decided: DecidedRows) -> None:
        """Records the rows. `first_row` counts the rows of the file before this chunk."""


class NeedsSurvey(Exception):
    """The file has numbers or dates that can be read only once all of it has been seen."""


@dataclass
class Scorer:
    """Scores the chunks of one file.

    If `surveys` is set, pass every chunk to `learn_formats` before `score`. If not, `score` raises
    `NeedsSurvey` where that could have made a difference, to this chunk or to any other.
    """

    model: Model
    policy: Policy | None
    options: FileOptions
    columns: list[str]  # The names of the file's.
    n_jobs: int
    recorder: Recorder | None = None
    surveys: bool = True

    def __post_init__(self) -> None:
        self._encoder = self.model.encoder.with_options(self.options)
        self._positions, self._proofs = self._encoder.locate(self.columns), Proofs()

    @property
    def names(self) -> list[str]:
        """The names of the result's columns, in order."""
        names = [*(f"probability_{c}" for c in self.model.classes), "label"]
        if not self.policy:
            return [*names, "warnings", "error"]
        names += ["score", "decision", "reasons", "warnings", "error", "reason_texts"]
        return names + ["grade"] * bool(self.policy.grades)

    def learn_formats(self, chunk: Chunk) -> None:
        """Gathers what a chunk shows about how the file writes its numbers and dates."""
        if chunk.malformed:
            chunk = chunk.only(np.delete(np.arange(len(chunk.lines)), list(chunk.malformed)))
        self._encoder.add_proofs((chunk.columns[at] for at in self._positions), self._proofs)
        if self.recorder:
            self.recorder.learn_formats(chunk)

    def score(self, chunk: Chunk, first_row: int) -> dict[str, pl.Series]:
        """Returns a column for each of `names`. An invalid row has only its error."""
        n_rows, cells = len(chunk.lines), (chunk.columns[index] for index in self._positions)
        encoded = self._encoder.from_cells(cells, n_rows, self._proofs)
        if not self.surveys and (chunk.malformed or not encoded.is_as_trained):
            raise NeedsSurvey
        faults = encoded.faults() + (self.recorder.faults(chunk) if self.recorder else [])
        errors = _by_row((fault["row"], fault["message"]) for fault in faults)
        errors |= {index: [error] for index, error in chunk.malformed.items()}
        valid_rows = np.delete(np.arange(n_rows), list(errors))
        columns = dict.fromkeys(self.names, pl.Series([], dtype=pl.String))
        if len(valid_rows):
            columns = self._scores(chunk, first_row, valid_rows, encoded)
        if errors:
            score_indices = pl.Series([None] * n_rows, dtype=pl.Int64).scatter(
                valid_rows, np.arange(len(valid_rows))
            )
            columns = {name: column.gather(score_indices) for name, column in columns.items()}
        return columns | {"error": _joined(errors, n_rows, " ")}

    def _scores(
        self, chunk: Chunk, first_row: int, rows: Array, encoded: EncodingResult
    ) -> dict[str, pl.Series]:
        matrix = encoded.matrix[rows] if len(rows) < len(chunk.lines) else encoded.matrix
        probabilities = self.model.predict_proba(matrix, self.n_jobs)
        columns: dict[str, Any] = dict(zip(self.names, probabilities.T, strict=False))
        columns["label"] = pl.Series(self.model.classes).gather(
            likeliest(probabilities, self.model.precedence)
        )
        notices = encoded.of_rows(rows).notices(None)
        if self.policy:
            applicants = Applicants(matrix, partial(self._values, chunk, rows), self.options)
            results = apply_policy(self.model, self.policy, applicants, probabilities, self.n_jobs)
            for warning in notices:
                results[(warning["row"] or 1) - 1].warnings.append(warning | {"row": None})
            if self.recorder:
                self.recorder.record(chunk, first_row, DecidedRows(rows, matrix, results))
            columns |= _decision_columns(results)
            notices = [w | {"row": row} for row, r in enumerate(results, 1) for w in r.warnings]
        else:
            notices += self.model.novelty.notices(matrix, most=None)
        by_row = _by_row((w["row"], f"{w['code']}: {w['column']}") for w in notices)
        columns["warnings"] = _joined(by_row, len(matrix), "; ")
        return {name: pl.Series(column) for name, column in columns.items()}

    def _values(self, chunk: Chunk, rows: Array, field: str) -> list[Any]:
        at = NameFinder(self.columns).find(field)
        return [ABSENT] * len(rows) if at is None else chunk.texts(at).gather(rows).to_list()


def _decision_columns(results: list[PolicyResult]) -> dict[str, list[Any]]:
    return {
        "score": [result.score for result in results],
        "decision": [result.decision for result in results],
        "reasons": ["; ".join(r["code"] for r in result.reasons) for result in results],
        "reason_texts": ["; ".join(r["text"] for r in result.reasons) for result in results],
        "grade": [result.grade for result in results],
    }


def _by_row(notes: Iterable[tuple[int | None, str]]) -> dict[int, list[str]]:
    """Groups messages by row, converting row numbers from 1 to indices from 0."""
    by_position = defaultdict(list)
    for row, text in notes:
        by_position[(row or 1) - 1].append(text)
    return by_position


def _joined(notes: dict[int, list[str]], n_rows: int, joiner: str) -> pl.Series:
    rows = sorted(notes)
    texts = pl.Series([joiner.join(notes[row]) for row in rows], dtype=pl.String)
    return pl.repeat(None, n_rows, dtype=pl.String, eager=True).scatter(rows, texts)


def result_lines(
    reader: TableReader,
    scorer: Scorer,
    kept: list[int],
    counts: Counter[str],
    report: StageReporter,
) -> Generator[bytes, None, None]:
    """Yields the result as CSV, starting with its header, and adds to `counts` as it goes."""
    # A first pass settles the whole file's number and date formats, so that no row's score depends
    # on which chunk it is in.
    for chunk in read_ahead(reader.chunks()) if scorer.surveys else ():
        report("reading", FIRST_PASS * reader.share_read)
        scorer.learn_formats(chunk)
    start = FIRST_PASS * scorer.surveys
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
    ahead = read_ahead((Chunk.joined(group), reader.share_read) for group in groups)
    # Closing it stops its thread, which must not go on reading the file after a failure.
    with closing(ahead):
        for chunk, share_read in ahead:
            row_numbers = pl.Series(counts["rows"] + 1 + np.arange(len(chunk.lines)))
            scored = scorer.score(chunk, counts["rows"])
            warnings, errors = scored["warnings"], scored["error"]
            counts.update(rows=len(row_numbers), scored=errors.null_count())
            counts.update(failed=errors.count(), warned=warnings.count())
            results = (scored[name] for name in scorer.names)
            yield csv_lines([row_numbers, *map(chunk.texts, kept), *results])
            report("scoring", start + (1 - start) * share_read)
