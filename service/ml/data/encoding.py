"""Reads cells into a model's matrix by its schema. Every route that scores comes through here."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from service.errors import Fault, Invalid, Notice, listed, near_miss, notice
from service.ml.arrays import Array
from service.ml.data.conventions import Readings, column_verdict, file_verdict
from service.ml.data.dates import read_dates
from service.ml.data.numbers import may_be_shares, read_numbers, shows_thousands
from service.ml.data.options import DATE_ORDERS, DECIMALS, FileOptions
from service.ml.data.schema import Feature, Schema
from service.ml.data.texts import (
    NO_NUMBER,
    LevelFinder,
    NameFinder,
    are_missing,
    as_text,
    missing_markers,
    missing_numbers,
    per_distinct,
)
from service.ml.rowwise import any_outside

MOST_FAULTS = 20
MOST_NOTICES = 1_000
CELLS_THAT_ONE_PROOF_CARRIES = 10
NO_OPTIONS = FileOptions()
_NUMBER_TYPES = frozenset({int, float})
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,15}")

Proofs = dict[int, Array]
"""By feature: how many of a file's cells prove each of the two conventions."""


class Misread(NamedTuple):
    rows: Array
    column: str
    complaint: str


@dataclass
class Encoded:
    matrix: Array
    misread: list[Misread] = field(default_factory=list)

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
        self.schema, self._options, self._names = schema, options, schema.names
        self._markers = missing_markers([*schema.options.missing, *options.missing])
        self._own_markers = self._markers - missing_markers([])
        self._pattern = options.date_pattern
        self._finders = [
            LevelFinder(feature.levels, self._markers) if feature.type == "categorical" else None
            for feature in schema.features
        ]
        self._missing_numbers = missing_numbers(self._own_markers)
        self._is_number = np.array([feature.type == "numeric" for feature in schema.features])
        self._kinds = list(zip(self._is_number.tolist(), self._finders, strict=True))
        self._specials = [
            (at, feature.special_values, feature.unseen_special_values)
            for at, feature in enumerate(schema.features)
            if feature.special_values
        ]
        largest = np.full(len(self._names), np.finfo(np.float64).max)
        self._finite, self._are_numbers = (-largest, largest), bool(self._is_number.all())
        self._lowest, self._highest = np.array([f.plausible() for f in schema.features]).T.copy()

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

    def from_json(self, rows: list[dict[str, Any]]) -> Encoded:
        """Numbers and known levels go straight in. Other text takes the same rules as a file."""
        values: list[float] = []
        texts: dict[int, list[tuple[int, str]]] = {}
        misread, width, names = [], len(self._names), self._names
        renamed: dict[tuple[str, ...], list[str]] = {}
        for number, row in enumerate(rows):
            try:
                cells = [row[name] for name in names]
            except KeyError:
                if (given := tuple(row)) not in renamed:
                    renamed[given] = [given[at] for at in self.locate(given, number + 1)]
                cells = [row[name] for name in renamed[given]]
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
                        feature = self.schema.features[at]
                        misread.append(Misread(np.array([number]), names[at], _NOT_A[feature.type]))
        encoded = Encoded(np.array(values, np.float64).reshape(len(rows), width), misread)
        if any_outside(
            encoded.matrix, *self._finite
        ):  # JSON has no infinity, but binary tensors do.
            for at, column in enumerate(np.isinf(encoded.matrix).T):
                _note(encoded, np.flatnonzero(column), self.schema.features[at], _NOT_A["numeric"])
        if not texts:
            return self._without_markers(encoded)
        columns = (
            (at, np.array([row for row, _ in cells]), pl.Series([text for _, text in cells]))
            for at, cells in texts.items()
        )
        return self._read(columns, encoded, None, is_file=False)

    def from_cells(
        self, columns: Iterable[pl.Series], n_rows: int, proofs: Proofs | None = None
    ) -> Encoded:
        """From each feature's cells in turn. `proofs` are the whole file's, if this is a part."""
        encoded, rows = Encoded(np.empty((n_rows, len(self._names)))), np.arange(n_rows)
        return self._read(
            ((at, rows, cells) for at, cells in enumerate(columns)), encoded, proofs, is_file=True
        )

    def add_proofs(self, columns: Iterable[pl.Series], proofs: Proofs) -> None:
        for at, cells in enumerate(columns):
            if self._finders[at] is None:
                proofs[at] = (
                    proofs.get(at, 0) + self._readings(self.schema.features[at], cells)[0].proofs()
                )

    def _read(
        self,
        columns: Iterable[tuple[int, Array, pl.Series]],
        encoded: Encoded,
        known: Proofs | None,
        is_file: bool,
    ) -> Encoded:
        features, proofs = self.schema.features, dict(known or {})
        undecided: list[tuple[int, Array, Readings]] = []
        for at, rows, cells in columns:
            where = slice(None) if len(rows) == len(encoded.matrix) else rows
            if finder := self._finders[at]:
                encoded.matrix[where, at] = per_distinct(cells, finder.find)
                continue
            feature = features[at]
            readings, wrong = self._readings(feature, cells, is_file)
            verdict = given = self._given(feature)
            if given is None:
                verdict = column_verdict(proofs.setdefault(at, readings.proofs()))
                is_as_trained = verdict is not None and _trained(feature) in (verdict, None)
                if not is_as_trained and readings.ambiguous.any():
                    undecided.append((at, rows, readings))
            values = encoded.matrix[where, at] = readings[verdict or 0]
            _note(encoded, rows[wrong], feature, _NOT_A[feature.type])
            _note(
                encoded, rows[readings.readable & np.isnan(values)], feature, _MISFIT[feature.type]
            )
        for at, rows, readings in undecided:
            feature = features[at]
            alike = [counts for of, counts in proofs.items() if features[of].type == feature.type]
            values, doubtful = _settle(feature, readings, proofs[at], alike, is_file)
            encoded.matrix[rows, at] = values
            _note(encoded, rows[doubtful], feature, _AMBIGUOUS[feature.type])
        return self._without_markers(encoded)

    def _without_markers(self, encoded: Encoded) -> Encoded:
        """A marker such as -999 means missing however it is sent."""
        if self._missing_numbers:
            matrix = encoded.matrix
            matrix[np.isin(matrix, self._missing_numbers) & self._is_number] = np.nan
        return encoded

    def _given(self, feature: Feature) -> int | None:
        if feature.type == "numeric":
            return DECIMALS.index(self._options.decimal) if self._options.decimal else None
        return DATE_ORDERS.index(self._options.date_order) if self._options.date_order else None

    def _readings(
        self, feature: Feature, cells: pl.Series, is_file: bool = True
    ) -> tuple[Readings, Array]:
        """The cells read both ways, and which are neither readable nor missing."""
        if feature.type == "date":
            readings = read_dates(cells, self._pattern or self.schema.options.date_pattern)
        else:
            readings, units = read_numbers(cells)
            if units is not None:
                foreign = _in_another_unit(feature, units)
                readings.first[foreign] = readings.second[foreign] = np.nan
            elif is_file and feature.notation.unit == "%" and (feature.typical or 0) > 1:
                # A spreadsheet shows 20% and stores 0.2.
                if not (np.fmin(*readings) > 1).any():
                    shares = may_be_shares(readings)
                    readings.first[shares] = readings.second[shares] = np.nan
        wrong = ~readings.readable
        if self._own_markers:
            marked = are_missing(cells, self._own_markers)
            readings.first[marked] = readings.second[marked] = np.nan
        if wrong.any():
            wrong[wrong] = ~are_missing(cells.filter(wrong), self._markers | {NO_NUMBER})
        return readings, wrong

    def unusual(self, matrix: Array) -> Array:
        """Marks the unseen levels, and the numbers far outside the training range."""
        unusual: Array = (matrix < self._lowest) | (matrix > self._highest)
        for at, codes, unseen in self._specials:
            unusual[:, at] &= (matrix[:, at, None] != codes).all(axis=1)
            unusual[:, at] |= (matrix[:, at, None] == unseen).any(axis=1)
        return unusual

    def notices(self, matrix: Array, most: int | None = MOST_NOTICES) -> list[Notice]:
        if not self._specials and not any_outside(matrix, self._lowest, self._highest):
            return []
        places = np.argwhere(self.unusual(matrix))
        notices = [
            _unusual(self.schema.features[at], row + 1, matrix[row, at])
            for row, at in places[:most].tolist()
        ]
        if len(places) > len(notices):
            message = f"{len(places) - len(notices):,} more warnings are not shown."
            notices.append(notice("more_warnings", message))
        return notices


