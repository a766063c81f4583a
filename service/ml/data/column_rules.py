"""Decides what each column holds, looking at each of its distinct texts once."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from service.errors import Invalid, Notice, listed, notice
from service.ml.arrays import Array
from service.ml.data import dates
from service.ml.data.columns import LevelCount, Notation, StoredColumn, Summary
from service.ml.data.conventions import Readings, column_verdict, file_verdict
from service.ml.data.numbers import may_be_shares, read_numbers, shows_thousands
from service.ml.data.options import DATE_ORDERS, DECIMALS, ReadAs, TableOptions
from service.ml.data.texts import (
    NO_NUMBER,
    are_missing,
    merge_spellings,
    missing_markers,
    missing_numbers,
)

FEW = 20  # Distinct values. Up to here a column can be a short list of levels.
NEARLY_UNIQUE = 0.9
TEXTS_TO_TRY = 200
ZERO_PADDED = r"^0[0-9]+$"
TOO_LONG_FOR_A_FLOAT = r"^[0-9]{16,}$"
NAMED_LIKE_AN_ID = re.compile(
    r"(?i:(^|[\W_])(id|key|no|nr|num|number|ref|reference|uuid|index|idx|row)\.?$|^id[\W_])"
    r"|[a-z](ID|Id|Key|No|Number)$|^(?i:(row|cust|customer|client|user|member|loan|account)id)$"
)


@dataclass
class Cells:
    """One column's cells, with its distinct texts in order of first appearance."""

    name: str
    position: int
    all: pl.Series
    lines: Array
    texts: pl.Series = field(init=False)
    counts: Array = field(init=False)

    def __post_init__(self) -> None:
        counted = self.all.to_frame("text").group_by("text", maintain_order=True).len()
        self.texts, self.counts = counted["text"], counted["len"].to_numpy().astype(np.int64)

    def refusal(self, code: str, which: Array, complaint: str) -> Invalid:
        """Points at the first of the distinct texts that `which` marks."""
        text = self.texts[int(which.argmax())]
        row = int((self.all == text).arg_max() or 0)
        line = int(self.lines[row])
        detail = f"Column {self.name!r} has {text[:40]!r} on line {line}, {complaint}"
        return Invalid.at(code, detail, self.name, row + 1, line)


@dataclass
class Undecided:
    """A column of numbers or dates whose reading hangs on what the other columns prove."""

    type: str
    finish: Callable[[int], StoredColumn]
    refusal: Invalid
    fallback: int | None


