"""What a model takes as its classes, its event and its features when the request does not say."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from service.errors import Invalid
from service.ml.features.column_kinds import is_protected
from service.ml.features.labels import self_described_bad
from service.reading.values.texts import number_label
from tests.support.data import INPUTS, as_csv, loans, read
from tests.support.training import plan_for


def labelled(common, rare, separator=";"):
    lines = (f"{n % 7}{separator}{rare if n % 3 == 0 else common}" for n in range(30))
    return read("\n".join([f"x{separator}outcome", *lines]))


@pytest.mark.parametrize(
    ("common", "rare", "classes", "event"),
    [
        ("1", "0", ["0", "1"], "1"),
        ("1", "-1", ["-1", "1"], "1"),
        ("1", "2", ["1", "2"], "2"),
        ("2", "1", ["1", "2"], "1"),
        ("1.00", ".00", ["0", "1"], "1"),
        ("1,00", ",00", ["0", "1"], "1"),
        ("1,000", "0,000", ["0", "1"], "1"),
        ("1.000000e+00", "-0.0", ["0", "1"], "1"),
        ("1e1", "9", ["9", "10"], "9"),
        (".5", "-.25", ["-0.25", "0.5"], "-0.25"),
        ("Charged Off", "Fully Paid", ["Charged Off", "Fully Paid"], "Charged Off"),
        ("stayed", "left", ["left", "stayed"], "left"),
    ],
)
def test_classes_are_written_and_ordered_as_numbers_and_1_is_the_event_only_by_custom(
    common, rare, classes, event
):
    plan = plan_for(labelled(common, rare))
    assert (plan.classes, plan.recipe.positive_class) == (classes, event)
    assert sorted(np.bincount(plan.labels)) == [10, 20]
    assert [(choice.parameter, choice.value) for choice in plan.chosen] == [
        ("positive_class", event)
    ]
    named = plan_for(labelled(common, rare), positive_class=classes[0])
    assert (named.recipe.positive_class, named.chosen) == (classes[0], ())


def test_the_files_that_were_once_misjudged():
    by_grade = plan_for(read((INPUTS / "target_1_2_a.csv").read_bytes()), "grade")
    assert (by_grade.recipe.positive_class, by_grade.chosen[0].reason[:7]) == ("2", "A guess")
    table = read((INPUTS / "target_dot_zero_a.csv").read_bytes())
    assert plan_for(table, "bad").classes == ["0", "1"]
    assert plan_for(table, "bad", positive_class=".00").recipe.positive_class == "0"


@given(st.floats(-1e9, 1e9).filter(lambda x: x == 0 or abs(x) > 1e-9), st.sampled_from(".,"))
def test_every_way_of_writing_a_number_gives_one_label(number, decimal):
    forms = [repr(number), np.format_float_scientific(number), np.format_float_positional(number)]
    (label,) = {number_label(form.replace(".", decimal), decimal) for form in forms}
    assert float(label) == number


@pytest.mark.parametrize("request_", [{"monotone": {"x": "increasing"}}, {"population_rate": 0.1}])
def test_what_depends_on_the_positive_class_is_never_built_on_a_guess(request_):
    with pytest.raises(Invalid) as raised:
        plan_for(labelled("1", "2"), **request_)
    assert raised.value.code == "positive_class_required"
    assert plan_for(labelled("1", "2"), positive_class=2, **request_).positive == 1


def test_a_low_population_rate_is_not_taken_to_be_of_a_common_class():
    with pytest.raises(Invalid, match="positive_class"):
        plan_for(labelled("1", "0"), population_rate=0.065)
    assert plan_for(labelled("1", "0"), population_rate=0.935).positive == 1
    assert plan_for(labelled("0", "1"), population_rate=0.065).positive == 1
    assert plan_for(labelled("bad", "good"), population_rate=0.065).positive == 0


@pytest.mark.parametrize(
    ("classes", "bad"),
    [
        (["bad", "good"], "bad"),
        (["Charged Off", "Fully Paid"], "Charged Off"),
        (["CHARGE-OFF", "paid"], "CHARGE-OFF"),
        (["default", "non-default"], "default"),
        (["Defaulted", "not defaulted"], "Defaulted"),
        (["bad_loan", "good_loan"], "bad_loan"),
        (["no default", "other"], None),
        (["bad", "very bad"], None),
        (["Charged Off", "Fully Paid", "Late"], None),
        (["badge", "none"], None),
        (["0", "1"], None),
        (["no", "yes"], None),
        (["late", "repaid"], None),
    ],
)
def test_a_label_is_bad_only_if_it_alone_says_so(classes, bad):
    assert self_described_bad(classes) == bad


NUMBERS = np.random.default_rng(0).integers(0, 150, 400)
DAYS = pd.Timestamp("2023-01-01") + pd.to_timedelta(NUMBERS * 4, "D")


@pytest.mark.parametrize(
    ("name", "values", "code"),
    [
        ("applied", DAYS, "date_left_out"),
        ("applied", DAYS.strftime("%Y%m%d"), "date_left_out"),
        ("vintage", DAYS.strftime("%Y%m"), "date_left_out"),
        ("ApplicationDate", 44_927 + NUMBERS, "date_left_out"),
        ("APPDATE", 23_000 + NUMBERS, "date_left_out"),
        ("created_at", 1_700_000_000 + 86_400 * NUMBERS, "date_left_out"),
        ("application_year", 2019 + NUMBERS % 3, "date_left_out"),
        ("cohort", DAYS.to_period("Q").astype(str), "date_left_out"),
        ("SK_ID_CURR", 1000 + NUMBERS, "identifier_left_out"),
        ("customer_code", 1000 + NUMBERS, "identifier_left_out"),
        ("income_at_application_date", 20_000 + 1000 * NUMBERS, None),
        ("days_since_last_id", NUMBERS, None),
        ("car_year", 2000 + NUMBERS % 20, None),
        ("customer_id", 1000 + NUMBERS, "identifier_left_out"),
        ("CustomerID", [f"C{n % 12}" for n in NUMBERS], "identifier_left_out"),
        ("SSN", [f"900-00-{n:04}" for n in NUMBERS], "identifier_left_out"),
        ("Account No.", 7000 + NUMBERS, "identifier_left_out"),
        ("dealer_id", NUMBERS, "identifier_left_out"),
        ("product_id", NUMBERS % 5, None),
        ("has_ssn", NUMBERS % 2, None),
        ("loan_number", NUMBERS % 6, None),
        ("num_accounts", NUMBERS, None),
        ("amount_paid", NUMBERS, None),
        ("price_index", NUMBERS, None),
        ("paid_to_date", 20_000 + NUMBERS, None),
        ("days_since_date", NUMBERS, None),
        ("balance", 200_000 + 10 * NUMBERS, None),
    ],
)
def test_dates_and_ids_are_left_out_unless_they_are_included(name, values, code):
    table = read(as_csv(loans().assign(**{name: values})))
    plan = plan_for(table)
    assert [found["code"] for found in plan.notices if found["column"] == name] == [code] * bool(
        code
    )
    assert (name in [column.name for column in plan.columns]) == (code is None)
    assert name in [column.name for column in plan_for(table, include=[name]).columns]


def test_protected_features_are_known_by_whole_words():
    named = [
        "SEX",
        "CODE_GENDER",
        "applicantRace",
        "Ethnicity",
        "religion",
        "is_female",
        "SEXCD",
        "appsex",
    ]
    assert all(map(is_protected, named))
    assert not any(map(is_protected, ["Essex", "grace_period", "traces", "terrace", "age"]))
