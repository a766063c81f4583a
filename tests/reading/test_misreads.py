"""Kinds of file that could be read wrongly without any sign."""

import io
import random
from datetime import date

import pytest
import xlsxwriter

from service.errors import Invalid
from service.ml.features.schema import Schema
from service.reading.formats import delimited
from service.reading.values.dates import as_iso, read_date
from tests.support.data import read, rows_of, values_of
from tests.support.server import ok

PLACES = [
    ("cp1252", "Köln München Düsseldorf Würzburg Nürnberg"),
    ("cp1252", "propriétaire célibataire marié Orléans échéance"),
    ("mac_roman", "região crédito situação não imóvel"),
    ("cp850", "Köln München Düsseldorf Würzburg Nürnberg"),
    ("cp1251", "Тверь Пермь Сочи Омск аренда"),
    ("koi8_r", "Тверь Пермь Сочи Омск аренда"),
    ("cp1253", "Αθήνα Πάτρα Λάρισα δάνειο ενοίκιο"),
    ("cp1254", "İstanbul şehir yaş İzmir Muğla"),
    ("cp932", "東京 大阪 持ち家 賃貸 名古屋"),
    ("cp949", "서울 대구 부산 자가 전세"),
    ("gbk", "北京 上海 地区 租房 贷款"),
]


