"""What is particular to each format beside delimited text."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import sqlite3
import tarfile
from dataclasses import replace
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from service.errors import Invalid, TooLarge
from service.reading.options import TableOptions
from service.reading.table import read_table
from tests.support.data import INPUTS, LIMITS, as_csv, loans, read, rows_of, values_of
from tests.support.respellings import respell, statistics_file, zipped
from tests.support.server import ok, refused

CSV = b"x,y\n1,a\n2,b\n"


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def tar(file):
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))


def database():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table loans (x)")
    content = connection.serialize()
    connection.close()
    return content


REFUSED = {
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "tar archive": written(tar),
    "archive within archives": zipped({"a": zipped({"b": zipped({"c": zipped({"d": CSV})})})}),
    "empty zip": zipped({}),
    "holds no table": zipped({"README.txt": "Loans"}),
    "Word": zipped({"[Content_Types].xml": "", "word/document.xml": ""}),
    "ARFF": b"% Loans\n%\n\n@RELATION loans\n@attribute x numeric\n@data\n1\n",
    "HTML": pd.DataFrame({"x": [1]}).to_html().encode(),
    "XML": b'\xef\xbb\xbf<?xml version="1.0"?>\n<loans/>',
    "PDF": b"%PDF-1.7\n",
    "SQLite": database(),
    "Feather": written(pl.DataFrame({"x": [1]}).write_ipc),
    "Avro": written(pl.DataFrame({"x": [1]}).write_avro),
    "NumPy": written(lambda file: np.save(file, np.ones(3))),
    "pickle": pickle.dumps([1]),
    "R data": gzip.compress(b"X\n\0\0\0\3\0\4\3\1"),
    "Parquet file is damaged": respell(loans(20), "parquet")[:-50],
    "SAS file is damaged": respell(loans(20), "sas")[:3000],
    "SPSS file is damaged": respell(loans(20), "spss")[:-200],
    "Stata file is damaged": respell(loans(20), "stata")[:-900],
    'orient="records"': pd.DataFrame({"x": [1], "y": [2]}).to_json().encode(),
    "list of records": b"[[1, 2], [3, 4]]",
    "not valid on line 3": b'{"x": 1}\n{"x": 2}\n{"x": 3,}\n',
    "JSON is not valid on line 1": b'// Loans\n[{"x": 1}]',
    "field 'x' twice": b'[{"x": 1, "y": 2, "x": 3}]',
    "Column 'y' holds": b'[{"x": 1, "y": {"z": 2}}]',
    "no rows": b"[]",
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_known_format_that_is_not_read_is_refused_by_its_name(words):
    with pytest.raises(Invalid, match=words):
        read(REFUSED[words])


@pytest.mark.parametrize("name", ["PAR1", "PAR1x", "ORCAMENTO", "[id]", "{id}", "%late", "X", "<5"])
def test_a_header_is_not_taken_for_a_signature(name):
    assert values_of(CSV.replace(b"x", name.encode()), name) == [1, 2]


def test_a_zip_is_read_through_to_its_table_and_asks_if_it_has_several():
    workbook = respell(pd.DataFrame({"x": [5], "y": ["a"]}), "xlsx")
    members = {"train.csv.gz": gzip.compress(CSV), "notes.pdf": "", "new/test.xlsx": workbook}
    with pytest.raises(Invalid, match=r"'train.csv.gz', 'new/test.xlsx'.*`member`"):
        read(zipped(members))
    with pytest.raises(Invalid, match=r"Did you mean 'train.csv.gz'"):
        read(zipped(members), member="train.csv")
    assert values_of(zipped(members), member="train.csv.gz") == [1, 2]
    read_as = read(zipped(members), member="new/test.xlsx").info.read_as
    assert (read_as.format, read_as.compression, read_as.member) == ("xlsx", "zip", "new/test.xlsx")


@pytest.mark.parametrize("name", ["zip", "json", "json lines", "sas", "spss", "stata"])
def test_every_format_is_held_to_the_limits(name):
    content = respell(loans(200), name)
    for limit, code in ("expanded_bytes", "expanded_too_large"), ("columns", "too_many_columns"):
        with pytest.raises(TooLarge) as raised:
            read_table(io.BytesIO(content), TableOptions(), replace(LIMITS, **{limit: 5}))
        assert raised.value.code == code


def test_parquet_keeps_far_dates_offset_zones_uuids_and_unmarked_text():
    # Written by pyarrow, with Spark's 96-bit timestamps in the first.
    assert values_of((INPUTS / "spark_timestamps.parquet").read_bytes()) == [
        "2020-01-31T10:00:00",
        "9999-12-31T23:59:59",
        "1600-05-01",
    ]
    assert rows_of(read((INPUTS / "zones_and_uuids.parquet").read_bytes()))[0] == {
        "india": "2020-01-31T04:30:00",
        "id": "12345678-9abc-4ef0-9234-56789abcdef0",
        "home": "own",
    }


def test_an_opendocument_sheet_is_read():
    table = read((INPUTS / "sheet.ods").read_bytes())
    assert (table.info.read_as.format, rows_of(table)[1]) == ("ods", {"x": 1.125, "y": "b"})


@pytest.mark.parametrize(
    "content",
    [
        '\ufeff[\n {"x": 1.125, "ok": true},\n {"x": NaN, "id": 12345678901234567890}\n]',
        '{"x": 1.125, "ok": true}\r\n\r\n{"x": null, "id": 12345678901234567890}',
        '{"x": 1.125, "ok": true}\r{"id": 12345678901234567890}\r'.encode("utf-16"),
        '{"count": 2, "data": [{"x": "1.1250", "ok": true}, {"id": 12345678901234567890}]}',
    ],
)
def test_json_records_keep_their_digits_and_may_lack_fields(content):
    assert rows_of(read(content)) == [
        {"x": 1.125, "ok": "true", "id": None},
        {"x": None, "ok": None, "id": "12345678901234567890"},
    ]


def test_a_fault_in_json_lines_is_named_by_its_own_line():
    with pytest.raises(Invalid, match="'48m' on line 3"):
        read("".join(json.dumps({"x": x, "y": "a"}) + "\n" for x in (6, 12, "48m")))


@pytest.mark.parametrize(
    "content_type", ["application/x-ndjson", "application/jsonl", "text/plain"]
)
@pytest.mark.parametrize("n_rows", [1, 3])
def test_json_lines_are_scored_as_a_file(api, content_type, n_rows):
    content, url = respell(loans(n_rows), "json lines"), "/v1/models/demo/predict_proba"
    answer = ok(api.post(url, content=content, headers={"content-type": content_type}))
    assert answer["probabilities"] == api.score("demo", as_csv(loans(n_rows)))


def test_a_mistaken_json_request_is_not_taken_for_a_file(api):
    answer = api.post("/v1/models/demo/predict_proba", content=b'{"row": [{"age": 31}]}\n')
    refused(answer, 422, "invalid_request", '{"rows"')


def test_stata_as_pandas_writes_it_keeps_labels_dates_and_short_floats():
    frame = pd.DataFrame(
        {
            "outcome": pd.Categorical(["good", "bad", "good"]),
            "rate": np.float32([0.1, 1.125, np.nan]),
            "day": pd.to_datetime(["2024-01-31", "1947-03-14", None]),
            "time": pd.to_datetime(["2024-01-31 09:30"] * 3),
        }
    )
    for version in (114, 118):
        options = {"convert_dates": {"day": "td"}, "write_index": False, "version": version}
        assert rows_of(read(written(lambda file, o=options: frame.to_stata(file, **o)))) == [
            {"outcome": "good", "rate": 0.1, "day": "2024-01-31", "time": "2024-01-31T09:30:00"},
            {"outcome": "bad", "rate": 1.125, "day": "1947-03-14", "time": "2024-01-31T09:30:00"},
            {"outcome": "good", "rate": None, "day": None, "time": "2024-01-31T09:30:00"},
        ]


def test_spss_shows_labels_unless_they_only_mark_a_few_numbers():
    content = statistics_file(
        pl.DataFrame({"home": [1, 2, 2, 3, None], "age": [31, 45, 98, 99, 50]}),
        "sav",
        variable_value_labels={"home": {1: "own", 2: "rent"}, "age": {98: "98+", 99: "refused"}},
        missing_ranges={"age": [99]},
    )
    assert values_of(content, "home") == ["own", "rent", "rent", "3", None]
    assert values_of(content, "age") == [31, 45, 98, None, 50]


DAYS = (date(2024, 1, 31) - date(1960, 1, 1)).days
SPSS_SECONDS = (datetime(2024, 1, 31) - datetime(1582, 10, 14)).total_seconds()


@pytest.mark.parametrize(
    ("extension", "number", "formats"),
    [
        ("sas7bdat", DAYS, ["DATE9.", "YYMMDD10.", "MONYY7.", "E8601DA10."]),
        ("xport", DAYS * 86_400, ["DATETIME20.", "DTDATE9.", "E8601DT19."]),
        ("sav", SPSS_SECONDS, ["DATE11", "ADATE10", "MOYR8", "DATETIME20"]),
        ("dta", DAYS, ["%td", "%tdDD/NN/CCYY"]),
    ],
)
def test_a_number_shown_as_a_date_is_one(extension, number, formats):
    by_name = {f"x{at}": display for at, display in enumerate(formats)}
    frame = pl.DataFrame({name: [float(number)] for name in [*by_name, "plain"]})
    (row,) = rows_of(read(statistics_file(frame, extension, variable_format=by_name)))
    assert row == dict.fromkeys(by_name, "2024-01-31") | {"plain": number}


@pytest.mark.parametrize("name", ["json lines", "parquet", "spss"])
def test_a_record_with_no_values_keeps_its_place(name):
    frame = pd.DataFrame({"x": [0, None, 2], "y": [None, None, "a"]})
    assert values_of(respell(frame, name)) == [0, None, 2]


def test_a_table_is_not_taken_for_a_licence():
    assert values_of(zipped({"LICENSE.txt": "Free", "licensed_lenders.csv": CSV})) == [1, 2]
    assert values_of(zipped({"readme.csv": CSV, "a.csv": "z"}), member="readme.csv") == [1, 2]


def test_statas_months_and_quarters_are_dates():
    frame, formats = pl.DataFrame({"m": [721], "q": [241]}), {"m": "%tm", "q": "%tq"}
    content = statistics_file(frame, "dta", variable_format=formats)
    assert rows_of(read(content)) == [{"m": "2020-02-01", "q": "2020-04-01"}]