class ColumnTyper:
    """Types a file's columns one at a time, and then settles those that needed the others."""

    def __init__(self, options: TableOptions, read_as: ReadAs) -> None:
        self._options, self._read_as = options, read_as
        self._markers = missing_markers(options.missing)
        self._proofs: dict[str, list[Array]] = {"numeric": [], "date": []}
        self._given = {
            "numeric": DECIMALS.index(options.decimal) if options.decimal else None,
            "date": DATE_ORDERS.index(options.date_order) if options.date_order else None,
        }
        self.notices: list[Notice] = []

    def type_all(self, columns: Iterable[Cells]) -> list[StoredColumn]:
        typed = [self._type(cells) for cells in columns]
        verdicts = {
            kind: file_verdict(proofs) if self._given[kind] is None else self._given[kind]
            for kind, proofs in self._proofs.items()
        }
        decimal, order = verdicts["numeric"], verdicts["date"]
        self._read_as.decimal = DECIMALS[decimal or 0]
        self._read_as.date_format = self._options.date_format or (
            None if order is None else DATE_ORDERS[order]
        )
        settled = []
        for column in typed:
            if isinstance(column, Undecided):
                verdict = (
                    column.fallback if verdicts[column.type] is None else verdicts[column.type]
                )
                if verdict is None:
                    raise column.refusal
                column = column.finish(verdict)
            if "decimal" not in column.notation.model_fields_set:
                column.notation.decimal = self._read_as.decimal
            if column.notation.date_order is None and order is not None:
                column.notation.date_order = DATE_ORDERS[order]
            settled.append(column)
        return settled

    def _type(self, cells: Cells) -> StoredColumn | Undecided:
        if cells.name in self._options.categorical:
            return self._levels(cells)
        present = ~are_missing(cells.texts, self._markers | {NO_NUMBER})
        forced, pattern = cells.name in self._options.numeric, self._options.date_pattern
        sample = cells.texts.filter(present).head(TEXTS_TO_TRY)
        if not len(sample):
            return self._levels(cells)
        if not forced and (pattern or sample.cast(pl.Float64, strict=False).has_nulls()):
            # A pattern such as %Y%m%d must not claim a column of amounts that it half fits.
            if dates.read_dates(sample, pattern).readable.mean() > (0.9 if pattern else 0.5):
                return self._dates(cells, present)
            if not read_numbers(sample).readings.readable.any():
                return self._levels(cells)
        numbers = read_numbers(cells.texts)
        readable = numbers.readings.readable & present
        if not forced and not self._holds_numbers(cells, present, readable, numbers.readings):
            return self._levels(cells)
        _refuse_strays(cells, present & ~readable, "numbers")
        if codes := missing_numbers(self._options.missing):
            present &= ~np.isin(np.fmin(*numbers.readings), codes)
        if not present.any():
            return self._levels(cells)
        readings = Readings(*(np.where(present, side, np.nan) for side in numbers.readings))
        notation = Notation(unit=_unit_of(cells, readings, numbers.units))
        return self._settle(cells, "numeric", readings, notation)

    def _holds_numbers(
        self, cells: Cells, present: Array, readable: Array, readings: Readings
    ) -> bool:
        """Whether it is meant as numbers. If so, any other text in it is a fault."""
        stray = present & ~readable
        n_numbers, n_strays = np.count_nonzero(readable), np.count_nonzero(stray)
        if n_numbers <= n_strays and cells.counts[readable].sum() <= 2 * cells.counts[stray].sum():
            return False
        if n_strays:
            is_scale = (
                n_numbers + n_strays <= FEW
                and cells.texts.filter(stray)
                .str.contains(
                    r"^(?:[<>≤≥]=? ?[0-9]+|[0-9]+ ?(?:\+|or more|(?:-|to) ?[0-9]+)|(?i:5?more))$"
                )
                .all()
            )  # 0, 1, 2, 3+
            are_codes = n_strays > FEW and 10 * n_strays > n_numbers
            if is_scale or are_codes:
                message = f"Column {cells.name!r} mixes numbers and text, so it is read as levels."
                self.notices.append(notice("mixed_column", message, cells.name))
                return False
        if (readings.first[readable][:TEXTS_TO_TRY] % 1 != 0).any():
            return True
        texts = cells.texts.filter(readable)
        if not texts.str.contains(f"{ZERO_PADDED}|{TOO_LONG_FOR_A_FLOAT}").any():
            return True
        if not texts.str.contains("^[0-9]+$").all():
            return True
        # Codes with leading zeros, unless zero itself is among many: those are padded amounts.
        return bool(n_numbers > FEW and (readings.first[readable] == 0).any())

    def _dates(self, cells: Cells, present: Array) -> StoredColumn | Undecided:
        readings = dates.read_dates(cells.texts, self._options.date_pattern)
        _refuse_strays(cells, present & ~readings.readable, "dates")
        if not self._options.date_format and dates.may_be_year_first(cells.texts[:1000].to_list()):
            raise cells.refusal(
                "ambiguous_date",
                present,
                "which may start with the day or the year. Give `date_format`, as `day_first` or a "
                "pattern such as `%y-%m-%d`.",
            )
        readings = Readings(*(np.where(present, side, np.nan) for side in readings))
        return self._settle(cells, "date", readings, Notation())

    def _settle(
        self, cells: Cells, kind: Any, readings: Readings, notation: Notation
    ) -> StoredColumn | Undecided:
        name, position, counts, n_rows = cells.name, cells.position, cells.counts, len(cells.all)

        def finish(verdict: int | None) -> StoredColumn:
            if verdict is not None and kind == "numeric":
                notation.decimal = DECIMALS[verdict]
            elif verdict is not None:
                notation.date_order = DATE_ORDERS[verdict]
            values = readings[verdict or 0]
            return _measured_column(name, position, kind, values, counts, n_rows, notation)

        self._proofs[kind].append(proofs := readings.proofs())
        verdict = column_verdict(proofs) if self._given[kind] is None else self._given[kind]
        if verdict is not None:
            if (misfit := readings.readable & np.isnan(readings[verdict])).any():
                how = _WRITTEN[kind][verdict]
                complaint = f"but the column is read {how}. Write all its values in one way."
                raise cells.refusal("mixed_conventions", misfit, complaint)
            return finish(verdict)
        if not (ambiguous := readings.ambiguous).any():
            return finish(None)
        fallback = shows_thousands(readings) if kind == "numeric" else None
        if kind == "numeric" and self._read_as.separator == ",":
            if not cells.texts.str.contains(",", literal=True).any():
                fallback = 0  # Between commas, a bare 1.250 has a decimal point.
        code, complaint = _AMBIGUOUS[kind]
        return Undecided(kind, finish, cells.refusal(code, ambiguous, complaint), fallback)

    def _levels(self, cells: Cells) -> StoredColumn:
        texts, counts = cells.texts, cells.counts
        present = ~are_missing(texts, self._markers)
        others, is_na = texts.filter(present), (texts == "NA").to_numpy()
        na_is_level = bool(
            is_na.any()
            and "NA" not in self._options.missing
            and len(others) > 1
            and others.str.contains("^[A-Z]{2}$").mean() >= 0.5  # type: ignore[operator]
        )
        if na_is_level:
            present |= is_na
            message = (
                f"In {cells.name!r}, NA stands among two-letter codes and is kept as a level. "
            )
            self.notices.append(
                notice("na_kept", message + "Give `missing=NA` if not.", cells.name)
            )
        texts, counts = texts.filter(present), counts[present]
        n_present = int(counts.sum())
        is_text = len(texts) > FEW and len(texts) >= NEARLY_UNIQUE * n_present
        is_text = is_text and cells.name not in self._options.categorical
        respelled: dict[str, str] = {}
        if not is_text:
            spellings = merge_spellings(texts.to_list(), counts.tolist())
            respelled = {text: level for text, level in spellings.items() if text != level}
        if respelled:
            message = f"In {cells.name!r}, {listed(list(respelled), 3)} differ from other levels "
            message += "only in case, spacing, a full stop or Unicode form, and count as those."
            self.notices.append(notice("levels_merged", message, cells.name))
        levels = pl.DataFrame(
            {"level": texts.replace(respelled) if respelled else texts, "n": counts}
        )
        if respelled:
            levels = levels.group_by("level").sum()
        top = levels.sort(["n", "level"], descending=[True, False]).head(0 if is_text else 10)
        is_key = 1 < len(levels) == n_present and bool(NAMED_LIKE_AN_ID.search(cells.name))
        return StoredColumn(
            name=cells.name,
            position=cells.position,
            type="text" if is_text else "categorical",
            missing=len(cells.all) - n_present,
            distinct=len(levels),
            identifier=is_text or is_key,
            summary=Summary(top=[LevelCount(value=level, count=n) for level, n in top.rows()]),
            respelled=respelled,
            na_is_level=na_is_level,
        )


