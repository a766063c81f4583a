import csv
import gzip
import io
from contextlib import suppress
from datetime import date
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from service.errors import Invalid, Refusal
from service.reading.formats import delimited
from service.reading.table import Table
from tests.support.data import loans, read, rows_of
from tests.support.respellings import CONVERTED, RESPELLINGS, respell, statistics_file, zipped

WORDS = [
    "own",
    "None",
    "a, b",
    "c;d",
    'say "hi"',
    "two\nlines",
    "it's",
    "Zürich",
    "=x",
    "p|q",
    "#x",
]
KINDS = {
    "whole": st.integers(-(10**9), 10**9),
    "amount": st.floats(-1e6, 1e6).map(lambda value: round(value, 2)),
    "word": st.sampled_from(WORDS),
    # Within fifty years, so that two digits of a year have one closest reading.
    "day": st.dates(date(1980, 1, 1), date(2028, 12, 31)),
}
FIRST = {
    "whole": 7,
    "amount": 0.5,
    "word": "own",
    "day": date(2020, 1, 31),
}  # Shows the convention.


@st.composite
def tables(draw):
    kinds = draw(st.lists(st.sampled_from(list(KINDS)), min_size=2, max_size=6))
    row = st.tuples(*(st.none() | KINDS[kind] for kind in kinds))
    rows = draw(st.lists(row.filter(lambda cells: cells.count(None) < len(cells)), max_size=25))
    return [f"{kind} {at}" for at, kind in enumerate(kinds)], [[FIRST[k] for k in kinds], *rows]


@st.composite
def dialects(draw):
    def one(*choices):
        return draw(st.sampled_from(choices))

    return {
        "csv": {
            "delimiter": one(",", ";", "\t", "|"),
            "lineterminator": one("\n", "\r\n"),
            "quoting": one(csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
        },
        "marks": one("", ",.", ".,", " ,", "_,"),
        "day": one("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y"),
        "missing": one("", "NA", "?", "#N/A", "null"),
        "title": one("", "Report\n\n"),
        "encoding": one("utf-8", "utf-8-sig", "utf-16", "cp1252"),
        "pack": one(bytes, gzip.compress, lambda content: zipped({"table.csv": content})),
    }


def write(names, rows, dialect):
    def text(value):
        if value is None:
            return dialect["missing"]
        if isinstance(value, date):
            return value.strftime(dialect["day"])
        if isinstance(value, float) and dialect["marks"]:
            return f"{value:,}".translate(str.maketrans(",.", dialect["marks"])).replace("_", "")
        return str(value)

    file = io.StringIO()
    csv.writer(file, **dialect["csv"]).writerows([names, *(map(text, row) for row in rows)])
    return dialect["pack"]((dialect["title"] + file.getvalue()).encode(dialect["encoding"]))


@settings(max_examples=400)
@given(tables(), dialects())
def test_a_random_table_in_a_random_dialect_comes_back(table, dialect):
    names, rows = table
    expected = [[v.isoformat() if isinstance(v, date) else v for v in row] for row in rows]
    found = rows_of(read(write(names, rows, dialect)))
    assert found == [dict(zip(names, row, strict=True)) for row in expected]


TYPED_WRITERS = {
    "json": lambda frame: frame.write_json().encode(),
    "json lines": lambda frame: frame.write_ndjson().encode(),
    **{
        extension: partial(statistics_file, extension=extension)
        for extension in ("sas7bdat", "xport", "sav", "dta")
    },
}


@pytest.mark.parametrize("name", TYPED_WRITERS)
@settings(max_examples=8)
@given(tables())
def test_a_random_table_in_a_typed_format_comes_back(name, table):
    names, rows = [column.replace(" ", "_") for column in table[0]], table[1]
    frame = pl.DataFrame(rows, schema=names, orient="row")
    expected = [[v.isoformat() if isinstance(v, date) else v for v in row] for row in rows]
    found = rows_of(read(TYPED_WRITERS[name](frame)))
    assert found == [dict(zip(names, row, strict=True)) for row in expected]


@given(st.data())
def test_one_refusal_names_all_the_dirt_and_its_options_leave_the_rest(data):
    n_rows = 30
    rows = [
        [str(20 + n), ("own", "rent")[n % 2], str(900 + 7 * n), f"2024-01-{n + 1:02}"]
        for n in range(n_rows)
    ]
    names = ["age", "home", "income", "day"]
    expected = rows_of(read("\n".join(map(",".join, [names, *rows]))))
    dirty = data.draw(st.lists(st.integers(1, n_rows - 2), min_size=1, max_size=8, unique=True))
    for at in dirty:
        row, position = rows[at], data.draw(st.sampled_from([0, 2, 3]))
        kind = data.draw(st.sampled_from(["stray", "short", "long", "shifted"]))
        if kind == "stray":
            row[position] = data.draw(st.sampled_from(["22_", "unknown", "--", "3 or 4x"]))
            expected[at][names[position]] = None
        else:
            rows[at] = {"short": row[1:], "long": [*row, "x"], "shifted": [*row[1:], ""]}[kind]
            expected[at] = None
    content = "\n".join(map(",".join, [names, *rows]))
    with pytest.raises(Invalid) as raised:
        read(content)
    texts = {(fault["column"], fault["line"]) for fault in raised.value.faults}
    assert {line for column, line in texts if not column} == {
        at + 2 for at in dirty if not expected[at]
    }
    assert {column for column, _ in texts if column} == {
        name for row in filter(None, expected) for name in names if row[name] is None
    }
    mended = read(content, bad_cells="missing", bad_rows="skip")
    assert rows_of(mended) == list(filter(None, expected))


@given(st.lists(st.sampled_from(WORDS), min_size=60, max_size=120), st.integers(60, 300))
def test_where_the_blocks_fall_makes_no_difference(words, block):
    content = pd.DataFrame({"n": range(len(words)), "x": words}).to_csv(index=False)
    with patch.object(delimited, "BLOCK", block):
        assert [row["x"] for row in rows_of(read(content, separator=","))] == words


SEEDS = [respell(loans(12), name) for name in RESPELLINGS if name not in CONVERTED]
SCRAPS = [b'"', b"\n", b"\r", b",", b"\0", b"\xff", b" ", b"1e999", b"31/02/0000", b"sep=\n", b""]


@settings(max_examples=500)
@given(
    st.sampled_from(SEEDS),
    st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 300), st.sampled_from(SCRAPS)),
        min_size=1,
        max_size=4,
    ),
)
@pytest.mark.filterwarnings("error")
def test_a_damaged_file_is_read_whole_or_refused(content, edits):
    for place, length, scrap in edits:
        at = int(place * len(content))
        content = content[:at] + scrap + content[at + length :]
    table = None
    with suppress(Refusal):
        table = read(content)
    assert not isinstance(table, Table) or len(rows_of(table)) == table.info.rows > 0


@pytest.mark.parametrize("name", ["xlsx", "parquet", "json lines", "sas", "spss", "stata"])
def test_a_typed_file_with_flipped_bytes_is_read_or_refused(name):
    random, refusals = np.random.default_rng(0), 0
    for _ in range(12):
        content = np.frombuffer(respell(loans(12), name), np.uint8).copy()
        # Most of a SAS file is padding, so the bytes are chosen among those that hold something.
        content[random.choice(np.flatnonzero(content)[4:-4], 6)] = random.integers(0, 256, 6)
        try:
            assert read(content.tobytes()).info.rows > 0
        except Refusal:
            refusals += 1
    assert refusals > 0
