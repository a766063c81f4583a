"""A dataset: its cells in Parquet parts, and what was decided about each column.

Cells are stored as they were written, and not as values, so that a model can read any column by its
own schema, whatever type the column was given at upload.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from service.errors import Invalid, Notice, unknown_column
from service.reading.columns import StoredColumn
from service.reading.layout.bad_rows import Kind
from service.reading.options import Limits, ReadAs, TableOptions
from service.reading.parts import Parts, read_cells
from service.reading.reader import TableReader, no_rows, open_table
from service.reading.values.column_types import ColumnTyper
from service.reading.values.dates import as_iso, read_dates
from service.reading.values.distinct import Cells
from service.reading.values.misfits import find_misfits
from service.reading.values.numbers import read_numbers
from service.reading.values.packing import are_equal, as_texts
from service.reading.values.strays import BAD_CELLS, refusal_of
from service.reading.values.texts import are_missing, missing_markers, missing_numbers
from service.runtime.arrays import Array
from service.runtime.progress import Progress, in_two_parts, reporting, unobserved
from service.runtime.threads import read_ahead


class TableSummary(BaseModel):
    """The facts about a dataset that clients are shown."""

    rows: int
    columns: list[StoredColumn]
    read_as: ReadAs
    warnings: list[Notice]


class TableInfo(TableSummary):
    """A dataset's summary, and all that is needed to read its stored parts again."""

    options: TableOptions
    part_rows: list[int]
    part_bytes: list[int]

    @cached_property
    def by_name(self) -> dict[str, StoredColumn]:
        return {column.name: column for column in self.columns}

    def column(self, name: str, role: str) -> StoredColumn:
        """Looks up a column. If there is none, the error names `role`, the field that asked."""
        if name not in self.by_name:
            raise unknown_column(role, name, list(self.by_name), "a column of the dataset")
        return self.by_name[name]


@dataclass(frozen=True)
class Table:
    """A dataset in memory. Each part is a Parquet file that holds one chunk of rows."""

    info: TableInfo
    parts: list[bytes]

    def cells(self, columns: Sequence[StoredColumn]) -> Iterator[pl.Series]:
        """Yields each of these columns in turn, as text or packed."""
        return read_cells(self.parts, [column.position for column in columns], self.info.rows)


def read_table(
    file: IO[bytes], options: TableOptions, limits: Limits, progress: Progress = unobserved
) -> Table:
    """Reads a whole file and types its columns. Raises one `Invalid` for all that is wrong."""
    splitting, typing = in_two_parts(progress, 0.5)
    with open_table(file, options, limits) as reader:
        options = options.model_copy(
            update={
                role: _named_columns(getattr(options, role), reader.names, role)
                for role in ("numeric", "categorical")
            }
        )
        if both := set(options.numeric) & set(options.categorical):
            detail = f"{min(both)!r} is in both `numeric` and `categorical`."
            raise Invalid("invalid_request", detail)
        parts = Parts()
        for chunk in read_ahead(reader.fitting_chunks()):
            parts.append(chunk.columns, chunk.lines)
            splitting(reader.share_read)
    reader.read_as.missing = options.missing
    typer, columns = _type_columns(parts, reader, options, typing)
    if (kinds := _kinds_by_value(parts, reader, typer, columns, options)).any():
        reader.bad_rows.count(kinds, parts.all_lines, np.zeros_like(kinds))
        parts = parts.without(parts.all_lines[kinds > 0])
        typer, columns = _type_columns(parts, reader, options, unobserved)

    strays = [column for column in typer.strays if column.code == BAD_CELLS]
    refusals = [
        reader.bad_rows.refusal() if options.bad_rows == "refuse" else None,
        refusal_of(strays) if strays and options.bad_cells == "refuse" else None,
        *typer.refusals,
        # One option settles them all, so the first of each kind is enough.
        *{refusal.code: refusal for refusal in typer.undecided[::-1]}.values(),
    ]
    if any(refusals):
        raise Invalid.of_all(list(filter(None, refusals)))
    return typed_table(parts, typer, columns, reader.notices + reader.bad_rows.notices())


