"""Finds where the table starts among a file's first records, and whether it has a header.

Exported files often begin with a title or notes. The table is taken to start at the first row that
is as wide as most rows and mostly filled. That row is a header if it looks unlike the rows below
it, as text above a column of numbers does. When the column names are known in advance, the row that
has the most of them is the header.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from service.errors import Invalid, Notice, notice
from service.reading.formats.delimited import SEPARATORS
from service.reading.formats.records import Records
from service.reading.values.currencies import UNITS
from service.reading.values.dates import read_date
from service.reading.values.texts import MISSING_MARKERS, NONE_MARKER, NameFinder

HEAD_ROWS = 100  # How many records are examined.
TITLE_ROWS = 30  # How far down a header is searched for by its names.
COLUMNS_TO_JUDGE = 100  # How many of a row's cells are used to tell whether it is a header.
INDEX_NAMES = ("", "Unnamed: 0")  # The headings that R and pandas give a column of row names.
_NUMBER = re.compile(rf"(?:{UNITS}|[-+(., ])*\d[\d\W]*(?:[eE][-+]?\d+)?(?:{UNITS})?")
_NUMBERED = re.compile(r"(?i)([a-z]|var|col|column|field|attr)[ _]?[0-9]+")

Row = list[str]


class Expected(NamedTuple):
    """The columns that a file should have, such as the features of the model that scores it."""

    names: Sequence[str]
    header: bool  # False if the file may well lack a header, as a model's training file did.
    code_pages: Sequence[str] = ()  # What it may be in besides Unicode, or none for any.
    separator: str | None = None


class Layout(NamedTuple):
    """Where a table's data starts, and what its columns are called."""

    first_row: int  # The index of the first record that holds data.
    names: dict[int, str]  # By position in a record. An unnamed column has "".
    width: int
    # The most cells a valid row may have. It can exceed `width`, as when every row ends with a
    # separator that the header lacks.
    widest: int
    header: bool
    notices: list[Notice]
    # The width that a row fills if it has a separator too many, where lines end in an empty cell.
    shifted_width: int | None = None


def find_layout(records: Records, header: bool | None, expected: Expected | None) -> Layout:
    """Finds the table in a file's first block of records. A `header` of None means detect it."""
    rows = [records.row(number) for number in range(min(len(records.starts), HEAD_ROWS))]
    top = _row_with_names(rows, expected.names) if expected and header is not False else None
    if top is not None:
        header = True
    else:
        if expected and header is None and not expected.header:
            header = False
        top, header = _find_top(rows, records, header)
    notices = []
    if top > 0:
        message = f"The table starts on line {records.lines[top]}; what stands above was skipped."
        notices.append(notice("title_skipped", message))
    if not header:
        message = "No header was found, so the columns are V1, V2, ... If the first row holds "
        notices.append(notice("no_header", message + "their names, give `header=true`."))
        width = _usual_width(rows[top:])
        return Layout(top, dict.fromkeys(range(width), ""), width, width, False, notices)

    names, body = [" ".join(name.split()) for name in rows[top]], rows[top + 1 :]
    if (
        body
        and _usual_width(body) == len(names) + 1
        and records.quoted[top + 1 :][:HEAD_ROWS].all()
    ):
        if any(row[-1] for row in body):  # Otherwise each row just ends with a separator.
            names.insert(0, "")  # R's write.table leaves its row names out of the header.
    by_position = dict(enumerate(names))
    if len(names) > 1 and names[0] in INDEX_NAMES and _are_row_names([row[0] for row in body]):
        del by_position[0]
        notices.append(notice("row_names_skipped", "The unnamed first column holds row names."))
    needed_names = NameFinder(expected.names if expected else names)
    _check_names(
        [name for name in names if needed_names.find(name) is not None], int(records.lines[top])
    )
    widest = max(len(names), _usual_width(body) if body else 0)
    if len(names) == 1:
        _refuse_unsplit(names[0], [row[0] for row in body])
    n_named = len(names) - next((n for n, name in enumerate(reversed(names)) if name), 0)
    ends_empty = 2 * (records.used[top + 1 :][:HEAD_ROWS] > n_named).sum() < len(body)
    shifted_width = n_named + 1 if ends_empty else None
    return Layout(top + 1, by_position, len(names), widest, True, notices, shifted_width)


def _refuse_unsplit(name: str, cells: list[str]) -> None:
    for mark in SEPARATORS.replace(" ", ""):
        if mark in name and 2 * sum(c.count(mark) >= name.count(mark) for c in cells) > len(cells):
            raise Invalid(
                "one_column",
                f"The whole table stands in one column, with {mark!r} inside its cells. Split them "
                "into columns, take the quotes off each line, or give the right `separator`.",
            )


def _check_names(names: list[str], line: int) -> None:
    for name, count in Counter(names).items():
        if name and count > 1:
            raise Invalid.at(
                "duplicate_column",
                f"Duplicate column name: {name[:100]!r} stands {count} times in the header. Rename "
                "one, or give `header=false` if the first row is data.",
                column=name[:100],
                line=line,
            )


