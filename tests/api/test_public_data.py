"""The whole job over HTTP, on public data sets exactly as their publishers saved them."""

import io

import pandas as pd
import pytest

from tests.support.data import GERMAN_FACTORS, as_csv, german, german_training_mask, public_file

FILES = {
    "germandata.txt": (1000, 21, "y", 2, 0.72),
    "hmeq.csv": (5960, 13, "BAD", 2, 0.93),
    "UCI_Credit_Card.csv": (30_000, 25, "default_payment_next_month", 2, 0.73),
    "bank-additional-full.csv": (41_188, 21, "y", 2, 0.92),
    "adult.data": (32_561, 15, "V15", 2, 0.88),
    "crx.data": (690, 16, "V16", 2, 0.88),
    "Telco-Customer-Churn.csv": (7043, 21, "Churn", 2, 0.8),
    "letterdata.csv": (20_000, 17, "letter", 26, 0.99),
    "lending_club_loan_data.csv": (19_908, 18, "repaid", 2, 0.99),
    "flights.csv.gz": (336_776, 19, "origin", 3, 0.95),
}


@pytest.mark.parametrize("name", FILES)
def test_a_public_file_trains_and_scores_with_no_options(api, name):
    n_rows, n_columns, target, n_classes, least_auc = FILES[name]
    dataset = api.upload(public_file(name))
    assert (dataset["rows"], len(dataset["columns"])) == (n_rows, n_columns)
    model = api.train(dataset["id"], target, params={"n_estimators": 30})
    assert len(model["classes"]) == n_classes
    assert model["metrics"]["auc"] > least_auc
    batch, text = api.batch(model["id"], public_file(name))
    assert batch["scored"] == n_rows
    result = pd.read_csv(io.StringIO(text), nrows=50)
    from_json = api.score(model["id"], api.rows(dataset["id"]))
    assert result.filter(like="probability_").to_numpy().tolist() == from_json


def test_the_worked_example_flatters_itself_only_on_its_training_rows(api):
    frame, training = german(), german_training_mask()
    first, second = (api.upload(as_csv(frame[rows]))["id"] for rows in (training, ~training))
    params = {"n_estimators": 50, "max_depth": 10, "min_samples_split": 5, "min_samples_leaf": 2}
    model = api.train(
        first,
        "y",
        algorithm="bagging",
        params=params | {"aggregation": "vote"},
        categorical=GERMAN_FACTORS,
        validation={"method": "dataset", "dataset": second},
        calibration="none",
        seed=1234,
    )
    metrics = api.part(model["id"], "metrics")
    print("training", metrics["training"]["auc"], "held out", metrics["validation"]["auc"])
    assert metrics["training"]["auc"] > 0.995
    assert model["metrics"]["auc"] == metrics["validation"]["auc"] == pytest.approx(0.742, abs=0.02)
