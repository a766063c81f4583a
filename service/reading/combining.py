"""Puts the rows of several tables into one, each read by its own conventions."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from service.errors import Invalid, Notice, listed, notice
from service.reading.assembling import assemble, numbers_as_text
from service.reading.columns import StoredColumn
from service.reading.options import Decimal, Limits, ReadAs, TableOptions
from service.reading.parts import columns_of
from service.reading.table import Table, TableInfo, missing_cells, stored_numbers, typed_column
from service.reading.values.numbers import TENFOLD
from service.reading.values.packing import as_texts
from service.reading.values.texts import NameFinder, number_label


class _Joined(NamedTuple):
    """One column of the result, and each table's part of it, if it has any values."""

    name: str
    parts: list[StoredColumn | None]

    @property
    def filled(self) -> list[StoredColumn]:
        return [part for part in self.parts if part]

    @property
    def types(self) -> set[str]:
        return {part.type for part in self.filled}

    @property
    def unit(self) -> str | None:
        units = (part.notation.unit for part in self.filled)
        return next(filter(None, units), None) if self.types == {"numeric"} else None


def combine(tables: Sequence[Table], titles: Sequence[str], limits: Limits) -> Table:
    """Matches columns by name. Refuses a column that means one thing here and another there.

    The result keeps the first table's conventions, since rows to score will be written as it was.
    """
    columns, warnings = _join(tables, titles)
    if len(columns) > limits.columns:
        raise limits.too_many_columns(len(columns))
    for column in columns:
        _check_alike(column, titles)
    first = tables[0].info
    options = TableOptions(
        decimal=first.read_as.decimal,
        date_format=first.read_as.date_format,
        missing=list(
            dict.fromkeys(text for table in tables for text in table.info.options.missing)
        ),
        numeric=[column.name for column in columns if column.types == {"numeric"}],
        categorical=[c.name for c in columns if "categorical" in c.types and "text" not in c.types],
    )
    chunks = (
        chunk
        for number, table in enumerate(tables)
        for chunk in _chunks(table, number, columns, first.read_as.decimal)
    )
    names = [column.name for column in columns]
    combined = assemble(names, chunks, options, ReadAs(format="datasets"), warnings)
    for column, result in zip(columns, combined.info.columns, strict=True):
        # A key is seldom still unique or in order once two tables' keys stand together.
        result.identifier |= any(part.identifier for part in column.filled)
        n_values = sum(
            t.info.rows - p.missing for t, p in zip(tables, column.parts, strict=True) if p
        )
        if combined.info.rows - result.missing < n_values:
            detail = f"A value of {column.name!r} means missing in another of the datasets. Upload "
            raise Invalid.at("type_conflict", detail + "them with the same `missing`.", column.name)
    return combined


def _join(tables: Sequence[Table], titles: Sequence[str]) -> tuple[list[_Joined], list[Notice]]:
    columns, has = list[_Joined](), list[set[int]]()
    for number, table in enumerate(tables):
        names = [column.name for column in columns]
        finder, found = NameFinder(names), set[int]()
        for part in table.info.columns:
            at = finder.find(part.name)
            # Of two columns `x` and `X`, neither may stand in for the other.
            if (
                at is None
                or at in found
                or (names[at] != part.name and names[at] in table.info.by_name)
            ):
                at = len(columns)
                columns.append(_Joined(part.name, [None] * len(tables)))
            found.add(at)
            columns[at].parts[number] = part if part.missing < table.info.rows else None
        has.append(found)
    if not set.intersection(*has):
        raise Invalid("no_common_columns", "The datasets have no column's name in common.")
    warnings = []
    for at, column in enumerate(columns):
        if lacking := [title for title, found in zip(titles, has, strict=True) if at not in found]:
            message = (
                f"{column.name!r} is not in {listed(lacking)}, so it is missing in those rows."
            )
            warnings.append(notice("column_lacking", message, column.name))
    return columns, warnings


def _check_alike(column: _Joined, titles: Sequence[str]) -> None:
    def refuse(what: list[str | None], advice: str) -> Invalid:
        found = (f"{kind} in {title!r}" for kind, title in zip(what, titles, strict=True) if kind)
        detail = f"Column {column.name!r} is {' and '.join(found)}. {advice}"
        return Invalid.at("type_conflict", detail, column.name)

    levels = (level.value for part in column.filled for level in part.summary.top or ())
    are_codes = column.types == {"numeric", "categorical"} and all(map(number_label, levels))
    are_keys = all(part.identifier for part in column.filled)
    if len(column.types) > 1 and not (
        are_codes or are_keys or column.types == {"text", "categorical"}
    ):
        advice = "Upload them so that it is read alike, as with `numeric` or `categorical`."
        raise refuse([part.type if part else None for part in column.parts], advice)
    units = {part.notation.unit for part in column.filled}
    is_mixed = len(units - {None}) > 1
    if units == {"%", None}:
        ends = [[part.summary.median, part.summary.max] for part in column.filled]
        smallest, largest = np.sort(abs(np.array(ends, np.float64)), axis=0)[[0, -1]]
        is_mixed = bool(((largest > TENFOLD * smallest) & (smallest > 0)).any())
    if is_mixed:
        shown = [f"in {p.notation.unit or 'plain numbers'}" if p else None for p in column.parts]
        raise refuse(shown, "Use one unit. A sheet stores the percent cell 5% as 0.05.")


def _chunks(
    table: Table, number: int, columns: list[_Joined], decimal: Decimal
) -> Iterator[list[pl.Series]]:
    for file in table.parts:
        stored = columns_of(file)
        yield [
            _as_text(stored[part.position], part, table.info, column, decimal)
            if (part := column.parts[number])
            else pl.repeat("", len(stored[0]), eager=True)
            for column in columns
        ]


def _as_text(
    cells: pl.Series, part: StoredColumn, info: TableInfo, column: _Joined, decimal: Decimal
) -> pl.Series:
    if part.type == "numeric":
        return numbers_as_text(stored_numbers(cells, part, info), decimal, column.unit)
    cells = as_texts(cells)
    if part.type == "date":
        texts = cells.unique()
        dates = [date or "" for date in typed_column(texts, part, info)]
        return cells.replace_strict(texts, dates, return_dtype=pl.String)
    return cells.clone().scatter(np.flatnonzero(missing_cells(cells, part, info)), "")
