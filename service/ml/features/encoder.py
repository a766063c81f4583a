"""Encodes JSON rows or text cells as a model's float matrix, by its schema.

Every route that scores comes through here, so a value means the same however it is sent.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from service.errors import MOST_NOTICES, Fault, Invalid, Notice, capped, listed, near_miss, notice
from service.ml.features.parsing import (
    AS_MISSING,
    UNREADABLE,
    FeatureCells,
    ParsedCells,
    Proofs,
    ValueParser,
)
from service.ml.features.ranges import any_outside
from service.ml.features.schema import Schema
from service.reading.options import FileOptions
from service.reading.values.texts import NameFinder, as_text, missing_numbers, per_distinct
from service.runtime.arrays import Array

MOST_FAULTS = 20  # Listed in one error.
NO_OPTIONS = FileOptions()
_NUMBER_TYPES = frozenset({int, float})
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,15}")


# Takes the features' values out of a JSON row, in the order of the schema.
Pick = Callable[[dict[str, Any]], Sequence[Any]]


def _picker(names: list[str]) -> Pick:
    return itemgetter(*names) if len(names) > 1 else lambda row: [row[names[0]]]


class Misread(NamedTuple):
    """The rows, counted from 0, whose cells in one column could not be read, and why not."""

    rows: Array
    column: str
    complaint: str


@dataclass
class EncodingResult:
    """A matrix, and the cells that could not be read. `checked` raises if there are any."""

    matrix: Array
    misread: list[Misread] = field(default_factory=list)
    as_missing: list[Misread] = field(default_factory=list)  # With a warning's code as complaint.
    is_as_trained: bool = True  # See `ParsedCells`.

    def note(self, rows: Array, column: str, complaint: str) -> None:
        """Records that this column could not be read in these rows, if there are any."""
        if len(rows):
            noted = self.as_missing if complaint in AS_MISSING else self.misread
            noted.append(Misread(rows, column, complaint))

    def of_rows(self, rows: Array) -> "EncodingResult":
        """The cells read as missing in these rows alone, which are in order, numbered anew."""
        as_missing = [
            cells._replace(rows=np.flatnonzero(np.isin(rows, cells.rows)))
            for cells in self.as_missing
        ]
        return EncodingResult(self.matrix[:0], as_missing=as_missing)

    def notices(self, most: int | None = MOST_NOTICES) -> list[Notice]:
        """A warning for each cell that was read as missing, up to `most`, and one for the rest."""
        notices = [
            notice(code, f"{column!r} {AS_MISSING[code]}", column, row + 1)
            for rows, column, code in self.as_missing
            for row in rows[:most].tolist()
        ]
        return capped(notices[:most], sum(len(cells.rows) for cells in self.as_missing))

    def faults(self, most: int | None = None) -> list[Fault]:
        """The first `most` faults by row. None quotes the value, which may be personal data."""
        faults: list[Fault] = [
            {"message": f"{column!r} {complaint}", "column": column, "row": row + 1}
            for rows, column, complaint in self.misread
            for row in rows[:most].tolist()
        ]
        return sorted(faults, key=itemgetter("row"))[:most]

    def refusal(self, lines: Array | None = None) -> Invalid | None:
        """The error, if any cell could not be read. `lines` has each row's line in a file."""
        if not self.misread:
            return None
        faults = self.faults(MOST_FAULTS)
        if lines is not None:
            for fault in faults:
                fault["line"] = int(lines[(fault["row"] or 1) - 1])
        return Invalid(
            "invalid_value", f"In row {faults[0]['row']}, {faults[0]['message']}", faults
        )

    def checked(self) -> Array:
        """Returns the matrix, or raises `Invalid` if any cell could not be read."""
        if refusal := self.refusal():
            raise refusal
        return self.matrix


