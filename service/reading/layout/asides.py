"""Recognises notes and lines of totals, within a table or below it, which are not rows of it."""

import re

import numpy as np

from service.reading.formats.records import Records
from service.reading.layout.header import is_value
from service.reading.values.numbers import read_numbers
from service.reading.values.texts import text_key
from service.runtime.arrays import Array

# A note starts with a comment mark, a bracket or a label such as "Source: ", or has three words.
_NOTE = re.compile(r"^(?:[#(*`]|\w+: |\S+ \S+ \S+)")
_TOTAL = "(sub-?)?totals?|(zwischen|gesamt)?(summe|ergebnis)|итого?"
_TOTAL_ENDING = "[합총소]계|[合総小]計"
_SUBTOTAL = rf"(?i)(^| )({_TOTAL})( |:|$)|({_TOTAL_ENDING})$"  # Anywhere in a label.
_AVERAGES = ("average", "mean")
# The whole label of a last line, for which less proof is needed.
_LAST_TOTAL = re.compile(
    "|".join([f"(grand )?({_TOTAL})", _TOTAL_ENDING, "sum|gesamt", *_AVERAGES])
)
LABEL_COLUMNS, MOST_SUMS = 3, 10  # The first columns, where a label may stand; the sums checked.
MANY_ROWS = 50  # No one row is larger than so many together.


def find_notes(records: Records, width: int) -> Array:
    """bool (records,): section titles and other lone cells of prose, set off by an empty line."""
    is_note: Array = (records.used == 1) & ~records.unclosed & (width > 2)
    if is_note.any():
        (cells,) = records.columns([0])
        gaps = np.r_[True, np.diff(records.lines) > 1, True]
        is_note &= cells.str.contains(_NOTE.pattern).to_numpy()
        is_note &= gaps[:-1] | gaps[1:] | cells.str.contains(_SUBTOTAL).to_numpy()
        # Padded to the table's width, it could be a row with only a name, except among numbers.
        others = cells.filter(~is_note).head(20).to_list()
        is_note &= (records.widths == 1) | (2 * sum(map(is_value, others)) > len(others))
    return is_note


def find_subtotals(records: Records, width: int, is_first: bool) -> Array:
    """bool (records,): rows that are labelled as totals, and hold the sums of the rows above.

    "Total" is also a company and a level, so most rows with that label must add up. `is_first` is
    False for a later block of a file, whose first totals may cover earlier rows too.
    """
    is_total = np.zeros(len(records.starts), bool)
    for cells in records.columns(range(min(width, LABEL_COLUMNS))):
        is_total |= cells.str.contains(_SUBTOTAL).to_numpy()
    if not len(at := np.flatnonzero(is_total)):
        return is_total
    positions = [p for p, cell in enumerate(records.row(at[0])) if is_value(cell)][:MOST_SUMS]
    adds_up, proves = np.zeros((2, len(positions), len(at)), bool)
    for number, cells in enumerate(records.columns(positions) if positions else []):
        for values in map(np.nan_to_num, read_numbers(cells).readings):
            rows = np.where(is_total, 0, values)
            sums, counts = np.cumsum(rows)[at], np.cumsum(rows != 0)[at]
            since_the_last = np.diff(sums, prepend=0), np.diff(counts, prepend=0)
            for total, count in ((sums, counts), since_the_last):
                is_open = (count == counts) & (not is_first)
                is_sum = _is_sum(values[at], total, is_open) & ((count > 0) | is_open)
                adds_up[number] |= is_sum
                proves[number] |= is_sum & (count >= np.where(is_open, MANY_ROWS, 2))
    is_proved = (2 * proves.sum(axis=0) >= max(len(positions), 1)).any()
    fits = adds_up.any(axis=0)
    is_total[at] = fits & is_proved & (fits.mean() > 0.5)
    return is_total


def _is_sum(value: Array, total: Array, is_open: Array | bool) -> Array:
    """Whether a value is a total, allowing for rounding. An open one may cover more rows."""
    is_sum: Array = np.isclose(value, total, rtol=1e-3) | (is_open & (value > total) & (total >= 0))
    return is_sum


def _is_row_of_sums(records: Records, row: list[str], is_first: bool) -> bool:
    """Whether every cell of a last row that has no label is the sum of its column."""

    def is_sum(values: Array) -> bool:
        count = np.count_nonzero(above := np.nan_to_num(values[:-1]))
        is_open = not is_first and bool(count >= MANY_ROWS)
        return bool(count > 2 and _is_sum(values[-1], above.sum(), is_open))

    columns = (records.columns([at])[0] for at, cell in enumerate(row) if cell)
    # Small whole numbers can add up by chance.
    return max(map(len, row)) > 2 and all(
        any(map(is_sum, read_numbers(cells).readings)) for cells in columns
    )


def is_footer(records: Records, width: int, is_first: bool) -> bool:
    """Whether the last record is a note, such as "(60 rows affected)", or a line of totals."""
    row = records.row(-1)
    label, *rest = filter(None, row)
    if len(row) == 1:
        return width > 2 and not records.unclosed[-1] and bool(_NOTE.match(label))
    if is_value(label):
        return _is_row_of_sums(records, row, is_first)
    if (
        not _LAST_TOTAL.fullmatch(key := text_key(label).rstrip(":"))
        or not rest
        or not all(map(is_value, rest))
    ):
        return False
    labels, *others = records.columns([at for at, cell in enumerate(row) if cell])
    if (labels == label).sum() > 1:
        return False
    if not all(row[:width]) or key in _AVERAGES:
        return True
    # "Total" is also a company's name, so a full row counts as totals only if one of its numbers is
    # at least about the sum of those above it.
    columns = (
        np.nan_to_num(reading) for cells in others for reading in read_numbers(cells).readings
    )
    return any(
        (total := column[:-1].sum()) > column[:-1].max() and _is_sum(column[-1], total, True)
        for column in columns
    )
