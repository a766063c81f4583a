"""Decides whether each column holds numbers, dates or levels, from its distinct texts.

This takes two passes. The first types each column by itself. A column whose cells are ambiguous,
such as 1,250 or 03/04/2024, and do not show which convention they follow, waits for the second
pass, which applies the convention that the file's other columns prove. See `conventions`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from service.errors import Invalid, Notice, Remedy, notice, remedy
from service.reading.columns import LATEST_NOTATION, Notation, StoredColumn
from service.reading.options import DATE_ORDERS, DECIMALS, ReadAs, TableOptions
from service.reading.values import dates
from service.reading.values.conventions import Readings, column_verdict, file_verdict
from service.reading.values.distinct import TEXTS_TO_TRY, Cells, reduced, with_distinct_texts
from service.reading.values.numbers import (
    are_infinite,
    may_be_shares,
    read_numbers,
    shows_thousands,
)
from service.reading.values.packing import is_packed
from service.reading.values.strays import BAD_CELLS, INFINITE, Strays
from service.reading.values.summaries import SHORT_LIST, levels_column, numeric_or_date_column
from service.reading.values.texts import missing_markers, missing_numbers
from service.runtime.arrays import Array

# A range or open end in an ordinal scale, such as the last of 0, 1, 2, 3+.
STEP_OF_A_SCALE = r"^(?:[<>≤≥]=? ?[0-9]+|[0-9]+ ?(?:\+|or more|(?:-|to) ?[0-9]+)|(?i:5?more))$"
MARKED_NUMBER = r"^[_*?!~'`]*-?[0-9.,]+[_*?!~'`]*$"  # Such as 22_ or 1500*, which is no code.
ZERO_PADDED = r"^0[0-9]+$"
TOO_LONG_FOR_A_FLOAT = r"^[0-9]{16,}$"


@dataclass
class Undecided:
    """A numeric or date column whose convention must be taken from the other columns."""

    type: str
    finish: Callable[[int], StoredColumn]  # Builds the column, once given the convention.
    refusal: Invalid  # Raised if nothing decides the convention.
    fallback: int | None  # The convention to use if the other columns do not decide it.


class ColumnTyper:
    """Types the columns of one file.

    Warnings collect in `notices`. Stray texts and infinite values are typed as missing and collect
    in `strays`. A column with any other fault is left out, and its error collects in `refusals`.
    """

    def __init__(self, options: TableOptions, read_as: ReadAs) -> None:
        self.options, self.read_as = options, read_as
        self._markers = missing_markers(options.missing)
        self._proofs: dict[str, list[Array]] = {"numeric": [], "date": []}
        self._requested = {kind: options.convention(kind) for kind in self._proofs}
        self.notices: list[Notice] = []
        self.strays: list[Strays] = []
        self.refusals: list[Invalid] = []
        self.undecided: list[Invalid] = []  # Those of columns that only an option can settle.

    def type_all(self, columns: Iterable[Cells]) -> list[StoredColumn]:
        """Types every column, and records the file's decimal mark and date format in `read_as`."""
        typed = []
        for cells in with_distinct_texts(columns, self._markers, not self.options.date_pattern):
            try:
                typed.append(self._type_column(cells))
            except Invalid as refusal:
                self.refusals.append(refusal.with_traceback(None))  # That would hold the cells.
        verdicts = {
            kind: file_verdict(proofs) if self._requested[kind] is None else self._requested[kind]
            for kind, proofs in self._proofs.items()
        }
        decimal, order = verdicts["numeric"], verdicts["date"]
        self.read_as.decimal = DECIMALS[decimal or 0]
        self.read_as.date_format = self.options.date_format or (
            None if order is None else DATE_ORDERS[order]
        )
        settled = []
        for column in typed:
            if isinstance(column, Undecided):
                verdict = (
                    column.fallback if verdicts[column.type] is None else verdicts[column.type]
                )
                if verdict is None:
                    self.undecided.append(column.refusal)
                    continue
                column = column.finish(verdict)
            if "decimal" not in column.notation.model_fields_set:
                column.notation.decimal = self.read_as.decimal
            if column.notation.date_order is None and order is not None:
                column.notation.date_order = DATE_ORDERS[order]
            settled.append(column)
        return settled

    def _type_column(self, cells: Cells) -> StoredColumn | Undecided:
        if cells.name in self.options.categorical:
            return self._as_levels(cells)
        present, numbers = cells.present, cells.plain_numbers
        forced, pattern = cells.name in self.options.numeric, self.options.date_pattern
        if not present.any():
            return self._as_levels(cells)
        if not forced and (pattern or numbers is None):
            sample = cells.texts.gather(cells.to_try)
            # A pattern such as %Y%m%d fits some amounts by chance, so it must fit nearly all of the
            # sample.
            if dates.read_dates(sample, pattern).readable.mean() > (0.9 if pattern else 0.5):
                return self._as_dates(cells, present)
            if not read_numbers(sample).readings.readable.any():
                return self._as_levels(cells)
        numbers = numbers or read_numbers(cells.texts)
        readable = numbers.readings.readable & present
        stray = present & ~readable
        stray &= ~(infinite := are_infinite(cells.entries, stray))
        if not forced and not self._holds_numbers(cells, stray, readable, numbers.readings):
            return self._as_levels(cells)
        present = readable
        if missing_codes := missing_numbers(self.options.missing):
            present &= ~np.isin(np.fmin(*numbers.readings), missing_codes)
        if not present.any():
            if stray.any():
                raise cells.refusal("stray_text", stray, "and no number. Name it in `categorical`.")
            return self._as_levels(cells)
        self._note_strays(cells, stray, "numbers")
        self._note_strays(cells, infinite, "numbers", INFINITE)
        (readings := numbers.readings).drop(~present)
        notation = Notation(unit=_unit_of(cells, readings, numbers.units), version=LATEST_NOTATION)
        return self._choose_convention(cells, "numeric", readings, notation)

    def _note_strays(self, cells: Cells, stray: Array, among: str, code: str = BAD_CELLS) -> None:
        if stray.any():
            self.strays.append(Strays.of(cells, stray, among, code))

    def _holds_numbers(
        self, cells: Cells, stray: Array, readable: Array, readings: Readings
    ) -> bool:
        """Whether the column is meant to be numeric. If so, any other text in it is an error."""
        n_numbers, n_strays = np.count_nonzero(readable), np.count_nonzero(stray)
        if n_numbers <= n_strays and cells.counts[readable].sum() <= 2 * cells.counts[stray].sum():
            return False
        if n_strays:
            is_short = n_numbers + n_strays <= SHORT_LIST
            strays = cells.texts.filter(stray)
            is_scale = is_short and strays.str.contains(STEP_OF_A_SCALE).all()
            n_codes = len(strays.filter(~strays.str.contains(MARKED_NUMBER)))
            are_codes = n_codes > SHORT_LIST and 10 * n_codes > n_numbers
            if is_scale or are_codes:
                message = f"Column {cells.name!r} mixes numbers and text, so it is read as levels."
                self.notices.append(notice("mixed_column", message, cells.name))
                return False
        if is_packed(cells.column) or (readings.first[readable][:TEXTS_TO_TRY] % 1 != 0).any():
            return True
        texts = cells.texts.filter(readable)
        may_be_codes = texts.filter(texts.str.starts_with("0") | (texts.str.len_bytes() > 15))
        if not may_be_codes.str.contains(f"{ZERO_PADDED}|{TOO_LONG_FOR_A_FLOAT}").any():
            return True
        if not texts.str.contains("^[0-9]+$").all():
            return True
        # Digits with leading zeros, or too many for a float, are codes. The exception is a column
        # of many values that include zero itself, which holds padded amounts.
        return bool(n_numbers > SHORT_LIST and (readings.first[readable] == 0).any())

    def _as_dates(self, cells: Cells, present: Array) -> StoredColumn | Undecided:
        pattern = self.options.date_pattern
        last_year = dates.choose_last_year(cells.texts.filter(present), pattern)
        readings = dates.read_dates(cells.texts, pattern, last_year)
        self._note_strays(cells, present & ~readings.readable, "dates")
        if not self.options.date_format and dates.may_be_year_first(cells.texts[:1000].to_list()):
            raise cells.refusal(
                "ambiguous_date",
                present,
                "which may start with the day or the year. Give `date_format`, as `day_first` or a "
                "pattern such as `%y-%m-%d`.",
            ).offering(*_orders_of_short_date(cells.texts.filter(present)[0]))
        readings = Readings(*(np.where(present, reading, np.nan) for reading in readings))
        return self._choose_convention(cells, "date", readings, Notation(last_year=last_year))

    def _choose_convention(
        self, cells: Cells, kind: Any, readings: Readings, notation: Notation
    ) -> StoredColumn | Undecided:
        """Finishes a column if the options or its own cells decide its convention, or defers it."""
        name, position, counts, n_rows = cells.name, cells.position, cells.counts, len(cells.lines)

        def finish(verdict: int | None) -> StoredColumn:
            if verdict is not None and kind == "numeric":
                notation.decimal = DECIMALS[verdict]
            elif verdict is not None:
                notation.date_order = DATE_ORDERS[verdict]
            values = readings[verdict or 0]
            return numeric_or_date_column(name, position, kind, values, counts, n_rows, notation)

        self._proofs[kind].append(proofs := readings.proofs())
        verdict = column_verdict(proofs) if self._requested[kind] is None else self._requested[kind]
        if verdict is not None:
            if (misfit := readings.readable & np.isnan(readings[verdict])).any():
                how = _CONVENTION_PHRASES[kind][verdict]
                complaint = f"but the column is read {how}. Write all its values in one way."
                raise cells.refusal("mixed_conventions", misfit, complaint)
            return finish(verdict)
        if not (ambiguous := readings.ambiguous).any():
            return finish(None)
        is_money = notation.unit not in (None, "%")
        fallback = shows_thousands(readings, is_money) if kind == "numeric" else None
        if kind == "numeric" and self.read_as.separator == ",":
            if not cells.texts.str.contains(",", literal=True).any():
                fallback = 0  # In a comma-separated file, 1.250 is taken to have a decimal point.
        code, complaint = _AMBIGUOUS[kind]
        refusal = cells.refusal(code, ambiguous, complaint).offering(*_REMEDIES[kind])
        return Undecided(kind, finish, refusal, fallback)

    def _as_levels(self, cells: Cells) -> StoredColumn:
        return levels_column(reduced(cells), self.options, self.notices)