def _row_with_names(rows: list[Row], names: Sequence[str]) -> int | None:
    """The index of the row that holds the most of these names, or None if no row has any."""
    finder, best_row, most_matches = NameFinder(names), None, 0
    for number, row in enumerate(rows[:TITLE_ROWS]):
        n_matches = len({finder.find(cell) for cell in row} - {None})
        if n_matches > most_matches:
            best_row, most_matches = number, n_matches
        if n_matches == len(names):
            break
    return best_row


def _find_top(rows: list[Row], records: Records, header: bool | None) -> tuple[int, bool]:
    """The table's first row, and whether it is a header."""
    width, n_filled = _usual_width(rows), [sum(map(bool, row)) for row in rows]
    regular = [number for number, row in enumerate(rows) if len(row) == width]
    most_filled, most_used = (
        max(n_filled[at] for at in regular),
        max(records.used[at] for at in regular),
    )
    top = next(
        number
        for number, row in enumerate(rows)
        if 2 * n_filled[number] > most_filled
        and (len(row) == width or records.used[number] == most_used)
    )
    # Notes such as "Exported,2024-01-31," can be as wide as a narrow table, but not as full.
    for number in range(top + 1, min(len(rows), TITLE_ROWS)):
        if n_filled[number] > max(n_filled[:number]) and _judge_header(rows, number).only_names:
            top = number
    if header is not False and _numbers_the_columns(rows, top):
        return top + 1, True
    verdict = _judge_header(rows, top)
    if top > 0 and n_filled[top - 1] > 1 and not verdict.only_names:
        # The row above is not a title. It is a header of the wrong width, or a row of data.
        nearly_as_wide = n_filled[top - 1] >= width - 1
        if nearly_as_wide or not verdict.is_header:
            top -= 1
            verdict = _judge_header(rows, top)
            if nearly_as_wide and not any(map(is_value, rows[top])):
                return top, header is not False
    if header is None:
        header = verdict.is_header
    while not header and top > 0 and (n_filled[top - 1] > 1 or any(map(is_value, rows[top - 1]))):
        top -= 1
    return top, header


def _numbers_the_columns(rows: list[Row], top: int) -> bool:
    """Whether this row only counts the columns, as X1, X2, ..., above a row of their real names."""
    if top + 2 >= len(rows) or not _judge_header(rows, top + 1).only_names:
        return False
    stems = Counter(match[1] for cell in rows[top] if (match := _NUMBERED.fullmatch(cell)))
    names, below = rows[top + 1], {cell for row in rows[top + 2 :] for cell in row}
    are_names = len(set(names)) == len(names) and below.isdisjoint(filter(None, names))
    return are_names and 2 * max(stems.values(), default=0) > len(rows[top])


def _usual_width(rows: list[Row]) -> int:
    """The commonest row width. Narrow rows count for less, since they are often titles or notes."""
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: counts[width] * min(width, 4))


class _HeaderVerdict(NamedTuple):
    is_header: bool
    only_names: bool  # The row has no numbers, and has text above at least one column of numbers.


def _judge_header(rows: list[Row], number: int) -> _HeaderVerdict:
    """Tells whether a row is a header: names differ from the values below them; data does not."""
    row, body = rows[number][:COLUMNS_TO_JUDGE], rows[number + 1 : number + 41]
    # Of the row's other texts, `recurring` counts those that appear again in their column, as data
    # would. `novel` counts those that do not, although the column's values repeat.
    names_above_numbers = recurring = novel = texts = 0
    numbers: list[str] = []
    for position, cell in enumerate(row):
        column = [other[position] for other in body if position < len(other)]
        column = [value for value in column if not _is_missing(value)]
        if _is_missing(cell):
            continue
        if is_value(cell):
            numbers.append(cell)
        elif 2 * sum(map(is_value, column)) > len(column):
            names_above_numbers += 1
        else:
            texts += 1
            recurring += cell in column
            novel += cell not in column and 0 < 2 * len(set(column)) <= len(column)
    if not numbers:
        is_header = names_above_numbers > 0 or 2 * recurring <= texts
    elif names_above_numbers:
        is_header = names_above_numbers > len(numbers) or (
            not recurring and len(set(row)) == len(row)
        )
    else:  # Columns named 0, 1, 2 or 2021, 2022, 2023.
        first = int(numbers[0]) if re.fullmatch("[0-9]{1,4}", numbers[0]) else -1
        counts_up = len(numbers) > 1 and numbers == [str(first + n) for n in range(len(numbers))]
        is_header = counts_up and not recurring and (novel > 0 or len(numbers) > 2)
    return _HeaderVerdict(is_header, names_above_numbers > 0 and not numbers)


def _is_missing(cell: str) -> bool:
    return cell.lower() in MISSING_MARKERS or cell.lower() == NONE_MARKER


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number or a date."""
    if len(cell) > 60 or not any(map(str.isdigit, cell)):
        return False
    return bool(_NUMBER.fullmatch(cell)) or not math.isnan(read_date(cell)[0])


def _are_row_names(cells: list[str]) -> bool:
    return all(cells) and (all(map(str.isdigit, cells)) or len(set(cells)) == len(cells))
