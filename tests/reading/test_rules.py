import io

import pandas as pd
import pytest
import xlsxwriter

from service.errors import Invalid
from service.reading import reader
from service.reading.formats import delimited
from service.reading.options import TableOptions
from tests.support.data import LIMITS, read, rows_of, values_of


def column(cells, separator=";"):
    return f"x{separator}y\n" + "".join(f"{cell}{separator}a\n" for cell in cells)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "1.204,50", "1.250"], [1.5, 1204.5, 1250]),
        (["1.5", "1,204.50", "1,250"], [1.5, 1204.5, 1250]),
        (["R$ 7421,50", "R$ -", "R$ 3"], [7421.5, 0, 3]),
        (["Dec-11", "01JAN2020:10:00:00"], ["2011-12-01", "2020-01-01T10:00:00"]),
        (["0.125", "1.250"], [0.125, 1.25]),
        (["1 204,5", "1\u00a0000", "1'000'000", "12.34.567"], [1204.5, 1000, 10**6, 1234567]),
        (["12.5%", "7 %", "3"], [12.5, 7, 3]),
        (["$1,200.50", "-$3", "($4.00)", "USD 5", "6-"], [1200.5, -3, -4, 5, -6]),
        (["5e+05", "1.5E-3", "\u22122", "+3", ".5", "\uff11\uff12"], [5e5, 0.0015, -2, 3, 0.5, 12]),
        (["1", "", "NA", "n/a", "NULL", "NaN", "?", ".", "#DIV/0!", "None"], [1] + [None] * 9),
        (["6", "inf", "-Inf", "Infinity", "1.#INF", "∞"], [6] + [None] * 5),
        (["inf", "sup", "inf"], ["inf", "sup", "inf"]),
        (["None", "car", "NA", "?"], ["None", "car", None, None]),
        (["NA", "ZA", "BW", ""], ["NA", "ZA", "BW", None]),
        (["007", "012", "130"], ["007", "012", "130"]),
        ([f"{n:05}" for n in range(0, 900, 30)], list(range(0, 900, 30))),
        (
            ["4000123412341234567", "4000123412341234568"],
            ["4000123412341234567", "4000123412341234568"],
        ),
        (["0", "1", "2", "3+"], ["0", "1", "2", "3+"]),
        (["Own home", "own  HOME", "Own home"], ["Own home"] * 3),
        (["Caf\u00e9", "Cafe\u0301", "Caf\u00e9"], ["Caf\u00e9"] * 3),
        (["good", "good.", "good"], ["good"] * 3),
        (["TRUE", "true", "TRUE", "FALSE"], ["TRUE", "TRUE", "TRUE", "FALSE"]),
        (["02/05/2022", "07/23/22"], ["2022-02-05", "2022-07-23"]),
        (["5.2.2022", "23.07.2022", ""], ["2022-02-05", "2022-07-23", None]),
        (
            [
                "5 Feb 2022",
                "February 5, 2022",
                "05-feb-22",
                "2022/2/5",
                "2022년 2월 5일",
                "Sat, 5th Feb 2022",
            ],
            ["2022-02-05"] * 6,
        ),
        (["Dec-2011", "2012-01"], ["2011-12-01", "2012-01-01"]),
        (
            ["2022-02-05T13:30:00Z", "2022-02-05 22:30+09:00", "Feb 5, 2022 1:30 PM"],
            ["2022-02-05T13:30:00"] * 3,
        ),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
    ],
)
def test_cells_are_read_as_people_mean_them(cells, values):
    assert values_of(column(cells)) == values