class Encoder:
    """Encodes rows for one schema. `options` says how the request's text is written."""

    def __init__(self, schema: Schema, options: FileOptions = NO_OPTIONS) -> None:
        self.schema, self._names = schema, schema.names
        self._pick = _picker(self._names)
        self._parser = parser = ValueParser(schema.features, schema.options, options)
        self._finders = [
            feature.level_finder(parser.markers) if feature.type == "categorical" else None
            for feature in schema.features
        ]
        self._missing_numbers = missing_numbers(parser.own_markers)
        self._is_number = np.array([feature.type == "numeric" for feature in schema.features])
        self._column_readers = list(zip(self._is_number.tolist(), self._finders, strict=True))
        largest = np.full(len(self._names), np.finfo(np.float64).max)
        self._finite_range, self._all_numeric = (-largest, largest), bool(self._is_number.all())

    def with_options(self, options: FileOptions) -> "Encoder":
        """An encoder for the same schema that reads text by these options."""
        return self if options is NO_OPTIONS else Encoder(self.schema, options)

    def locate(self, names: Sequence[str], row: int | None = None) -> list[int]:
        """The index of each feature among `names`. Raises `Invalid` if any is absent.

        `row` is the number of the JSON row that the names come from, or None for a file's header.
        """
        finder, features = NameFinder(names), set(self._names)
        positions = [finder.find(name) for name in self._names]
        # Of two features `x` and `X`, neither may stand in for the other.
        absent = [
            name
            for name, at in zip(self._names, positions, strict=True)
            if at is None or (names[at] != name and names[at] in features)
        ]
        if not absent:
            return [at for at in positions if at is not None]
        unused_names = [name for name in names if name not in features][:2000]
        faults: list[Fault] = []
        for name in absent[:MOST_FAULTS]:
            similar = near_miss(name, unused_names)
            hint = f" Is {similar[:100]!r} meant to be it?" if similar else ""
            faults.append({"message": f"{name!r} is absent.{hint}", "column": name, "row": row})
        hints = "".join(fault["message"].partition(" is absent.")[2] for fault in faults[:1])
        detail = (
            f"{f'Row {row}' if row else 'The file'} lacks {listed(absent)}.{hints} Every feature "
            f"must be present; {'null' if row else 'an empty cell'} means that it is missing."
        )
        raise Invalid("missing_feature", detail, faults)

    def from_json(self, rows: list[dict[str, Any]]) -> EncodingResult:
        """Encodes JSON rows. Numbers and levels go straight in; other text is read as in a file."""
        values: list[float] = []
        texts: dict[int, list[tuple[int, str]]] = {}
        misread, width, names = [], len(self._names), self._names
        for row_index, cells in enumerate(self._in_feature_order(rows)):
            if self._all_numeric and _NUMBER_TYPES.issuperset(map(type, cells)):
                values += cells
                continue
            for cell, (is_number, finder) in zip(cells, self._column_readers, strict=True):
                cell_type = type(cell)
                if is_number and (cell_type is float or cell_type is int):
                    values.append(cell)
                elif cell is None or cell != cell:
                    values.append(math.nan)
                elif finder and cell_type is not list and cell_type is not dict:
                    values.append(finder.find(cell if cell_type is str else as_text(cell)))
                elif is_number and cell_type is str and _WHOLE_NUMBER.fullmatch(cell):
                    values.append(float(cell))
                else:
                    at = len(values) % width
                    values.append(math.nan)
                    if cell_type is str or (cell_type is int and not is_number):
                        texts.setdefault(at, []).append((row_index, str(cell).strip()))
                    else:
                        complaint = UNREADABLE[self.schema.features[at].type]
                        misread.append(Misread(np.array([row_index]), names[at], complaint))
        encoded = EncodingResult(
            np.fromiter(values, np.float64, len(values)).reshape(-1, width), misread
        )
        # JSON has no infinity, but binary tensors do.
        if any_outside(encoded.matrix, *self._finite_range):
            for name, is_infinite in zip(names, np.isinf(encoded.matrix).T, strict=True):
                encoded.note(np.flatnonzero(is_infinite), name, UNREADABLE["numeric"])
        if texts:
            columns = (
                FeatureCells(
                    at,
                    np.array([row for row, _ in row_texts]),
                    pl.Series([text for _, text in row_texts]),
                )
                for at, row_texts in texts.items()
            )
            self._fill(encoded, self._parser.read(columns, {}, is_file=False))
        return self._blank_missing_numbers(encoded)

    def _in_feature_order(self, rows: list[dict[str, Any]]) -> list[Sequence[Any]]:
        """Each row's values, in the order of the features."""
        try:
            return list(map(self._pick, rows))
        except KeyError:
            picks: dict[tuple[str, ...], Pick] = {}
            for row_number, keys in enumerate(map(tuple, rows), 1):
                if keys not in picks:
                    picks[keys] = _picker([keys[at] for at in self.locate(keys, row_number)])
            return [picks[tuple(row)](row) for row in rows]

    def from_cells(
        self, columns: Iterable[pl.Series], n_rows: int, proofs: Proofs | None = None
    ) -> EncodingResult:
        """Encodes text cells, given as one series for each feature, in the order of the schema.

        If these rows are one chunk of a file, pass the whole file's `proofs`, so that every chunk
        is read by the same conventions.
        """
        encoded, rows = EncodingResult(np.empty((n_rows, len(self._names)))), np.arange(n_rows)

        def all_but_levels() -> Iterator[FeatureCells]:
            for at, cells in enumerate(columns):
                if finder := self._finders[at]:
                    encoded.matrix[:, at] = per_distinct(cells, finder.find)
                else:
                    yield FeatureCells(at, rows, cells)

        self._fill(encoded, self._parser.read(all_but_levels(), proofs or {}, is_file=True))
        return self._blank_missing_numbers(encoded)

    def add_proofs(self, columns: Iterable[pl.Series], proofs: Proofs) -> None:
        """Adds to `proofs` what one chunk shows of its file's decimal mark and date order."""
        texts = (
            FeatureCells(at, np.arange(len(cells)), cells)
            for at, cells in enumerate(columns)
            if self._finders[at] is None
        )
        self._parser.add_proofs(texts, proofs)

    def _fill(self, encoded: EncodingResult, columns: Iterable[ParsedCells]) -> None:
        for (at, rows, _), values, complaints, is_as_trained in columns:
            encoded.is_as_trained &= is_as_trained
            encoded.matrix[slice(None) if len(rows) == len(encoded.matrix) else rows, at] = values
            for complaint, cells in complaints.items():
                encoded.note(rows[cells], self._names[at], complaint)

    def _blank_missing_numbers(self, encoded: EncodingResult) -> EncodingResult:
        """Turns a marker such as -999 into NaN, whether it was sent as text or as a number."""
        if self._missing_numbers:
            matrix = encoded.matrix
            matrix[np.isin(matrix, self._missing_numbers) & self._is_number] = np.nan
        return encoded
