"""The shortcuts for long, tidy files must give what the general rules give."""

import io
import re
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from service.errors import Invalid
from service.reading import parts, reader
from service.reading.formats import delimited
from service.reading.formats.rectangles import split_rectangle
from service.reading.options import Limits, TableOptions
from service.reading.table import read_table
from service.reading.values import distinct, numbers, packing
from service.reading.values.packing import GAPS, is_packed, pack_columns
from service.reading.values.texts import MISSING_MARKERS, are_missing, missing_markers

PLAIN = [
    "",
    "a",
    "1.5",
    " b ",
    "-   ",
    " -   ",
    "\xa0é\u3000",
    "\ufeffx",
    "x^",
    "\t",
    "#",
    "\0",
    "가",
    "-0.100",
    "NA",
    "07",
]
QUOTED = ['""', '"a,b"', '"a""b"', '" c "', '""""', '"a;b"', '"-   "']
BROKEN = ['"', 'a"b', '"a"b', ' "a"', '"a" ', '"a\nb"', "a,b", "a;b", "\n"]
CELLS = st.sampled_from(8 * PLAIN + 4 * QUOTED + BROKEN)
TABLES = st.integers(2, 4).flatmap(
    lambda n: st.lists(st.lists(CELLS, min_size=n, max_size=n), min_size=1, max_size=4)
)


def described(records):
    rows = [records.row(number) for number in range(len(records.lines))]
    columns = (
        [packing.as_texts(cells).to_list() for cells in records.columns([0, 2, 7])] if rows else []
    )
    return rows, columns, [part.tolist() for part in records[2:]]


@settings(max_examples=1000)
@given(TABLES, st.sampled_from(",;\t"), st.sampled_from(["", "\n"]))
@example([['"a,b"', "-   "], ["", ""], ["c", '"d"']], ",", "")
def test_a_rectangle_splits_as_any_other_block_does(table, separator, end):
    block = "\n".join(map(separator.join, table)) + end
    is_tidy = all(cell not in [*BROKEN, separator] for row in table for cell in row)
    quick = split_rectangle(block, separator, 5)
    assert quick or not is_tidy
    if quick:
        general = delimited._split_plain(block, separator, 5)
        general = general or delimited._split_quoted(block, io.StringIO(), separator, 5)
        assert (described(quick[0]), quick[1]) == (described(general[0]), general[1])


def outcome(content, **options):
    try:
        info = read_table(
            io.BytesIO(content), TableOptions(**options), Limits(2**28, 99, 99, ())
        ).info
    except Invalid as refusal:
        return refusal.detail
    for column in info.columns:  # A sum in another order differs in its last digit.
        column.summary.mean = column.summary.mean and float(f"{column.summary.mean:.10g}")
    return info.model_dump(exclude={"part_bytes"})


@pytest.mark.parametrize("late", ["7", "NA", "oops", "inf", "$5", "1,5", "-999", "007"])
@pytest.mark.parametrize(
    "options", [{}, {"bad_cells": "missing", "categorical": ["whole"]}, {"missing": ["-999"]}]
)
def test_long_columns_of_numbers_are_typed_as_their_distinct_texts_are(late, options):
    random = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "key": np.arange(1500),
            "whole": random.integers(-3000, 3000, 1500),
            "three": [f"{value:.3f}" for value in random.uniform(1, 900, 1500)],
            "code": [f"{value:06}" for value in random.integers(1, 9000, 1500)],
            "day": 20200101
            + random.integers(0, 28, 1500)
            + 100 * random.integers(0, 12, 1500)
            + 10_000 * random.integers(0, 9, 1500),
        }
    )
    content = (
        frame.write_csv(separator=";").encode()
        + ";".join(["1500", *[late] * 3, "20200101"]).encode()
    )
    quick = outcome(content, **options)
    with (
        patch.object(distinct, "CELLS_TO_TRY", 10**9),
        patch.object(delimited, "SMALL_BLOCK", 10**9),
        patch.object(reader, "pack_columns", list),
        patch.object(parts, "pack_columns", list),
    ):
        assert quick == outcome(content, **options)