def typed_table(
    parts: Parts, typer: ColumnTyper, columns: list[StoredColumn], warnings: list[Notice]
) -> Table:
    """The table of some parts whose columns have been typed. Their stray cells become missing."""
    if typer.strays:
        parts = parts.blanked([(column.position, column.rows) for column in typer.strays])
    info = TableInfo(
        rows=len(parts.all_lines),
        columns=columns,
        options=typer.options,
        read_as=typer.read_as,
        warnings=warnings + typer.notices + [column.notice() for column in typer.strays],
        part_rows=list(map(len, parts.lines)),
        part_bytes=list(map(len, parts.files)),
    )
    return Table(info, parts.files)


def _type_columns(
    parts: Parts, reader: TableReader, options: TableOptions, progress: Progress
) -> tuple[ColumnTyper, list[StoredColumn]]:
    if not parts.files:
        raise reader.bad_rows.refusal() or no_rows()
    typer, lines = ColumnTyper(options, reader.read_as), parts.all_lines
    columns = read_cells(parts.files, range(len(reader.names)), len(lines))
    named_or_filled = (
        Cells(reader.names[at], at, cells, lines)
        for at, cells in enumerate(reporting(columns, len(reader.names), progress))
        if at not in reader.unnamed or not are_equal(cells, "").all()
    )
    return typer, typer.type_all(named_or_filled)


def _kinds_by_value(
    parts: Parts,
    reader: TableReader,
    typer: ColumnTyper,
    columns: list[StoredColumn],
    options: TableOptions,
) -> Array:
    """int (rows,): the `Kind` of each row, as far as its stray text shows."""
    kinds = np.zeros(len(parts.all_lines), np.int8)
    rows = [column.rows for column in typer.strays if column.code == BAD_CELLS]
    if not rows:
        return kinds
    by_position, positions = {c.position: c for c in columns}, range(len(reader.names))
    cells = read_cells(parts.files, positions, len(kinds))
    typed = zip(map(by_position.get, positions), cells, strict=True)
    shifted, foreign = find_misfits(typed, np.unique(np.concatenate(rows)), options.date_pattern)
    kinds[shifted], kinds[foreign] = Kind.SHIFTED, Kind.FOREIGN
    return kinds


def _named_columns(entries: list[str], names: list[str], role: str) -> list[str]:
    """The columns that an option lists. An entry is one name, or several separated by commas."""
    requested = [
        name.strip()
        for entry in entries
        for name in ([entry] if entry in names else entry.split(","))
    ]
    for name in requested:
        if name not in names:
            raise unknown_column(role, name, names, "a column of the file")
    return requested


def typed_rows(info: TableInfo, parts: list[bytes], first: int, count: int) -> list[dict[str, Any]]:
    """Parses `count` rows of these parts from row `first`: numbers, levels, ISO dates or None."""
    columns = read_cells(parts, [column.position for column in info.columns], first + count)
    values = [
        typed_column(cells.slice(first, count), column, info)
        for cells, column in zip(columns, info.columns, strict=True)
    ]
    return [dict(zip(info.by_name, row, strict=True)) for row in zip(*values, strict=True)]


def missing_cells(cells: pl.Series, column: StoredColumn, info: TableInfo) -> Any:
    """bool (cells,): which of a stored column's cells hold a missing-value marker."""
    markers = missing_markers(info.options.missing)
    return are_missing(cells, markers - {"na"} if column.na_is_level else markers)


def stored_numbers(cells: pl.Series, column: StoredColumn, info: TableInfo) -> Array:
    """float64 (cells,): a numeric column's values, and NaN where they are missing."""
    readings = read_numbers(cells, column.notation.version).readings
    numbers = readings[column.notation.convention(column.type) or 0]
    is_missing = missing_cells(cells, column, info)
    return np.where(
        is_missing | np.isin(numbers, missing_numbers(info.options.missing)), np.nan, numbers
    )


def typed_column(cells: pl.Series, column: StoredColumn, info: TableInfo) -> list[Any]:
    """A stored column's cells as numbers, levels, ISO dates or None."""
    convention, values = column.notation.convention(column.type) or 0, []
    if column.type == "numeric":
        numbers = stored_numbers(cells, column, info).tolist()
        values = [n if n % 1 or abs(n) > 2**53 else int(n) for n in numbers]
    elif column.type == "date":
        days = read_dates(cells, info.options.date_pattern, column.notation.last_year)[
            convention
        ].tolist()
        values = [as_iso(day) if day == day else None for day in days]
    else:
        values = [column.respelled.get(text, text) for text in as_texts(cells).to_list()]
    missing = missing_cells(cells, column, info)
    return [
        None if is_missing or v != v else v for v, is_missing in zip(values, missing, strict=True)
    ]
