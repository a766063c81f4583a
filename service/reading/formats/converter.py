"""A program that converts a workbook's sheet or a Parquet file to tab-separated text.

`unpacking` runs it as a child process, with its job as a JSON argument and the file on standard
input. It writes one line of JSON to standard output, and then the table, unless that line reports a
problem. It imports nothing from the service, so that it starts quickly.
"""

import csv
import io
import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from itertools import islice
from typing import Any

# A number such as 1.250 is written as 1.2500, so that the reader cannot mistake its decimal mark
# for a thousands separator.
THREE_DECIMALS = r"^(-?[1-9][0-9]{0,2}\.[0-9]{3})$"


def announce(**facts: Any) -> None:
    """Writes the line of JSON that starts the output: a sheet's name, a problem, or nothing."""
    print(json.dumps(facts), flush=True)


def convert_parquet(decimal: str) -> None:
    """Converts the Parquet file on standard input, leaving out pandas' unnamed index."""
    import polars as pl

    frame = pl.scan_parquet(sys.stdin.buffer)
    names, texts = [], []
    for at, (name, dtype) in enumerate(frame.collect_schema().items()):
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration, pl.Object):
            return announce(unreadable_column=name)
        text = pl.nth(at).cast(pl.String).alias(str(at))
        if dtype.is_float() or dtype.is_decimal():
            text = text.str.replace(THREE_DECIMALS, "${1}0").str.replace(".", decimal, literal=True)
        if name != "__index_level_0__":
            names.append(name)
            texts.append(text)
    announce()
    header = io.StringIO()
    csv.writer(header, delimiter="\t").writerow(names)
    sys.stdout.buffer.write(header.getvalue().encode())
    return frame.select(texts).sink_csv(sys.stdout.buffer, include_header=False, separator="\t")


def with_merged_cells(sheet: Any) -> Iterator[list[Any]]:
    """The rows, in which a cell that is merged downwards stands in each row that it covers."""
    ends: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        ends[top].append((left - sheet.start[1], bottom))
    covering: list[tuple[int, int, Any]] = []
    for number, row in enumerate(sheet.iter_rows()):
        covering = [(at, bottom, value) for at, bottom, value in covering if bottom >= number]
        if any(cell != "" for cell in row):  # An empty row under a tall title or header stays so.
            for at, _, value in covering:
                row[at] = value
        covering += [(at, end, row[at]) for at, end in ends.get(number, ()) if 0 <= at < len(row)]
        yield row


def convert_workbook(decimal: str, requested_sheet: str | None) -> None:
    """Converts the sheet with this name or number, or else the one visible sheet with a table."""
    import python_calamine as calamine

    book = calamine.load_workbook(sys.stdin.buffer)
    names = book.sheet_names
    if requested_sheet is None:
        visible = calamine.SheetVisibleEnum.Visible
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
    elif requested_sheet in names:
        names = [requested_sheet]
    elif requested_sheet in [str(number + 1) for number in range(len(names))]:
        names = [names[int(requested_sheet) - 1]]
    else:
        return announce(unknown_sheet=names)
    sheets = (book.get_sheet_by_name(name) for name in names)
    tables = list(islice((sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1), 2))
    if len(tables) > 1:
        return announce(ambiguous_sheet=[sheet.name for sheet in tables])
    sheet = tables[0] if tables else book.get_sheet_by_name(names[0])
    announce(sheet=sheet.name)
    three_decimals = re.compile(THREE_DECIMALS).match

    def as_text(cell: Any) -> Any:
        if type(cell) is not float:
            return cell.isoformat() if isinstance(cell, date) else cell
        text = repr(cell).removesuffix(".0")
        return (text + "0" if three_decimals(text) else text).replace(".", decimal)

    with io.TextIOWrapper(sys.stdout.buffer, "utf-8", newline="") as output:
        rows = with_merged_cells(sheet) if sheet.height else ()
        return csv.writer(output, delimiter="\t").writerows(map(as_text, row) for row in rows)


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    with suppress(ImportError, ValueError):  # Not every system can limit a process's memory.
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (job["memory"], job["memory"]))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if job["format"] == "parquet":
        convert_parquet(job["decimal"])
    else:
        convert_workbook(job["decimal"], job["sheet"])