@pytest.mark.parametrize(
    ("content", "code", "line", "mend", "values"),
    [
        (column(["1,250", "980"]), "ambiguous_number", 2, {"decimal": "."}, [1250, 980]),
        (column(["980", "1.250"]), "ambiguous_number", 3, {"decimal": ","}, [980, 1250]),
        (column(['"1,250"'], ","), "ambiguous_number", 2, {"decimal": ","}, [1.25]),
        (column(["01/02/2024"]), "ambiguous_date", 2, {"date_format": "day_first"}, ["2024-02-01"]),
        (column(["01/02/2024"]), "ambiguous_date", 2, {"date_format": "%m/%d/%Y"}, ["2024-01-02"]),
        (
            column(["22-07-23", "22-08-01"]),
            "ambiguous_date",
            2,
            {"date_format": "%y-%m-%d"},
            ["2022-07-23", "2022-08-01"],
        ),
        (column(["6", "12", "48m"]), "stray_text", 4, {"missing": ["48m"]}, [6, 12, None]),
        (column(["6", "7", "-"]), "stray_text", 4, {"categorical": ["x"]}, ["6", "7", "-"]),
        (column(["EUR", "6", "7"]), "stray_text", 2, None, None),
        (column(["2022-01-01", "2022-01-02", "2022-02-30"]), "stray_text", 4, None, None),
        (column(["1.5", "2.5", "3,5"]), "mixed_conventions", 4, None, None),
        (column(["13/01/2024", "14/01/2024", "01/15/2024"]), "mixed_conventions", 4, None, None),
        (column(["12%", "0.12"]), "mixed_units", 3, None, None),
        (column(["22/01/01", "22/02/01", "23/03/01"]), "ambiguous_date", 2, None, None),
        ("a,b,note\n1,500,\n2,600,x\n1,5,500,\n", "ragged_rows", 4, None, None),
        (column(["$5", "€6"]), "mixed_units", 3, None, None),
        ("x,y\n1,a\n2\n3,c\n", "ragged_rows", 3, None, None),
        ("x,y\n1,a\n\n2,b,c\n3,c\n", "ragged_rows", 4, None, None),
        ("x,y,z\n1,a\n2,b\n3,c\n", "ragged_rows", 2, None, None),
        ("x,y\na,b,c\nd,e,f\ng,h,i\n", "ragged_rows", 2, None, None),
        ('x,y\n1,"two\nlines"\n2\n3,c\n', "ragged_rows", 4, None, None),
        ('x,y\n1,a\n2,"b\n3,c\n', "unclosed_quote", 3, None, None),
        ('x,y\n1,"a\n2,b\n3,"c"\n', "unclosed_quote", 2, None, None),
        ("x, x\n1,2\n", "duplicate_column", 1, None, None),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_line_and_mend(content, code, line, mend, values):
    with pytest.raises(Invalid) as raised:
        read(content)
    assert (raised.value.code, raised.value.faults[0]["line"]) == (code, line)
    if mend:
        assert next(iter(mend)) in raised.value.detail
        assert values_of(content, **mend) == values


def test_one_column_settles_the_convention_of_another():
    table = read("x;y;d;e\n1.250;0,5;01/02/2024;25/02/2024\n")
    assert rows_of(table) == [{"x": 1250, "y": 0.5, "d": "2024-02-01", "e": "2024-02-25"}]
    assert (table.info.read_as.decimal, table.info.read_as.date_format) == (",", "day_first")


def test_a_point_between_commas_is_a_decimal_point():
    decimals = [f"1.{n}" for n in range(105, 400, 15)]
    assert values_of(column([*decimals, "999", "150"], ","))[0] == 1.105
    assert values_of(column(["1.250", "4.857"], ",")) == [1.25, 4.857]


@pytest.mark.parametrize(
    ("content", "names", "n_rows"),
    [
        ("1,a\n2,b\n3,a\n", ["V1", "V2"], 3),
        ("?,a,1\n2,b,1\n3,a,2\n", ["V1", "V2", "V3"], 3),
        ("a,x\nb,y\na,y\nb,x\n", ["V1", "V2"], 4),
        ("kind,size\na,x\nb,y\n", ["kind", "size"], 2),
        ("0,1,2\n5.5,3,9\n1.5,4,2\n", ["0", "1", "2"], 2),
        ("region,2021,2022\na,5,6\na,7,8\nb,1,1\nb,2,2\n", ["region", "2021", "2022"], 4),
        ("Made,2024-01-31,\nBy,us,\nx,y,z\n1,2,3\n4,5,6\n", ["x", "y", "z"], 2),
        ("Title\n1,a\n2,b\n3,a\n", ["V1", "V2"], 3),
        ("x,,y\n1,2,3\n4,5,6\n", ["x", "V2", "y"], 2),
        ("  x   y\tz\n  1  2.5 a \n 10  3.5 b\n", ["x", "y", "z"], 2),
        ('x,y\n5" nail,1\n"a, b" , 2\n', ["x", "y"], 2),
        ("name\nNew York\nLos Angeles\n", ["name"], 2),
        ("firm,x,y\nShell,1,500\nEni,5,700\nTotal,4,500\n", ["firm", "x", "y"], 3),
        ("firm,x,y\nShell,1,500\nEni,5,700\nTotal,6,1200\n", ["firm", "x", "y"], 2),
        ("only\n1\n2\n", ["only"], 2),
        ("^a.*$,*\n1,2\n", ["^a.*$", "*"], 1),
    ],
)
def test_the_table_is_found(content, names, n_rows):
    info = read(content).info
    assert (list(info.by_name), info.rows) == (names, n_rows)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_an_accent_far_into_a_file_is_read(monkeypatch, encoding):
    monkeypatch.setattr(delimited, "BLOCK", 1000)
    assert values_of(column(["a", "b"] * 2000 + ["Zürich"]).encode(encoding))[-1] == "Zürich"


@pytest.mark.parametrize(
    ("encoding", "level"),
    [("cp949", level) for level in ("서울", "대구", "예")]
    + [("cp1252", level) for level in ("Köln", "£ band")],
)
@pytest.mark.parametrize("n_rows", [10, 300])
def test_one_level_among_many_digits_shows_the_code_page(encoding, level, n_rows):
    rows = "".join(f"{n},{n * 7919 % 10**5}.25,{level if n % 3 else 'a'}\n" for n in range(n_rows))
    assert set(values_of(f"id,income,x\n{rows}".encode(encoding))) == {level, "a"}


def test_a_file_that_is_partly_utf8_is_refused():
    with pytest.raises(Invalid, match="Some of the file is UTF-8 and some cp1252"):
        read("x\nKöln\n".encode() + "Köln\n".encode("cp1252"))


def test_a_code_page_that_was_guessed_is_named():
    content = column(["Омск", "a"]).encode("cp1251")
    (warning,) = read(content).info.warnings
    assert warning["code"] == "encoding_guessed"
    assert read(content).info.read_as.encoding in warning["message"]
    assert read(content, encoding="cp1251").info.warnings == []


def test_each_option_overrules_what_would_be_detected():
    assert list(read("1,2\n3,4\n", header=True).info.by_name) == ["1", "2"]
    assert values_of("x,y\na,b\n", "V1", header=False) == ["x", "a"]
    assert values_of("x:y\n1,5:2\n", separator=":") == [1.5]
    assert values_of(column(["Омск"]).encode("cp1251"), encoding="cp1251") == ["Омск"]
    assert values_of(column(["007", "012"]), numeric=["x"]) == [7, 12]
    assert values_of(column(["-999", "-999.0", "5"]), missing=["-999"]) == [None, None, 5]
    assert values_of(column(["1.0", "1", "0.0"]), categorical=["x"]) == ["1", "1", "0"]
    assert values_of(column(["NA", "ZA", "BW"]), missing=["NA"]) == [None, "ZA", "BW"]
    assert values_of(column(["20240131"]), date_format="%Y%m%d") == ["2024-01-31"]


def test_a_workbook_with_two_tables_needs_the_sheet_named():
    file = io.BytesIO()
    with pd.ExcelWriter(file, engine="xlsxwriter") as book:
        for name, value in (("First", 1.125), ("Second", pd.Timestamp("2024-02-01"))):
            pd.DataFrame({"x": [value], "y": ["0,5"]}).to_excel(book, sheet_name=name, index=False)
    with pytest.raises(Invalid, match="`sheet`"):
        read(file.getvalue())
    assert rows_of(read(file.getvalue(), sheet="First")) == [{"x": 1.125, "y": 0.5}]
    assert values_of(file.getvalue(), sheet="First", decimal=",") == [1.125]
    assert values_of(file.getvalue(), sheet="2") == ["2024-02-01"]


def test_a_workbooks_errors_are_missing_and_its_lines_are_its_own():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        for line, row in enumerate([["x", "y"], [1, "a"], [None, "b"], [2, "c"], ["3m", "d"]], 3):
            sheet.write_row(f"A{line}", row)
        sheet.write_formula("A5", "=1/0", value="#DIV/0!")
    with pytest.raises(Invalid, match="line 7"):
        read(file.getvalue())
    assert values_of(file.getvalue(), missing=["3m"]) == [1, None, 2, None]


@pytest.mark.parametrize(
    ("name", "cells", "is_identifier"),
    [
        ("n", range(1, 41), True),
        ("n", range(100, 500, 10), True),
        ("loan_no", [7, 3, 9, 1], True),
        ("customerID", ["b", "a", "c"], True),
        ("note", [f"text {n * 7 % 41}" for n in range(40)], True),
        ("income", [n * 7 % 41 for n in range(40)], False),
        ("paid", [7, 3, 9, 1], False),
        ("rate", [n + 0.5 for n in range(40)], False),
        ("branch_id", [1, 2, 1, 2], False),
    ],
)
def test_identifiers_are_told_from_features(name, cells, is_identifier):
    assert read(column(cells).replace("x", name, 1)).info.columns[0].identifier == is_identifier


def test_short_rows_under_a_wide_header_come_in_chunks_of_bounded_size():
    header = ",".join(f"c{number}" for number in range(2000))
    file = io.BytesIO(f"{header}\n".encode() + b"1\n" * 3000)
    with reader.open_table(file, TableOptions(header=True, separator=","), LIMITS) as opened:
        sizes = [len(chunk.malformed) for chunk in opened.chunks()]
    assert sum(sizes) == 3000
    assert max(sizes) * 2000 <= reader.MOST_CELLS
