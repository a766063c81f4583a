import csv
import io
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from service.workflows.demo_data import EXAMPLE_ROW as ROW
from tests.support.data import as_csv, as_json_rows, loans
from tests.support.server import ok, refused

pytestmark = pytest.mark.database


def test_an_answer_names_the_model_its_classes_and_each_rows_label(api):
    answer = ok(api.offer("demo", api.rows("demo")))
    assert answer["model"] == ok(api.get("/v1/models/demo"))["id"]
    assert (answer["classes"], answer["warnings"]) == (["bad", "good"], [])
    assert answer["labels"] == [
        "bad" if bad > 0.5 else "good" for bad, _ in answer["probabilities"]
    ]


@pytest.mark.parametrize(
    "row",
    [
        dict(reversed(ROW.items())),
        ROW | {"other": {"nested": [1]}},
        ROW | {"term_months": 36.0, "age": "34", "debt_ratio": " 0.31 ", "income": "42,000.00"},
        ROW | {"housing": " RENT ", "debt_ratio": "0,31"},
        {name.upper(): value for name, value in ROW.items()},
    ],
)
def test_one_row_in_any_spelling_gets_one_score(api, row):
    assert api.score("demo", [row]) == api.score("demo", [ROW])


def test_missing_is_null_or_a_marker_and_is_not_zero(api):
    null, *markers, zero = api.score("demo", [ROW | {"income": v} for v in (None, "", "NA", 0)])
    assert markers == [null, null]
    assert zero != null


def test_an_absent_feature_is_named_with_its_near_miss(api):
    row = {name.replace("income", "incom"): value for name, value in ROW.items()}
    problem = refused(api.offer("demo", [ROW, row]), 422, "missing_feature", "'income'", "'incom'")
    assert problem["errors"][0].items() >= {"column": "income", "row": 2}.items()
    refused(api.offer("demo", as_csv(pd.DataFrame([row]))), 422, "missing_feature", "'incom'")
    refused(api.offer("demo", as_csv(pd.DataFrame([ROW]), header=False)), 422, "missing_feature")


@pytest.mark.parametrize("value", ["48m", True, [48], {"a": 1}, "inf", "1e999", "4 8"])
def test_an_unreadable_number_is_refused_by_row_and_column_but_not_repeated(api, value):
    rows = [ROW, ROW | {"term_months": value}]
    for sent in (rows, as_csv(pd.DataFrame(rows))):
        problem = refused(api.offer("demo", sent), 422, "invalid_value", "term_months")
        assert [(e["row"], e["column"]) for e in problem["errors"]] == [(2, "term_months")]
        assert "48m" not in str(problem)


def test_a_mark_that_may_be_for_thousands_is_not_guessed_in_a_whole_number_field(api):
    refused(
        api.offer("demo", [ROW | {"amount": "9.000"} | {"income": "42.500"}]),
        422,
        "invalid_value",
        "thousands",
    )


def test_strange_values_are_scored_with_a_warning(api):
    changes = [
        {},
        {"purpose": "yacht"},
        {"income": 1e39},
        {"age": 999},
        {"amount": -5},
        {"age": 90},
    ]
    answer = ok(api.offer("demo", [ROW | change for change in changes]))
    assert [(w["row"], w["column"], w["code"]) for w in answer["warnings"]] == [
        (2, "purpose", "unseen_level"),
        (3, "income", "out_of_range"),
        (4, "age", "out_of_range"),
        (5, "amount", "out_of_range"),
    ]
    assert answer["probabilities"][2] == api.score("demo", [ROW | {"income": 10**7}])[0]


@pytest.mark.parametrize(
    "body", [b"", b"[]", b"{}", b'{"rows": []}', b'{"rows": [1]}', b'{"rows": [{"age": NaN}]}']
)
def test_a_malformed_body_is_a_422(api, body):
    headers = {"content-type": "application/json"}
    response = api.post("/v1/models/demo/predict_proba", content=body, headers=headers)
    assert ok(response, 422)["code"] in ("invalid_json", "invalid_request")


def test_the_schemas_example_is_valid_and_scores(api):
    schema = api.part("demo", "schema")
    for row in (schema["examples"][0], *api.rows("demo")):
        jsonschema.validate(row, schema)
    assert ok(api.offer("demo", schema["examples"]))["warnings"] == []


@pytest.fixture(scope="module")
def european(api):
    """Trained on decimal commas and day-first dates, where the label follows both."""
    amounts, days = np.arange(200) * 10.25, pd.date_range("2023-01-01", periods=200)
    days = np.random.default_rng(0).permutation(days)
    frame = pd.DataFrame({"amount": amounts, "day": days})
    frame["y"] = (frame["amount"] > 1000) & (frame["day"] > "2023-04-01")
    content = as_csv(frame, sep=";", decimal=",", date_format="%d/%m/%Y")
    return api.train(api.upload(content)["id"], "y", include=["day"], params={"n_estimators": 30})[
        "id"
    ]


