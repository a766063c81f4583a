"""Converts one sheet of an Excel or OpenDocument workbook."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import partial
from itertools import islice
from typing import Any

import python_calamine as calamine

from service.reading.formats.converters.output import (
    Job,
    announce,
    number_text,
    refuse,
    write_rows,
)


def convert(job: Job) -> None:
    """Converts the sheet with the job's name or number, or else the one visible with a table."""
    try:
        book = calamine.load_workbook(sys.stdin.buffer)
    except calamine.PasswordError:
        refuse("unreadable_file", "The workbook has a password. Save it without one.")
    names = book.sheet_names
    if job.sheet is None:
        visible = calamine.SheetVisibleEnum.Visible
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
    elif job.sheet in names:
        names = [job.sheet]
    elif job.sheet in [str(number + 1) for number in range(len(names))]:
        names = [names[int(job.sheet) - 1]]
    else:
        return announce(unknown_sheet=names)
    load = partial(book.get_sheet_by_name, load_merged_cells=job.format != "ods")
    sheets = map(load, names)
    tables = list(islice((sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1), 2))
    if len(tables) > 1:
        return announce(ambiguous_sheet=[sheet.name for sheet in tables], sheets=names)
    sheet = tables[0] if tables else load(names[0])
    announce(sheet=sheet.name)

    def as_text(cell: Any) -> Any:
        if type(cell) is float:
            return number_text(cell, job.decimal)
        return cell.isoformat() if isinstance(cell, date) else cell

    return write_rows(
        map(as_text, row) for row in (_with_merged_cells(sheet) if sheet.height else ())
    )


def _with_merged_cells(sheet: Any) -> Iterator[list[Any]]:
    """The rows, in which a cell that is merged downwards stands in each row that it covers."""
    ends: dict[int, list[tuple[int, int]]] = defaultdict(list)
    with suppress(calamine.MergedCellsNotSupported):  # It cannot find those of OpenDocument.
        for (top, left), (bottom, _) in sheet.merged_cell_ranges:
            ends[top].append((left - sheet.start[1], bottom))
    covering: list[tuple[int, int, Any]] = []
    for number, row in enumerate(sheet.iter_rows()):
        covering = [(at, bottom, value) for at, bottom, value in covering if bottom >= number]
        if any(cell != "" for cell in row):  # An empty row under a tall title or header stays so.
            for at, _, value in covering:
                row[at] = value
        covering += [(at, end, row[at]) for at, end in ends.get(number, ()) if 0 <= at < len(row)]
        yield row
