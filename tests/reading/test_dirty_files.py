"""Files with stray text and bad rows: one refusal, and the options that settle it."""

import io

import pandas as pd
import pytest

from service.errors import Invalid
from service.reading.formats import delimited
from tests.support.data import as_csv, loans, read, rows_of, values_of
from tests.support.server import ok, refused

DIRTY = """age,home,income,opened
20,own,900,01/02/2024
22_,rent,undisclosed,03/02/2024
23,own,1100
24,rent,undisclosed,soon
25,own,1,300,05/02/2024
26,"rent,1400,06/02/2024
own,1500,07/02/2024,
28,own,1600,08/02/2024
29,rent,1700,09/02/2024
30,own,1800,10/02/2024
31,own,1900,11/02/2024
"""
SETTLED = {"bad_cells": "missing", "bad_rows": "skip", "date_format": "day_first"}


def refusal_of(content, **options):
    with pytest.raises(Invalid) as raised:
        read(content, **options)
    return raised.value


def test_one_refusal_names_everything_so_that_the_second_upload_succeeds(api):
    problem = ok(api.post("/v1/datasets", content=DIRTY), 422)
    for words in (
        "Line 4 has 3 fields",
        "Line 6 has 5 fields",
        "quote opened on line 7",
        "Line 8 is shifted",
        "'22_' on line 3",
        "'undisclosed' 2 times from line 3",
        "among dates, 'soon' on line 5",
        *(f"`{name}={value}`" for name, value in SETTLED.items()),
    ):
        assert words in problem["detail"]
    assert "'own'" not in problem["detail"]
    assert [fault["line"] for fault in problem["errors"]] == [4, 6, 7, 8, 3, 3, 5, 2]

    dataset = api.upload(DIRTY, **SETTLED)
    assert [row["age"] for row in api.rows(dataset["id"])] == [20, None, 24, 28, 29, 30, 31]
    assert [column["missing"] for column in dataset["columns"]] == [1, 0, 2, 1]
    skipped, *cells = dataset["warnings"]
    assert skipped["message"] == "Left out 4 rows that did not fit the header: lines 4, 6, 7, 8."
    assert [(w["code"], w["column"]) for w in cells] == [
        ("bad_cells", name) for name in ("age", "income", "opened")
    ]
    assert "in 2 cells, first on line 3" in cells[1]["message"]


@pytest.mark.parametrize("lacking", SETTLED)
def test_no_option_settles_what_another_is_for(lacking):
    detail = refusal_of(DIRTY, **{k: v for k, v in SETTLED.items() if k != lacking}).detail
    assert [name for name in SETTLED if f"`{name}=" in detail] == [lacking]


def test_dirt_is_found_wherever_the_blocks_fall(monkeypatch):
    content = DIRTY + DIRTY.partition("\n")[2].replace('"', "") * 20
    rows, detail = rows_of(read(content, **SETTLED)), refusal_of(content).detail
    assert "20 more rows: lines 15, 26" in detail
    monkeypatch.setattr(delimited, "BLOCK", 400)
    assert rows_of(read(content, **SETTLED)) == rows
    assert refusal_of(content).detail == detail


CLEAN = "name,amount,late,note\n" + "".join(
    f"firm {n},{500 + n * 37 % 90},{('yes', 'no')[n % 2]},\n" for n in range(30)
)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("Hill, Sons,500,yes", "Line 32 is shifted"),
        ("500,yes,,", "Line 32 is shifted"),
        ("firm 31,unknown,yes,", "'unknown' on line 32"),
        ("firm 31,unknown,maybe,", "'unknown' on line 32"),
        ("firm 31,no,yes,", "'no' on line 32"),
    ],
)
def test_a_shifted_row_is_told_from_stray_text(line, words):
    assert words in refusal_of(f"{CLEAN}{line}\nfirm 32,7,no,\n").detail


def test_a_line_of_units_is_a_bad_row_and_never_a_loan():
    content = "age,income,late\nyears,EUR,flag\n30,900,no\n40,800,yes\n50,700,no\n"
    assert "Line 2 has text where" in refusal_of(content, bad_cells="missing").detail
    assert values_of(content, "age", bad_rows="skip") == [30, 40, 50]