_NOT_A = {
    "numeric": "is not a number in the unit of training. Send a number, or null or nothing if it "
    "is missing.",
    "date": "is not a date. Write it as 2024-01-31, or send null or nothing if it is missing.",
    "categorical": "is a list or an object, not a level.",
}
_MISFIT = {
    "numeric": "has another decimal mark than the rest of its column, or than `decimal` says.",
    "date": "has day and month in another order than the rest of its column or `date_format`.",
}
_AMBIGUOUS = {
    "numeric": "has a mark that may be for decimals or thousands. Leave thousands marks out, send "
    "a JSON number, or give the option `decimal`.",
    "date": "may have the day or the month first. Write it as 2024-01-31, or give the option "
    "`date_format`.",
}


def _note(encoded: Encoded, rows: Array, feature: Feature, complaint: str) -> None:
    if len(rows):
        encoded.misread.append(Misread(rows, feature.name, complaint))


def _in_another_unit(feature: Feature, units: Array) -> Array:
    if feature.notation.unit:
        return (units != "") & (units != feature.notation.unit)  # type: ignore[no-any-return]
    # Where training had shares such as 0.12, a 12% must not be read as 12.
    return (units == "%") & (feature.high is not None and feature.high <= 1)  # type: ignore[no-any-return]


def _trained(feature: Feature) -> int | None:
    if feature.type == "numeric":
        return DECIMALS.index(feature.notation.decimal)
    order = feature.notation.date_order
    return None if order is None else DATE_ORDERS.index(order)