def test_the_search_for_thousands_marks_misses_none():
    random = np.random.default_rng(0)
    texts = [
        f"{sign}{whole}.{fraction:03}"
        for sign in ("", "+", "-")
        for whole in (1, 9, 10, 99, 100, 999)
        for fraction in (0, 1, 10, 250, 999, *random.integers(0, 1000, 20))
    ]
    readings = numbers.read_numbers(pl.Series(texts + ["12 %", "NA"] * 300)).readings
    assert readings.second[: len(texts)].tolist() == [int(text.replace(".", "")) for text in texts]
    assert np.array_equal(readings.first[len(texts) :], [12, np.nan] * 300, equal_nan=True)


NEARLY_NUMBERS = st.one_of(
    st.text("0123456789.,-", max_size=20),
    st.from_regex(r"-?[0-9]{1,4}([.,][0-9]{1,4})?", fullmatch=True),
    st.from_regex(r"-?[0-9]{1,9}[.,][0-9]{5,16}", fullmatch=True),
    st.sampled_from([*packing.GAPS, "na", "NA\0", "NULLS", "+1", "1e3", "9" * 15, "1" + "0" * 15]),
)


@settings(max_examples=300)
@given(st.lists(NEARLY_NUMBERS, min_size=1, max_size=20))
def test_packing_loses_nothing_and_reads_as_the_full_rules_do(texts):
    codes = packing.codes_of(cells := pl.Series("text", texts))
    is_packed = codes != packing.NOT_PLAIN
    for text, packed in zip(texts, is_packed, strict=True):
        match = re.fullmatch(r"-?(0|[1-9][0-9]*)(?:[.,]([0-9]{1,15}))?", text)
        is_plain = bool(match) and int(match[1] + (match[2] or "")) < 10**15
        assert packed == (is_plain or text in packing.GAPS)
    cells, codes = cells.filter(is_packed), codes[is_packed]
    assert packing.as_texts(pl.Series(codes)).to_list() == cells.to_list()
    plain = cells.to_frame().select(numbers._FULL_RULES)
    for values, mark in zip(packing.read_codes(codes), ("point", "comma"), strict=True):
        expected = [float(text or "nan") for text in plain[mark]]
        assert list(map(repr, values.tolist())) == list(map(repr, expected))


def test_stored_codes_keep_their_meaning():
    stored = pl.Series([-1, -2, -3, -4, -5, -6, -7, -8, -9, 0, 80_009, 80_014])
    gaps = ["", "NA", "N/A", "NULL", "null", "NaN", "nan", "?", "\\N"]
    assert packing.as_texts(stored).to_list() == [*gaps, "0", "-12.50", "1,250"]
    assert missing_markers([]).issuperset(gap.lower() for gap in packing.GAPS)


def test_a_column_that_is_packed_in_only_some_parts_reads_back_whole():
    stored, pieces = parts.Parts(), [["1", "NA"], ["2.5", "3000000000"], ["007", ""], ["4", "-5"]]
    for piece in pieces:
        stored.append([pl.Series(piece), pl.Series(pieces[1])], np.arange(2))
    mixed, plain = parts.read_cells(stored.files, [0, 1], 8)
    assert mixed.to_list() == [text for piece in pieces for text in piece]
    assert packing.is_packed(plain)
    assert packing.as_texts(plain).to_list() == pieces[1] * 4


@pytest.mark.parametrize("markers", [MISSING_MARKERS, MISSING_MARKERS - {"na"}, {""}, {"", "-9"}])
def test_packed_cells_are_missing_where_their_texts_are(markers):
    texts = pl.Series([*GAPS, "0", "-9", "-0.50", "1,5"])
    (packed,) = pack_columns([texts])
    assert is_packed(packed)
    assert are_missing(packed, markers).tolist() == [t.lower() in markers for t in texts]