def table(*rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def column(cells):
    return "x;y\n" + "".join(f"{cell};a\n" for cell in cells)


@pytest.mark.parametrize(("encoding", "words"), PLACES)
def test_a_code_page_is_found_from_a_few_words(encoding, words):
    assert values_of(column(words.split()).encode(encoding)) == words.split()


@pytest.mark.parametrize("form", ["£{}", "{} €", "{}\xa0€", "¥{}"])
def test_currency_signs_alone_are_western(form):
    assert values_of(column(map(form.format, range(300))).encode("cp1252")) == list(range(300))


@pytest.mark.parametrize(
    ("encoding", "level"),
    [("cp1252", "é"), ("cp1252", "à crédit"), ("cp1250", "Łódź Kraków dochód płeć zaległość")],
)
def test_a_code_page_in_doubt_is_refused_until_it_is_named(encoding, level):
    content = column([level, "a"]).encode(encoding)
    with pytest.raises(Invalid, match="`encoding`"):
        read(content)
    assert values_of(content, encoding=encoding) == [level, "a"]


def test_a_model_remembers_its_files_encoding_and_separator(api):
    rows = [f"{'ЮЯ'[n % 2]}:{n % 7},5:{'bad' if n % 2 else 'good'}" for n in range(60)]
    content = "\n".join(["grade:rate:outcome", *rows])
    options = {"encoding": "cp1251", "separator": ":"}
    dataset = ok(api.post("/v1/datasets", content=content.encode("cp1251"), params=options), 201)
    model = api.train(dataset["id"], algorithm="tree")["id"]
    expected = api.score(model, [{"grade": "Я", "rate": 1.5}, {"grade": "Ю", "rate": 2.5}])
    assert expected[0] != expected[1]
    for text in ("grade:rate\nЯ:1,5\nЮ:2,5\n", "grade,rate\nЯ,1.5\nЮ,2.5\n"):
        for encoding in ("cp1251", "utf-8", "utf-16"):
            assert api.score(model, text.encode(encoding)) == expected
    assert api.batch(model, content.encode("cp1251"))


def test_a_stored_schema_keeps_the_code_pages_and_centuries_that_it_had():
    schema = Schema.model_validate({"features": [{"name": "born", "type": "date"}]})
    assert schema.code_pages == ["cp1252", "cp949"]
    last_year = schema.features[0].notation.last_year
    assert as_iso(read_date("14/03/47", None, last_year)[0]) == "2047-03-14"
    assert as_iso(read_date("14/03/60", "%d/%m/%y", last_year)[0]) == "2060-03-14"


@pytest.mark.parametrize("years", [(1935, 2006), (1941, 1988), (2015, 2026), (2025, 2060)])
@pytest.mark.parametrize(("form", "is_given"), [("%d/%m/%y", 0), ("%d%b%y", 0), ("%y%m%d", 1)])
def test_two_digit_years_stay_together(years, form, is_given):
    days = [date(year, 1 + year % 12, 13 + year % 15) for year in range(*years)]
    options = {"date_format": form if is_given else "day_first"}
    found = values_of(column(day.strftime(form) for day in days), **options)
    assert found == [day.isoformat() for day in days]


def test_a_model_reads_two_digit_years_as_its_training_file_did(api):
    born = [(f"14/03/{y % 100:02}", "bad" if y > 1970 else "good") for y in range(1930, 2005)]
    dataset = api.upload(table(("born", "outcome"), *born).encode())["id"]
    model = api.train(dataset, algorithm="tree", include=["born"])["id"]
    short, full, young = api.score(
        model, [{"born": b} for b in ("14/03/47", "1947-03-14", "14/03/01")]
    )
    assert short == full != young


@pytest.mark.parametrize(
    "text", ["14MAR21:09:30:00", "14-MAR-21 09.30.00.000000 AM", "14-MAR-2021 09.30.00"]
)
def test_the_times_of_sas_and_oracle_are_dates(text):
    assert values_of(column([text])) == ["2021-03-14T09:30:00"]


@pytest.mark.parametrize("form", ["Rs. {}", "Rs {}", "{} TL", "{} руб.", "{}円", "kr. {}"])  # noqa: RUF001
def test_an_amount_with_a_currency_word_is_a_number_and_no_key_though_sorted(form):
    amounts = [n * n + 100 for n in range(30)]
    found = read(column(map(form.format, amounts)))
    assert [row["x"] for row in rows_of(found)] == amounts
    assert not found.info.columns[0].identifier


@pytest.mark.parametrize("at", range(3))
@pytest.mark.parametrize("n_between", [0, 3])
def test_two_stray_quotes_are_refused_at_the_first(at, n_between):
    rows = [["shop", "town", "kind"]] + [["a", "b", "c"] for _ in range(n_between + 4)]
    rows[2][at], rows[3 + n_between][at] = '"big', '32"'
    with pytest.raises(Invalid, match="quote opened on line 3"):
        read(table(*rows))


def test_an_address_of_several_lines_is_one_cell():
    address = "Flat 1, High St\nLeeds, UK"
    assert values_of(f'n,x,y\n1,"{address}",a\n2,b,a\n') == [address, "b"]


@pytest.mark.parametrize("block", [700, 2**20])
@pytest.mark.parametrize("label", ["{} Total", "Subtotal", "Total for {}"])
def test_subtotals_are_left_out_wherever_the_blocks_fall(monkeypatch, block, label):
    monkeypatch.setattr(delimited, "BLOCK", block)
    draw, lines, amounts = random.Random(0).randint, [("branch", "x", "kind")], []
    for branch in range(40):
        own = [draw(100, 900) for _ in range(draw(1, 6))]
        lines += [*((f"b{branch}", a, "car") for a in own), (label.format(branch), sum(own), "")]
        amounts += own
    found = read(table(*lines, ("Grand Total", sum(amounts), "")))
    assert [row["x"] for row in rows_of(found)] == amounts
    assert {warning["code"] for warning in found.info.warnings} == {"footer_skipped"}


def test_a_level_called_total_is_a_row_even_where_one_adds_up_by_chance():
    draw = random.Random(0)
    rows = [(draw.choice(["part", "part", "total"]), draw.randint(1, 4), "a") for _ in range(300)]
    assert read(table(("cover", "x", "y"), *rows)).info.rows == 300


@pytest.mark.parametrize(("last", "n_rows"), [(("", 1000, 10), 4), (("", 1000, 3), 5)])
def test_a_last_row_without_a_label_is_left_out_only_if_it_all_adds_up(last, n_rows):
    rows = [("a", 100 * n, n) for n in range(1, 5)]
    assert read(table(("branch", "x", "y"), *rows, last)).info.rows == n_rows


def test_section_titles_and_totals_between_blocks_are_left_out_but_a_cut_row_is_not():
    between = "\nTotal funded in code 1: 500\nTotal funded in code 2: 0\n\nLoans outside policy,,\n"
    assert values_of(f"x,y,z\n1,a,b\n2,a,b\n{between}3,a,b\n4,a,b\n") == [1, 2, 3, 4]
    with pytest.raises(Invalid, match="Line 3"):
        read("name,x,y\nAnn,1,2\nBo van Kim\nCy,3,4\n")


def test_merged_cells_fill_their_rows_wherever_the_table_stands():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.merge_range("C2:E3", "Loan book")
        sheet.write_row("C5", ["n", "x", "y"])
        sheet.write_column("C6", [5, 3, 9, 4])
        sheet.write_column("E6", [1, 2, 2, 1])
        sheet.merge_range("D6:D8", "north")
    assert values_of(file.getvalue()) == ["north", "north", "north", None]


@pytest.mark.parametrize(
    ("text", "iso"),
    [
        ("14. Mrz 21", "2021-03-14"),
        ("14. März 2021", "2021-03-14"),
        ("14-déc.-21", "2021-12-14"),
        ("juil.-21", "2021-07-01"),
        ("14 de marzo de 2021", "2021-03-14"),
        ("14/out/2021", "2021-10-14"),
        ("14 марта 2021 г.", "2021-03-14"),  # noqa: RUF001
        ("14 Şubat 2021", "2021-02-14"),
        ("2021-03-14 오후 3:30:00", "2021-03-14T15:30:00"),
        ("14/03/2021 3:30:00 p. m.", "2021-03-14T15:30:00"),
        ("2021年3月", "2021-03-01"),
    ],
)
def test_dates_are_read_as_a_local_spreadsheet_writes_them(text, iso):
    assert values_of(column([text])) == [iso]


def test_an_abbreviation_of_two_months_is_no_date():
    assert values_of(column(["14 jui 2021"])) == ["14 jui 2021"]


def test_a_row_that_only_numbers_the_columns_gives_way_to_their_names():
    content = ",X1,X2,Y\nID,limit,sex,default\n1,500,f,no\n2,700,m,yes\n"
    assert list(read(content).info.by_name) == ["ID", "limit", "sex", "default"]
    assert list(read("V1,V2\nnone,a\n1,a\n2,b\n").info.by_name) == ["V1", "V2"]


@pytest.mark.parametrize("year", [1900, 2099, 2999, 9999])
def test_a_placeholder_date_does_not_set_the_century(year):
    cells = ["14/03/21", "15/03/95", f"31/12/{year}"]
    assert values_of(column(cells)) == ["2021-03-14", "1995-03-15", f"{year}-12-31"]


@pytest.mark.parametrize(
    "lines",
    [
        "a,100,5.5,12/b,200,6.5,24/N Total,300,6,18/c,300,7,36/d,400,8,36/S Total,700,7.5,36/"
        "Grand Total,1000,6.75,27",
        "a,100,0,1/Total Wine,200,1,1/Subtotal,300,1,2/c,300,0,1/d,400,1,1/Subtotal,700,1,2",
        "a,100,5,12/b,200,6,24/c,300,7,36/d,400,8,36/Total (4 loans),1000,6.5,27",
        "a,100,5,12/b,200,6,24/c,300,7,36/d,400,8,36/,1000,6.5,27",
        "Total,1000,6.5,27/a,100,5,12/b,200,6,24/c,300,7,36/d,400,8,36",
        "a,100,5,1/A Total,100,5,1/b,200,6,1/B Total,200,6,1/N Total,300,11,2/c,300,7,1/"
        "C Total,300,7,1/d,400,8,1/D Total,400,8,1/S Total,700,15,2/Grand Total,1000,26,4",
        "a,100,5,12/b,200,6,24/c,300,7,36/d,400,8,36/,,,/Source: core banking system,,,",
        "a,100,5,12/b,200,6,24/,,,/Loans that were declined,,,/c,300,7,36/d,400,8,36",
        "a,100,5,12/b,200,6,24/Total amount funded: 300,,,/c,300,7,36/d,400,8,36",
    ],
)
def test_totals_beside_averages_and_notes_that_excel_padded_are_no_loans(lines):
    content = "firm,x,rate,term\n" + lines.replace("/", "\n")
    assert values_of(content) == [100, 200, 300, 400]
    assert [warning["code"] for warning in read(content).info.warnings] == ["footer_skipped"]


@pytest.mark.parametrize(
    "text",
    ["RM45210", "R 45 210", "45210 р.", "php 45210", "S/ 45210", "45210 euros", "Rs. 45,210.00/-"],  # noqa: RUF001
)
def test_more_currencies_are_set_aside_in_any_case(text):
    assert values_of(column([text])) == [45210]
    assert values_of(column(["R12", "A11"])) == ["R12", "A11"]
