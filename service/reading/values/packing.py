"""Packs a cell that holds a plain number into one integer, from which its text can be had again.

Most cells in a lender's file are like `-12.50`. As text, each has to be copied, compressed and
parsed whenever it is used. Packed, it is the digits 1250 and three small facts: two decimals, a
point, and a minus sign. Nothing is decided by packing, so `1.250` can still be read either way.

A column of cells is a polars series: of integers if every cell could be packed, or else of text.
`as_texts` gives the text of either.
"""

from collections.abc import Collection
from itertools import compress

import numpy as np
import polars as pl

from service.reading.values.conventions import Readings
from service.runtime.arrays import Array
from service.runtime.compiling import kernel, signed, step, unsigned

# Datasets are stored in this form, so none of these may change, and GAPS may only grow at its end.
# From the lowest bit up: the minus sign, a comma as the mark, the number of decimals, the digits.
NEGATIVE, COMMA, DECIMALS_SHIFT, DIGITS_SHIFT = 1, 2, 2, 6
MOST_DIGITS = 15  # A float holds so many exactly, so one division gives the nearest float.
# Packed as -1, -2, ... All mean missing.
GAPS = ("", "NA", "N/A", "NULL", "null", "NaN", "nan", "?", "\\N")
EMPTY, NOT_PLAIN = -1, -99

CELLS_TO_TRY = 8  # A column's first cells, which rule out most columns of text.
LONGEST_TEXT = len("-0.") + MOST_DIGITS
_MINUS, _POINT, _COMMA, _ZERO, _NEWLINE = b"-.,0\n"
_GAP_WORDS = np.array([int.from_bytes(gap.encode(), "little") for gap in GAPS])
_GAP_LENGTHS = np.array([len(gap) for gap in GAPS])
_POWERS_OF_TEN = np.array([float(10**power) for power in range(MOST_DIGITS + 1)])


def is_packed(cells: pl.Series) -> bool:
    """Whether a column holds packed cells, and not text."""
    return cells.dtype != pl.String


def codes_of(cells: pl.Series) -> Array:
    """int64 (cells,): each cell packed, or NOT_PLAIN where it cannot be."""
    if is_packed(cells):
        return cells.to_numpy(writable=True)
    text = np.frombuffer(cells.str.join().item().encode(), np.uint8)
    lengths = cells.str.len_bytes().fill_null(0).to_numpy()
    return _pack_all(text, np.cumsum(lengths, dtype=np.int64))


def as_texts(cells: pl.Series) -> pl.Series:
    """A column's cells as text, exactly as they were written."""
    if not is_packed(cells):
        return cells
    lines = _write_lines(codes_of(cells)).tobytes().decode()
    return pl.Series(cells.name, [lines]).str.split("\n").explode().head(len(cells))


def pack_columns(columns: list[pl.Series]) -> list[pl.Series]:
    """The same columns, which are of one length, each packed if all its cells can be."""
    columns = list(columns)
    chosen = [at for at, cells in enumerate(columns) if not is_packed(cells)]
    for n_rows in (CELLS_TO_TRY, None):
        if not chosen:
            return columns
        cells = pl.concat([columns[at].slice(0, n_rows) for at in chosen])
        codes = codes_of(cells).reshape(len(chosen), -1)
        is_plain = (codes != NOT_PLAIN).all(axis=1)
        chosen = list(compress(chosen, is_plain))
    for at, column_codes in zip(chosen, codes[is_plain], strict=True):
        columns[at] = pl.Series(column_codes)
    return columns


def end_to_end(columns: list[pl.Series], rechunk: bool = False) -> pl.Series:
    """Several columns as one, which is packed only if they all are."""
    if not all(map(is_packed, columns)):
        columns = list(map(as_texts, columns))
    return columns[0] if len(columns) == 1 else pl.concat(columns, rechunk=rechunk)


def are_equal(cells: pl.Series, text: str) -> Array:
    """bool (cells,): which cells have exactly this text."""
    if is_packed(cells):
        data = np.frombuffer(text.encode(), np.uint8)
        is_equal: Array = cells.to_numpy() == _pack_all(data, np.array([len(data)]))[0]
        return is_equal
    return (cells == text).to_numpy(writable=True)