def _settle(
    feature: Feature, readings: Readings, own: Array, alike: list[Array], is_file: bool
) -> tuple[Array, Array]:
    """The values by the convention that the file proves or else training's, and those in doubt."""
    ambiguous, trained = readings.ambiguous, _trained(feature)
    nowhere = np.zeros_like(ambiguous)
    if (proved := column_verdict(own)) is None:
        proved = file_verdict(alike)
    if proved is not None:
        # One mistyped cell must not turn a file round, nor one JSON row change another's score.
        carried = CELLS_THAT_ONE_PROOF_CARRIES * sum(counts[proved] for counts in alike)
        is_sure = trained in (proved, None) or (is_file and carried >= own[2])
        return readings[proved], nowhere if is_sure else ambiguous
    if trained is None:
        return readings.first, ambiguous
    if feature.type == "date" or not feature.notation.whole:
        return readings[trained], nowhere
    # Where training had whole numbers only, 1.169 is more likely 1169 than a fraction.
    shown = shows_thousands(readings)
    values = readings[trained if shown is None else shown]
    return values, ambiguous & (values % 1 != 0)


def _unusual(feature: Feature, row: int, value: float) -> Notice:
    if value in feature.special_values:
        message = f"{feature.name!r} has a special value that no training row had."
        return notice("unseen_level", message, feature.name, row)
    if feature.type == "categorical":
        message = (
            f"{feature.name!r} has a level not seen in training. It was scored as the majority of "
            "training rows were, wherever the model looks at it."
        )
        return notice("unseen_level", message, feature.name, row)
    message = (
        f"{feature.name!r} is far outside the training range, {feature.shown(feature.low)} to "
        f"{feature.shown(feature.high)}. Check its unit."
    )
    return notice("out_of_range", message, feature.name, row)
