"""Reads cells into a model's matrix by its schema. Every route that scores comes through here."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from service.errors import Fault, Invalid, listed, near_miss
from service.ml.features.parsing import UNREADABLE, Proofs, Texts, ValueParser, Values
from service.ml.features.ranges import any_outside
from service.ml.features.schema import Schema
from service.reading.options import FileOptions
from service.reading.values.texts import NameFinder, as_text, missing_numbers, per_distinct
from service.runtime.arrays import Array

MOST_FAULTS = 20
NO_OPTIONS = FileOptions()
_NUMBER_TYPES = frozenset({int, float})
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,15}")


Pick = Callable[[dict[str, Any]], Sequence[Any]]


def _picker(names: list[str]) -> Pick:
    return itemgetter(*names) if len(names) > 1 else lambda row: [row[names[0]]]


class Misread(NamedTuple):
    rows: Array
    column: str
    complaint: str


@dataclass
class EncodingResult:
    matrix: Array
    misread: list[Misread] = field(default_factory=list)

    def note(self, rows: Array, column: str, complaint: str) -> None:
        if len(rows):
            self.misread.append(Misread(rows, column, complaint))

    def faults(self, most: int | None = None) -> list[Fault]:
        """In row order. They never repeat the value, which may be an applicant's."""
        faults: list[Fault] = [
            {"message": f"{column!r} {complaint}", "column": column, "row": row + 1}
            for rows, column, complaint in self.misread
            for row in rows[:most].tolist()
        ]
        return sorted(faults, key=itemgetter("row"))[:most]

    def checked(self, lines: Array | None = None) -> Array:
        """The matrix, if every cell could be read."""
        if not self.misread:
            return self.matrix
        faults = self.faults(MOST_FAULTS)
        if lines is not None:
            for fault in faults:
                fault["line"] = int(lines[(fault["row"] or 1) - 1])
        detail = f"In row {faults[0]['row']}, {faults[0]['message']}"
        raise Invalid("invalid_value", detail, faults)


class Encoder:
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
        self._kinds = list(zip(self._is_number.tolist(), self._finders, strict=True))
        largest = np.full(len(self._names), np.finfo(np.float64).max)
        self._finite, self._are_numbers = (-largest, largest), bool(self._is_number.all())

    def with_options(self, options: FileOptions) -> "Encoder":
        return self if options is NO_OPTIONS else Encoder(self.schema, options)

    def locate(self, names: Sequence[str], row: int | None = None) -> list[int]:
        """Where each feature stands among these names. Refuses if any is absent."""
        finder, features = NameFinder(names), set(self._names)
        found = [finder.find(name) for name in self._names]
        # Of two features `x` and `X`, neither may stand in for the other.
        absent = [
            name
            for name, at in zip(self._names, found, strict=True)
            if at is None or (names[at] != name and names[at] in features)
        ]
        if not absent:
            return [at for at in found if at is not None]
        spare = [name for name in names if name not in features][:2000]
        faults: list[Fault] = []
        for name in absent[:MOST_FAULTS]:
            close = near_miss(name, spare)
            hint = f" Is {close[:100]!r} meant to be it?" if close else ""
            faults.append({"message": f"{name!r} is absent.{hint}", "column": name, "row": row})
        hints = "".join(fault["message"].partition(" is absent.")[2] for fault in faults[:1])
        detail = (
            f"{f'Row {row}' if row else 'The file'} lacks {listed(absent)}.{hints} Every feature "
            f"must be present; {'null' if row else 'an empty cell'} means that it is missing."
        )
        raise Invalid("missing_feature", detail, faults)

    def from_json(self, rows: list[dict[str, Any]]) -> EncodingResult:
        """Numbers and known levels go straight in. Other text takes the same rules as a file."""
        values: list[float] = []
        texts: dict[int, list[tuple[int, str]]] = {}
        misread, width, names = [], len(self._names), self._names
        for number, cells in enumerate(self._in_order(rows)):
            if self._are_numbers and _NUMBER_TYPES.issuperset(map(type, cells)):
                values += cells
                continue
            for cell, (is_number, finder) in zip(cells, self._kinds, strict=True):
                kind = type(cell)
                if is_number and (kind is float or kind is int):
                    values.append(cell)
                elif cell is None or cell != cell:
                    values.append(math.nan)
                elif finder and kind is not list and kind is not dict:
                    values.append(finder.find(cell if kind is str else as_text(cell)))
                elif is_number and kind is str and _WHOLE_NUMBER.fullmatch(cell):
                    values.append(float(cell))
                else:
                    at = len(values) % width
                    values.append(math.nan)
                    if kind is str or (kind is int and not is_number):
                        texts.setdefault(at, []).append((number, str(cell).strip()))
                    else:
                        complaint = UNREADABLE[self.schema.features[at].type]
                        misread.append(Misread(np.array([number]), names[at], complaint))
        encoded = EncodingResult(
            np.fromiter(values, np.float64, len(values)).reshape(-1, width), misread
        )
        # JSON has no infinity, but binary tensors do.
        if any_outside(encoded.matrix, *self._finite):
            for name, is_infinite in zip(names, np.isinf(encoded.matrix).T, strict=True):
                encoded.note(np.flatnonzero(is_infinite), name, UNREADABLE["numeric"])
        if texts:
            columns = (
                Texts(at, np.array([row for row, _ in own]), pl.Series([text for _, text in own]))
                for at, own in texts.items()
            )
            self._fill(encoded, self._parser.read(columns, {}, is_file=False))
        return self._without_markers(encoded)

    def _in_order(self, rows: list[dict[str, Any]]) -> list[Sequence[Any]]:
        """Each row's values, in the order of the features."""
        try:
            return list(map(self._pick, rows))
        except KeyError:
            picks: dict[tuple[str, ...], Pick] = {}
            for number, given in enumerate(map(tuple, rows), 1):
                if given not in picks:
                    picks[given] = _picker([given[at] for at in self.locate(given, number)])
            return [picks[tuple(row)](row) for row in rows]

    def from_cells(
        self, columns: Iterable[pl.Series], n_rows: int, proofs: Proofs | None = None
    ) -> EncodingResult:
        """From each feature's cells in turn. `proofs` are the whole file's, if this is a part."""
        encoded, rows = EncodingResult(np.empty((n_rows, len(self._names)))), np.arange(n_rows)

        def all_but_levels() -> Iterator[Texts]:
            for at, cells in enumerate(columns):
                if finder := self._finders[at]:
                    encoded.matrix[:, at] = per_distinct(cells, finder.find)
                else:
                    yield Texts(at, rows, cells)

        self._fill(encoded, self._parser.read(all_but_levels(), proofs or {}, is_file=True))
        return self._without_markers(encoded)

    def add_proofs(self, columns: Iterable[pl.Series], proofs: Proofs) -> None:
        texts = (
            Texts(at, np.arange(len(cells)), cells)
            for at, cells in enumerate(columns)
            if self._finders[at] is None
        )
        self._parser.add_proofs(texts, proofs)

    def _fill(self, encoded: EncodingResult, columns: Iterable[Values]) -> None:
        for (at, rows, _), values, complaints in columns:
            encoded.matrix[slice(None) if len(rows) == len(encoded.matrix) else rows, at] = values
            for complaint, cells in complaints.items():
                encoded.note(rows[cells], self._names[at], complaint)

    def _without_markers(self, encoded: EncodingResult) -> EncodingResult:
        """A marker such as -999 means missing however it is sent."""
        if self._missing_numbers:
            matrix = encoded.matrix
            matrix[np.isin(matrix, self._missing_numbers) & self._is_number] = np.nan
        return encoded
