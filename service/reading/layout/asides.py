"""Recognises notes and lines of totals, within a table or below it, which are not rows of it."""

import re
from functools import reduce
from math import isclose
from operator import or_

import numpy as np

from service.reading.formats.records import Records
from service.reading.layout.header import is_value
from service.reading.values.numbers import read_numbers
from service.reading.values.packing import are_equal, as_texts, is_packed
from service.reading.values.texts import text_key
from service.runtime.arrays import Array

# A note starts with a comment mark, a bracket or a label such as "Source: ", or has three words.
_MARKED = r"^[#(*`]"
_NOTE = re.compile(rf"{_MARKED}|^\w+: |^\S+ \S+ \S+")
_TOTAL = "(sub-?)?totals?|(zwischen|gesamt)?(summe|ergebnis)|итого?"
_TOTAL_ENDING = "[합총소]계|[合総小]計"
_SUBTOTAL = rf"(?i)(^| )({_TOTAL})( |:|$)|({_TOTAL_ENDING})$"  # Anywhere in a label.
_ENDS_IN_TOTAL = rf"(?i)((^| )({_TOTAL}):?|{_TOTAL_ENDING})$"  # As no company's name does.
_AVERAGES = ("average", "mean")
# The whole label of a last line, for which less proof is needed.
_LAST_TOTAL = re.compile(
    "|".join([f"(grand )?({_TOTAL})", _TOTAL_ENDING, "sum|gesamt", *_AVERAGES])
)
LABEL_COLUMNS, MOST_SUMS = 3, 10  # The first columns, where a label may stand; the sums checked.
LARGE = 100  # Smaller whole numbers can add up by chance.
MANY_ROWS = 50  # No one row is larger than so many together.


def find_notes(records: Records, width: int) -> Array:
    """bool (records,): section titles and other lone cells of prose, set off by an empty line."""
    is_note: Array = (records.used == 1) & ~records.unclosed & (width > 2)
    if is_note.any():
        cells = as_texts(records.columns([0])[0])
        gaps = np.diff(records.lines) > 1
        is_of_totals = cells.str.contains(_SUBTOTAL).to_numpy()
        is_note &= cells.str.contains(_NOTE.pattern).to_numpy()
        is_note &= np.r_[True, gaps] | np.r_[gaps, True] | is_of_totals
        # Padded to the table's width, it could be a row with only a name. It is not if it stands
        # among numbers, is marked as a note, or has one of the file's few empty lines beside it.
        others = cells.filter(~is_note).head(20).to_list()
        is_plain = (records.widths == 1) | (2 * sum(map(is_value, others)) > len(others))
        is_plain |= cells.str.contains(rf"{_MARKED}|: ").to_numpy()
        is_plain |= (np.r_[False, gaps] | np.r_[gaps, False]) & (2 * gaps.sum() <= len(gaps))
        is_note &= is_plain
    return is_note


def find_subtotals(records: Records, width: int, is_first: bool, is_last: bool) -> Array:
    """bool (records,): rows that are labelled as totals, and hold the sums of other rows.

    The flags say which block of a file this is, since a total may cover other blocks too.
    """
    labels = [c for c in records.columns(range(min(width, LABEL_COLUMNS))) if not is_packed(c)]

    def labelled(pattern: str) -> Array:
        matches = (cells.str.contains(pattern).to_numpy() for cells in labels)
        return reduce(or_, matches, np.zeros(len(records.lines), bool))

    if not (candidates := labelled(_SUBTOTAL)).any():
        return candidates
    # A company such as "Total Wine" is in the sums, so they are first tried without its like.
    found = _adding_up(records, plain := labelled(_ENDS_IN_TOTAL), is_first, is_last)
    if (plain == candidates).all() or found.sum() == plain.sum() > (0 if is_first else 1):
        return found
    return _adding_up(records, candidates, is_first, is_last)


def _adding_up(records: Records, is_total: Array, is_first: bool, is_last: bool) -> Array:
    """Those of the rows that are sums. "Total" is also a level, so most of them must be."""
    if not len(at := np.flatnonzero(is_total)):
        return is_total
    positions = [p for p, cell in enumerate(records.row(at[0])) if is_value(cell)][:MOST_SUMS]
    adds_up, proves = np.zeros((2, len(positions), len(at)), bool)
    is_proved = False
    for number, cells in enumerate(records.columns(positions) if positions else []):
        for values in map(np.nan_to_num, read_numbers(cells).readings):
            rows = np.where(is_total, 0, values)
            sums, counts = np.cumsum(rows)[at], np.cumsum(rows != 0)[at]
            since_the_last = np.diff(sums, prepend=0), np.diff(counts, prepend=0)
            at_the_top = is_first & (at == 0)
            for total, count, is_open in (
                (sums, counts, not is_first),
                (*since_the_last, (since_the_last[1] == counts) & (not is_first)),
                (rows.sum(), np.count_nonzero(rows) * at_the_top, at_the_top & (not is_last)),
            ):
                is_sum = _is_sum(values[at], total, is_open) & ((count > 0) | is_open)
                adds_up[number] |= is_sum
                proves[number] |= is_sum & (count >= np.where(is_open, MANY_ROWS, 2))
                # The other columns may hold averages, so one is enough if it is beyond chance.
                is_large = proves[number] & is_sum & (abs(values[at]) >= LARGE)
                is_proved |= bool((count * is_large).sum() > 2)
    is_proved |= bool((2 * proves.sum(axis=0) >= max(len(positions), 1)).any())
    fits = adds_up.sum(axis=0) > 0
    fits[1:] |= fits[:-1] & (np.diff(at) == 1)  # A region's total follows that of its last branch.
    found = np.zeros_like(is_total)
    found[at] = fits & is_proved & (fits.mean() > 0.5)
    return found


def _is_sum(value: Array, total: Array, is_open: Array | bool) -> Array:
    """Whether a value is a total, allowing for rounding. An open one may cover more rows."""
    is_sum: Array = np.isclose(value, total, rtol=1e-3) | (is_open & (value > total) & (total >= 0))
    return is_sum


def _is_row_of_sums(records: Records, row: list[str], is_first: bool) -> bool:
    """Whether a last row that has no label holds a large sum, and else only sums and averages."""
    has_sum = False
    for at in (at for at, cell in enumerate(row) if cell):
        is_summary = False
        for values in read_numbers(records.columns([at])[0]).readings:
            above = values[:-1][~np.isnan(values[:-1])]
            if (count := np.count_nonzero(above)) > 2:
                is_sum = bool(
                    _is_sum(values[-1], above.sum(), not is_first and bool(count >= MANY_ROWS))
                )
                has_sum |= is_sum and abs(values[-1]) >= LARGE
                is_summary |= is_sum or (
                    not row[0] and isclose(values[-1], above.mean(), rel_tol=0.1)
                )
        if not is_summary:
            return False
    return has_sum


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
    if are_equal(labels, label).sum() > 1:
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
