"""Reads one sheet of an xlsx workbook as records."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from datetime import date
from itertools import islice
from typing import IO, Any

import python_calamine as calamine

from service.errors import Invalid, TooLarge, suggest
from service.ml.data.numbers import MAY_BE_THOUSANDS
from service.ml.data.options import FileOptions, Limits, ReadAs
from service.ml.data.records import Records, from_lists
from service.ml.data.texts import as_text

CELLS_IN_A_BLOCK = 200_000
BYTES_PER_CELL = 32  # What calamine allots to each cell of a sheet's rectangle, empty or not.
FILLED_CELL = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]{1,9})(\d{1,12})["'][^<>/]*>""")
_MAY_BE_THOUSANDS = re.compile(MAY_BE_THOUSANDS)
_CELLS_ONLY = {"load_merged_cells": False}


class Workbook:
    def __init__(self, file: IO[bytes], options: FileOptions, limits: Limits) -> None:
        try:
            _check_size(file, limits)
            file.seek(0)
            self._sheet = _choose_sheet(calamine.load_workbook(file), options.sheet)
        except (
            calamine.CalamineError,
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            KeyError,
            OSError,
            RuntimeError,
            ValueError,
        ):
            raise Invalid(
                "unreadable_file",
                "The file is a zip archive but not a readable xlsx workbook. Unpack it, or save "
                "the table as CSV or xlsx.",
            ) from None
        self.read_as = ReadAs(format="xlsx", sheet=self._sheet.name)

    def blocks(self) -> Iterator[Records]:
        if not self._sheet.height:
            return
        rows, line = self._sheet.iter_rows(), 1
        at_once = max(CELLS_IN_A_BLOCK // self._sheet.width, 200)
        while block := list(islice(rows, at_once)):
            cells, widths = [_cell_text(c) for row in block for c in row], list(map(len, block))
            yield from_lists(cells, widths, range(line, line + len(block)), [False] * len(block))
            line += len(block)


def _check_size(file: IO[bytes], limits: Limits) -> None:
    """Refuses a workbook that unpacks to too much, or whose cells lie too far apart."""
    too_large = TooLarge(
        "expanded_too_large",
        f"The workbook unpacks to over {limits.expanded_bytes:,} bytes "
        "(WOODLOT_MAX_EXPANDED_BYTES). Remove stray cells far from the table, or save it as CSV.",
    )
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > limits.expanded_bytes:
            raise too_large
        archive.getinfo("xl/workbook.xml")  # Other zipped formats are not measured below.
        for member in archive.infolist():
            height = width = 0
            with archive.open(member) as part:
                tail = b""
                while chunk := part.read(2**18):
                    cells = FILLED_CELL.findall(tail + chunk)
                    height = max([height, *(int(row) for _, row in cells)])
                    width = max([width, *map(_column_number, {letters for letters, _ in cells})])
                    tail = chunk[-200:]
            if height * width * BYTES_PER_CELL > limits.expanded_bytes:
                raise too_large


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1]))


def _choose_sheet(book: Any, wanted: str | None) -> Any:
    names = book.sheet_names
    if wanted in names:
        return book.get_sheet_by_name(wanted, **_CELLS_ONLY)
    if wanted and wanted in map(str, range(1, len(names) + 1)):
        return book.get_sheet_by_index(int(wanted) - 1, **_CELLS_ONLY)
    if wanted is not None:
        raise Invalid("unknown_sheet", f"There is no sheet {wanted!r}. {suggest(wanted, names)}")
    shown = calamine.SheetVisibleEnum.Visible
    sheets = (
        book.get_sheet_by_name(s.name, **_CELLS_ONLY)
        for s in book.sheets_metadata
        if s.visible == shown
    )
    tables = (sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1)
    found = list(islice(tables, 2))
    if len(found) > 1:
        raise Invalid(
            "ambiguous_sheet",
            f"The sheets {found[0].name!r} and {found[1].name!r} both hold a table. Choose one "
            "with the option `sheet`.",
        )
    return found[0] if found else book.get_sheet_by_index(0, **_CELLS_ONLY)


def _cell_text(cell: Any) -> str:
    if isinstance(cell, date):
        return cell.isoformat()
    text = as_text(cell)
    # A last zero keeps a true decimal point from being taken for a thousands mark.
    return text + "0" if isinstance(cell, float) and _MAY_BE_THOUSANDS.match(text) else text