def test_many_marked_numbers_do_not_turn_a_column_into_levels():
    content = "x,y\n" + "".join(f"{20 + n % 40}{'_' * (n % 7 == 0)},a\n" for n in range(400))
    assert "and 20 more texts (58 cells in all)" in refusal_of(content).detail
    assert read(content, bad_cells="missing").info.columns[0].missing == 58


def test_a_file_of_bad_rows_alone_is_refused_whatever_the_options():
    assert refusal_of("x,y,z\n1,a\n2,b\n3,c\n", bad_rows="skip").code == "ragged_rows"
    assert refusal_of("x,y\na,b\nc,d\n", numeric=["x"], bad_cells="missing").code == "stray_text"


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("x;y\n 1.200,00 ;a\n -   ;b\n", [1200, 0]),
        ('x,y\n" 1,200.00 ",a\n -   ,b\n (5.00),c\n', [1200, 0, -5]),
        ("x;y\n -   ;a\n -   ;b\n", [0, 0]),
        ("x;y\nown;a\n -   ;b\nrent;c\n", ["own", "-", "rent"]),
    ],
)
def test_excels_accounting_dash_is_zero_among_numbers(content, values):
    assert values_of(content) == values
    assert read(content).info.warnings == []


@pytest.mark.parametrize(
    "content",
    [
        "x,y\n31,a\n-,b\n45,c\n",
        "x , y\n31 , a\n - , b\n4 , c\n",
        "x   |y\n31  |a\n-   |b\n4   |c\n",
    ],
)
def test_another_dash_may_mean_missing_so_is_not_guessed(content):
    assert "If a dash stands for zero" in refusal_of(content).detail


def test_a_dash_that_is_declared_missing_is_so_however_it_is_padded():
    assert values_of("x;y\n 5,00 ;a\n -   ;b\n-;c\n", missing=["-"]) == [5, None, None]


@pytest.fixture(scope="module")
def trained(api):
    """A model of a dirty file, some rows with dirt, and their scores were it missing."""
    frame = loans().astype({"age": object, "income": object})
    frame.loc[::9, "age"], frame.loc[::7, "income"] = "22_", "inf"
    dataset = api.upload(as_csv(frame), bad_cells="missing")["id"]
    model = api.train(dataset, params={"n_estimators": 10})["id"]
    blanked = frame[:3].replace({"22_": None, "inf": None})
    return model, as_csv(frame[:3]), api.score(model, as_csv(blanked))


def test_a_model_does_not_inherit_leave_to_pass_over_stray_text(api, trained):
    model, content, probabilities = trained
    problem = refused(api.offer(model, content), 422, "invalid_value", "'age'")
    assert len(problem["errors"]) == 1
    answer = ok(api.offer(model, content, bad_cells="missing"))
    assert answer["probabilities"] == probabilities
    assert [(w["code"], w["column"], w["row"]) for w in answer["warnings"]] == [
        ("bad_cells", "age", 1),
        ("infinite", "income", 1),
    ]


def test_rows_to_score_are_skipped_only_when_asked_and_never_in_silence(api, trained):
    model, content, probabilities = trained
    content = content.replace(b"\n", b"\n1,2\n", 1)
    refused(api.offer(model, content), 422, "ragged_rows", "Line 2", "'age' is not a number")
    options = {"bad_cells": "missing", "bad_rows": "skip"}
    answer = ok(api.offer(model, content, **options))
    assert answer["probabilities"] == probabilities
    assert answer["warnings"][0]["code"] == "rows_skipped"

    batch, text = api.batch(model, content, **options)
    result = pd.read_csv(io.StringIO(text))
    assert [warning["code"] for warning in batch["warnings"]] == ["rows_skipped"]
    assert result["probability_bad"].tolist() == pytest.approx([p[0] for p in probabilities])
    assert result["warnings"].fillna("").tolist() == ["bad_cells: age; infinite: income", "", ""]
