"""Measuring a model on a dataset, and comparing two."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.support.data import as_csv, loans
from tests.support.server import ok, refused

MEMORISING = {"params": {"n_estimators": 30, "min_samples_leaf": 1}}


def evaluate(api, **request):
    return api.post("/v1/evaluations?wait=120", json=request)


def codes(answer):
    return [warning["code"] for warning in answer["warnings"]]


@pytest.mark.database
def test_an_evaluation_measures_any_dataset_and_compares_two_models(api):
    frame = loans(2000, seed=8)
    dataset = api.upload(as_csv(frame))["id"]
    stump = api.train("demo", algorithm="tree", params={"max_depth": 1})
    found = ok(evaluate(api, model="demo", dataset=dataset, against=stump["id"]), 201)
    bad, is_bad = np.array(api.score("demo", as_csv(frame)))[:, 0], frame["outcome"] == "bad"
    metrics = found["metrics"]
    assert metrics["auc"] == found["comparison"]["auc"] == pytest.approx(roc_auc_score(is_bad, bad))
    assert (metrics["mean_probability"], metrics["event_rate"]) == pytest.approx(
        (bad.mean(), is_bad.mean())
    )
    assert found["comparison"]["p"] < 0.001
    assert not {"training_overlap", "training_rows_left_out", "miscalibrated"} & set(codes(found))
    same = ok(evaluate(api, model="demo", dataset=dataset, against="demo"), 201)["comparison"]
    assert (same["difference"], same["p"]) == (0, 1)
    assert ok(api.get(f"/v1/evaluations/{found['id']}")) == found
    assert found in ok(api.get("/v1/evaluations?model=demo"))["data"]


def test_on_its_own_dataset_a_model_is_measured_on_held_out_rows_alone(api):
    found, validation = (
        ok(evaluate(api, model="demo", dataset="demo"), 201),
        api.part("demo", "metrics")["validation"],
    )
    assert found["metrics"] == validation
    assert codes(found)[0] == "training_rows_left_out"
    assert "900 held-out rows alone. The other 2,100" in found["warnings"][0]["message"]
    itself = api.train("demo", validation={"dataset": "demo"}, params={"n_estimators": 5})
    assert "3,000 of the 3,000" in str(itself["warnings"])


@pytest.mark.parametrize("copy", ["own", "uploaded again", "saved again", "with more rows"])
def test_the_overfitted_model_does_not_win_on_its_training_file(api, copy):
    frame = loans(3000, seed=21)
    dataset = own = api.upload(as_csv(frame))["id"]
    overfitted, plain = api.train(own, **MEMORISING), api.train(own, algorithm="logistic")
    if copy != "own":
        rows = {
            "uploaded again": frame,
            "saved again": frame[::-1],
            "with more rows": pd.concat([loans(100, seed=22), frame]),
        }
        dataset = api.upload(as_csv(rows[copy]))["id"]
    found = ok(evaluate(api, model=overfitted["id"], against=plain["id"], dataset=dataset), 201)
    assert found["metrics"]["rows"] == (1000 if copy == "with more rows" else 900)
    assert found["comparison"]["auc"] == pytest.approx(overfitted["metrics"]["auc"], abs=0.02)
    assert found["comparison"]["difference"] < 0
    assert "training_rows_left_out" in codes(found)


def test_a_file_with_only_some_training_rows_unaltered_is_not_vouched_for(api):
    frame = loans(1000, seed=23)
    model = api.train(api.upload(as_csv(frame))["id"], **MEMORISING)["id"]
    rounded = api.upload(as_csv(frame.round({"debt_ratio": 1})))["id"]
    found = ok(evaluate(api, model=model, dataset=rounded), 201)
    assert "altered values" in found["warnings"][codes(found).index("training_overlap")]["message"]


def test_only_rows_that_neither_model_learned_from_can_compare_them(api):
    other_split = api.train("demo", algorithm="tree", seed=5)["id"]
    found = ok(evaluate(api, model="demo", against=other_split, dataset="demo"), 201)
    assert found["metrics"]["rows"] == pytest.approx(0.3 * 0.3 * 3000, abs=40)
    refitted = api.train("demo", algorithm="tree", validation={"refit": True})["id"]
    for model, against in (("demo", refitted), (refitted, "demo")):
        refused(
            evaluate(api, model=model, against=against, dataset="demo"),
            422,
            "not_comparable",
            "every row",
        )
    assert "training_overlap" in codes(ok(evaluate(api, model=refitted, dataset="demo"), 201))


def test_new_rows_that_equal_training_rows_by_chance_are_kept(api):
    coarse = ["housing", "checking", "term_months", "outcome"]
    model = api.train(api.upload(as_csv(loans(2000)[coarse]))["id"], algorithm="tree")["id"]
    fresh = api.upload(as_csv(loans(1000, seed=5)[coarse]))["id"]
    assert ok(evaluate(api, model=model, dataset=fresh), 201)["metrics"]["rows"] == 1000


@pytest.mark.parametrize(
    "request_", [MEMORISING, {"population_rate": 0.03, "algorithm": "logistic"}]
)
def test_a_models_own_training_rows_do_not_look_like_drift(api, request_):
    frame = loans(3000, seed=24)
    own, saved_again = (api.upload(as_csv(rows))["id"] for rows in (frame, frame[::-1]))
    model = api.train(own, **request_)["id"]
    for dataset in (own, saved_again):
        drift = api.part(model, "drift", dataset=dataset)
        assert max(drift["score_psi"], drift["features"][0]["psi"]) < 0.02
        assert codes(drift) == ["training_rows_left_out"]


def test_a_population_rate_holds_on_the_own_dataset_and_a_sample_is_called_miscalibrated(api):
    model = api.train("demo", algorithm="logistic", population_rate=0.05)
    assert (model["population_rate"], round(model["metrics"]["event_rate"], 3)) == (0.05, 0.05)
    own = ok(evaluate(api, model=model["id"], dataset="demo", against="demo"), 201)
    assert own["metrics"]["log_loss"] == pytest.approx(model["metrics"]["log_loss"])
    unlike = api.upload(as_csv(loans(1000, seed=6)))["id"]
    assert "miscalibrated" in codes(ok(evaluate(api, model=model["id"], dataset=unlike), 201))
    approving_all = api.part(model["id"], "curves/cutoffs")["cutoffs"][-1]
    assert approving_all["bad_rate"] == pytest.approx(0.05, abs=0.001)


def test_an_evaluation_that_cannot_work_is_refused_at_once(api):
    unlabelled = api.upload(as_csv(loans(30).drop(columns="outcome")))["id"]
    refused(evaluate(api, model="demo", dataset=unlabelled), 422, "missing_feature", "'outcome'")
    other = api.train("demo", "housing", algorithm="tree")["id"]
    refused(evaluate(api, model="demo", dataset="demo", against=other), 422, "not_comparable")


def test_the_paired_test_is_refused_for_weighted_rows(api):
    dataset = api.upload(as_csv(loans().assign(w=np.arange(400) % 3 + 1)))["id"]
    model = api.train(dataset, algorithm="tree", weight="w")["id"]
    refused(
        evaluate(api, model=model, dataset=dataset, against="demo"),
        422,
        "not_comparable",
        "weights",
    )