_WRITTEN = {
    "numeric": ("with a decimal point", "with a decimal comma"),
    "date": ("with the day first", "with the month first"),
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


def _unit_of(cells: Cells, readings: Readings, units: Array | None) -> str | None:
    if units is None or not (has_unit := readings.readable & (units != "")).any():
        return None
    unit = str(units[has_unit][0])
    other = has_unit & (units != unit)
    if unit == "%":
        other |= ~has_unit & may_be_shares(readings)
    if other.any():
        raise cells.refusal("mixed_units", other, f"but other values in {unit}. Use one unit.")
    return unit


def _refuse_strays(cells: Cells, stray: Array, kind: str) -> None:
    if stray.any():
        raise cells.refusal(
            "stray_text",
            stray,
            f"among {kind}. Mend the cell (or remove the line, if it holds units or totals), name "
            "that text in the option `missing`, or name the column in the option `categorical`.",
        )


def _measured_column(
    name: str,
    position: int,
    kind: Any,
    values: Array,
    counts: Array,
    n_rows: int,
    notation: Notation,
) -> StoredColumn:
    """A column of numbers or dates, from its distinct values in order of first appearance."""
    present = ~np.isnan(values)
    values, counts = values[present], counts[present]
    order, n_present = np.argsort(values), int(counts.sum())
    ascending, reached = values[order], np.cumsum(counts[order])
    middle = ascending[np.searchsorted(reached, [(n_present + 1) // 2, n_present // 2 + 1])]
    low, median, high = float(ascending[0]), float((middle / 2).sum()), float(ascending[-1])
    distinct = 1 + int(np.count_nonzero(ascending[1:] != ascending[:-1]))
    notation.whole = bool((values == np.floor(values)).all())
    if kind == "date":
        summary = Summary(
            min=dates.as_iso(low), median=dates.as_iso(median), max=dates.as_iso(high)
        )
    else:
        mean = float((values * (counts / n_present)).sum())
        summary = Summary(min=low, median=median, mean=mean, max=high)
    is_unique = kind == "numeric" and notation.whole and 1 < distinct == n_present
    return StoredColumn(
        name=name,
        position=position,
        type=kind,
        missing=n_rows - n_present,
        distinct=distinct,
        identifier=is_unique and bool(NAMED_LIKE_AN_ID.search(name) or _in_row_order(values)),
        summary=summary,
        notation=notation,
    )


def _in_row_order(values: Array) -> bool:
    """A few values can rise by chance, so a short column must also rise in steps of one."""
    steps = np.diff(values)
    return bool((steps > 0).all() if len(values) > FEW else len(values) >= 5 and (steps == 1).all())