_CONVENTION_PHRASES = {
    "numeric": ("with a decimal point", "with a decimal comma"),
    "date": ("with the day first", "with the month first"),
}
_REMEDIES = {
    "numeric": (
        remedy("A point marks decimals, as in 1,250.50", decimal="."),
        remedy("A comma marks decimals, as in 1.250,50", decimal=","),
    ),
    "date": (
        remedy("The day comes first", date_format="day_first"),
        remedy("The month comes first", date_format="month_first"),
    ),
}
_AMBIGUOUS = {
    "numeric": (
        "ambiguous_number",
        "and nothing in the file shows whether that mark is for decimals or thousands. Give "
        "`decimal=.` or `decimal=,`.",
    ),
    "date": (
        "ambiguous_date",
        "and no date in the file shows whether the day or the month comes first. Give "
        "`date_format=day_first` or `date_format=month_first`.",
    ),
}


def _orders_of_short_date(example: str) -> list[Remedy]:
    """The two ways to read a date such as 22-07-23."""
    mark = next((character for character in example if not character.isdigit()), "-")
    year_first = remedy("The year comes first", date_format=mark.join(["%y", "%m", "%d"]))
    return [_REMEDIES["date"][0], year_first]


def _unit_of(cells: Cells, readings: Readings, units: Array | None) -> str | None:
    """The column's currency or percent sign, if it has one. Refuses a mixture of units."""
    if units is None or not (has_unit := readings.readable & (units != "")).any():
        return None
    unit = str(units[has_unit][0])
    in_other_unit = has_unit & (units != unit)
    if unit == "%":
        in_other_unit |= ~has_unit & may_be_shares(readings)
    if in_other_unit.any():
        raise cells.refusal(
            "mixed_units", in_other_unit, f"but other values in {unit}. Use one unit."
        )
    return unit