def are_gaps(cells: pl.Series, markers: Collection[str]) -> Array:
    """bool (cells,): which packed cells are gaps whose lower case is among the `markers`."""
    is_marker = np.array([False, *(gap.lower() in markers for gap in GAPS)])
    is_missing: Array = is_marker.take(-np.minimum(cells.to_numpy(), 0))
    return is_missing


def read_codes(codes: Array) -> Readings:
    """The values of packed cells with a decimal point, and with a decimal comma. A gap is NaN."""
    return Readings(*_read_all(codes))


@step
def pack_cell(text: Array, first: int, end: int) -> int:
    """The code of the cell whose bytes are `text[first:end]`."""
    if first == end:
        return EMPTY
    is_negative = text[unsigned(first)] == _MINUS
    start = first + is_negative
    digits, mark_at = 0, end
    if end - start > LONGEST_TEXT:
        return NOT_PLAIN
    for at in range(start, end):
        byte = signed(text[unsigned(at)])
        if unsigned(byte - _ZERO) < unsigned(10):
            digits = 10 * digits + byte - _ZERO
        elif (byte == _POINT or byte == _COMMA) and mark_at == end and start < at < end - 1:  # noqa: SIM109
            mark_at = at
        else:
            return _pack_gap(text, first, end)
    n_decimals = max(end - mark_at - 1, 0)
    if start == end or (mark_at > start + 1 and text[unsigned(start)] == _ZERO):
        return NOT_PLAIN  # A leading zero would be lost.
    if digits >= 10**MOST_DIGITS or n_decimals > MOST_DIGITS:
        return NOT_PLAIN
    is_comma = n_decimals > 0 and text[unsigned(mark_at)] == _COMMA
    return digits << DIGITS_SHIFT | n_decimals << DECIMALS_SHIFT | COMMA * is_comma | is_negative  # type: ignore[no-any-return]


@step
def _pack_gap(text: Array, first: int, end: int) -> int:
    word = 0
    for at in range(first, min(end, first + 7)):
        word |= signed(text[at]) << 8 * (at - first)
    for number in range(len(_GAP_WORDS)):
        if word == _GAP_WORDS[number] and end - first == _GAP_LENGTHS[number]:
            return -1 - number
    return NOT_PLAIN


@step
def _n_decimals(code: int) -> int:
    return (code & (1 << DIGITS_SHIFT) - 1) >> DECIMALS_SHIFT


@kernel
def _pack_all(text: Array, ends: Array) -> Array:
    codes, first = np.empty(len(ends), np.int64), 0
    for cell in range(len(ends)):
        codes[cell], first = pack_cell(text, first, ends[cell]), ends[cell]
    return codes


@kernel
def _read_all(codes: Array) -> tuple[Array, Array]:
    with_point, with_comma = np.empty(len(codes)), np.empty(len(codes))
    for cell, code in enumerate(codes):
        digits, n_decimals = code >> DIGITS_SHIFT, _n_decimals(code)
        whole = np.nan if code < 0 else digits * (1.0 - 2 * (code & NEGATIVE))
        # Under the other convention the mark separates thousands, as it can only from 1.000 up.
        may_be_whole = n_decimals == 0 or (n_decimals == 3 and 1_000 <= digits < 1_000_000)
        own, other = whole / _POWERS_OF_TEN[n_decimals], whole if may_be_whole else np.nan
        with_point[cell], with_comma[cell] = (other, own) if code & COMMA else (own, other)
    return with_point, with_comma


@kernel
def _write_lines(codes: Array) -> Array:
    """uint8: each cell's text and a newline. They are written backwards, from the last digit."""
    text = np.empty(len(codes) * (LONGEST_TEXT + 1), np.uint8)
    at = len(text)
    for code in codes[::-1]:
        at -= 1
        text[at] = _NEWLINE
        if code < 0:
            for place in range(_GAP_LENGTHS[-1 - code] - 1, -1, -1):
                at -= 1
                text[at] = _GAP_WORDS[-1 - code] >> 8 * place & 255
            continue
        digits, n_decimals, place = code >> DIGITS_SHIFT, _n_decimals(code), 0
        while digits > 0 or place <= n_decimals:
            if place == n_decimals > 0:
                at -= 1
                text[at] = _COMMA if code & COMMA else _POINT
            at -= 1
            text[at], digits, place = _ZERO + digits % 10, digits // 10, place + 1
        if code & NEGATIVE:
            at -= 1
            text[at] = _MINUS
    return text[at:]