@pytest.mark.parametrize(
    ("lines", "options", "amount", "day"),
    [
        ("1.250;02/06/2023", {}, 1250, "2023-06-02"),
        ("1.250;02/06/2023\n0.5;02/26/2023", {}, 1.25, "2023-02-06"),
        ("1.250;02/06/2023", {"decimal": "."}, 1.25, "2023-06-02"),
        ("1.250;02/06/2023", {"date_format": "month_first"}, 1250, "2023-02-06"),
    ],
)
def test_trainings_conventions_hold_unless_the_file_proves_others(
    api, european, lines, options, amount, day
):
    expected = api.score(european, [{"amount": amount, "day": day}])[0]
    assert api.score(european, f"amount;day\n{lines}".encode(), **options)[0] == expected
    assert (expected[1] > 0.5) == (amount > 1000 and day > "2023-04")


def test_one_odd_row_never_turns_the_others_round(api, european):
    rows = [{"amount": 5, "day": "02/06/2023"}, {"amount": 5, "day": "05/13/2023"}]
    refused(api.offer(european, rows), 422, "invalid_value", "In row 1", "day or the month")
    refused(
        api.offer(european, as_csv(pd.DataFrame(rows[:1] * 11 + rows[1:]))), 422, "invalid_value"
    )


def test_shares_are_not_taken_for_percentages(api):
    frame = pd.DataFrame({"rate": [f"{n / 2}%" for n in range(1, 61)], "y": np.arange(60) > 30})
    model = api.train(api.upload(as_csv(frame))["id"], "y", algorithm="tree")["id"]
    assert api.score(model, b"rate,x,x\n20.0%,,\n") == api.score(model, [{"rate": 20}])
    refused(api.offer(model, b"rate\n0.2\n"), 422, "invalid_value", "unit")


def test_a_headerless_file_may_lack_only_a_target_that_stood_last(api):
    frame = loans()[["outcome", "age", "amount", "income"]]
    model = api.train(api.upload(as_csv(frame, header=False))["id"], "V1", ignore=["V4"])["id"]
    refused(api.offer(model, as_csv(frame.iloc[:1, 1:], header=False)), 422, "wrong_width")


def test_a_model_of_a_headerless_file_scores_headerless_rows(api):
    frame = loans().drop(columns="application_id")
    model = api.train(api.upload(as_csv(frame, header=False))["id"], "V11")["id"]
    named = frame[:1].set_axis([f"V{n}" for n in range(1, 12)], axis=1)
    expected = api.score(model, as_json_rows(named))
    assert api.score(model, as_csv(named.iloc[:, :-1], header=False)) == expected
    assert api.score(model, as_csv(named.iloc[:, ::-1])) == expected
    refused(api.offer(model, as_csv(named, header=False, index=True)), 422, "wrong_width")


applicants = st.fixed_dictionaries(
    {name: st.just(value) for name, value in ROW.items()}
    | {
        "income": st.none() | st.integers(0, 10**6) | st.just(1e39),
        "debt_ratio": st.none() | st.floats(0, 1),
        "housing": st.sampled_from([None, "own", "RENT", "tent", "a,b"]),
    }
)


@settings(max_examples=20)
@given(st.lists(applicants, min_size=1, max_size=8))
def test_json_csv_and_batch_scoring_agree(api, rows):
    file = io.StringIO()
    writer = csv.DictWriter(file, list(ROW))
    writer.writeheader()
    writer.writerows(rows)
    content, expected = file.getvalue().encode(), api.score("demo", rows)
    result = csv.DictReader(io.StringIO(api.batch("demo", content)[1]))
    assert [api.score("demo", [row])[0] for row in rows] == expected
    assert api.score("demo", content) == expected
    assert [[float(r["probability_bad"]), float(r["probability_good"])] for r in result] == expected


def test_an_offer_to_upgrade_the_protocol_does_not_lose_the_body(api):
    as_java_sends = {
        "connection": "Upgrade, HTTP2-Settings",
        "upgrade": "h2c",
        "http2-settings": "",
    }
    body = {"rows": api.rows("demo", 1)}
    answer = ok(api.post("/v1/models/demo/predict_proba", json=body, headers=as_java_sends))
    assert answer["probabilities"] == api.score("demo", body["rows"])


def test_the_schemas_example_scores_as_it_is(api):
    examples = api.part("demo", "schema")["examples"]
    for body in (examples[0], examples):
        for query in ("", "?decimal=."):  # With an option, it does not take the fast path.
            answer = ok(api.post(f"/v1/models/demo/predict_proba{query}", json=body))
            assert answer["probabilities"] == api.score("demo", examples)
    mixed = examples[0] | {"rows": examples}
    refused(api.post("/v1/models/demo/predict_proba", json=mixed), 422, "invalid_request")


def test_requests_that_are_scored_together_each_get_their_own_answer(api):
    rows = api.rows("demo", 120)
    bodies = [rows[at : at + 1 + at % 3] for at in range(100)]
    bodies[::4] = [as_csv(pd.DataFrame(body[:1])) for body in bodies[::4]]
    bodies[5::20] = [[ROW | {"age": "old"}]] * 5
    alone = [api.offer("demo", body).json().get("probabilities") for body in bodies]
    with ThreadPoolExecutor(25) as callers:
        together = callers.map(lambda body: api.offer("demo", body).json(), bodies)
        assert [answer.get("probabilities") for answer in together] == alone
    assert alone[::4] == [[scores] for scores in api.score("demo", rows)[:100:4]]
    assert alone.count(None) == 5
