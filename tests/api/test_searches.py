from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import log_loss as sklearn_log_loss

from service.ml.algorithms import ALGORITHMS
from service.ml.training.candidates import SearchRecipe
from service.ml.training.fitting import fit_model
from service.ml.training.plan import make_plan
from service.ml.training.search import search
from service.ml.training.splits import inner_splits
from service.ml.training.train import read_rows
from service.workflows.demo_data import POLICY
from tests.support.data import LIMITS, as_csv, loans, read
from tests.support.server import ok, refused, until

TREES = {"tree": {"max_depth": [1, 3], "min_samples_leaf": [5, 30]}}


def ask(api, wait=120, dataset="demo", **request):
    return api.post(
        f"/v1/searches?wait={wait}", json={"dataset": dataset, "target": "outcome", **request}
    )


@pytest.mark.database
def test_a_grids_winner_is_an_ordinary_model(api):
    found = ok(ask(api, grid=TREES, metric="log_loss", name="winner"), 201)
    board = found["leaderboard"]
    assert (len(board), sum(entry["is_baseline"] for entry in board)) == (5, 1)
    assert [entry["score"] for entry in board] == sorted(entry["score"] for entry in board)
    assert all(
        e["standard_error"] > 0 and e["fit_seconds"] > 0 and e["size_bytes"] > 0 for e in board
    )
    assert board[-1]["behind"] > 2 * board[-1]["behind_standard_error"]
    model = ok(api.get("/v1/models/winner"))
    assert (model["id"], model["params"]) == (found["best_model"], board[0]["params"])
    assert (
        model["metrics"]
        == api.train("demo", algorithm=model["algorithm"], params=model["params"])["metrics"]
    )
    assert api.deploy("searched", "winner", policy=POLICY).is_success


def test_by_default_every_algorithm_is_tried_first():
    request = SearchRecipe(target="outcome")
    plan = make_plan(read(as_csv(loans())), request.any_recipe, LIMITS)
    assert {recipe.algorithm for recipe in request.candidates(plan)[: len(ALGORITHMS)]} == set(
        ALGORITHMS
    )


def test_the_baseline_is_a_scorecard_that_obeys_the_request_or_with_many_classes_logistic(api):
    asked = {"monotone": {"income": "decreasing"}, "calibration": "isotonic"}
    found = ok(ask(api, grid=TREES, **asked), 201)
    assert found["leaderboard"][0]["is_baseline"]
    winner = ok(api.get(f"/v1/models/{found['best_model']}"))
    assert (winner["algorithm"], winner["calibration"]) == ("scorecard", "sigmoid")
    assert winner["monotone"] == asked["monotone"]
    board = ok(ask(api, grid=TREES, target="housing"), 201)["leaderboard"]
    assert [entry["algorithm"] for entry in board if entry["is_baseline"]] == ["logistic"]


def test_a_search_ends_with_a_blend_of_each_algorithms_best(api):
    grid = {
        "random_forest": {"n_estimators": [20], "max_depth": [1, 6]},
        "gradient_boosting": {"max_depth": [2]},
    }
    board = ok(ask(api, grid=grid | TREES), 201)["leaderboard"]
    (blend,) = (entry for entry in board if entry["algorithm"] == "blend")
    members = {member["algorithm"]: member["params"] for member in blend["params"]["members"]}
    assert members == {
        "random_forest": {"n_estimators": 20, "max_depth": 6},
        "gradient_boosting": {"max_depth": 2},
    }
    assert api.train("demo", algorithm="blend", params=blend["params"])["metrics"]["auc"] > 0.75


def test_the_closing_blend_keeps_its_members_class_weight(api):
    forests = {"n_estimators": [10], "max_depth": [2, 6], "class_weight": ["balanced"]}
    board = ok(ask(api, grid={"random_forest": forests}), 201)["leaderboard"]
    (blend,) = (entry for entry in board if entry["algorithm"] == "blend")
    assert blend["params"]["class_weight"] == "balanced"


def test_the_validation_rows_play_no_part_in_the_ranking():
    request, frame, boards = SearchRecipe(target="outcome", grid=TREES), loans(), []
    for _ in range(2):
        plan = make_plan(table := read(as_csv(frame)), request.any_recipe, LIMITS)
        boards.append(
            [entry.score for entry in search(table, plan, request, 1, lambda *_: None)[1]]
        )
        frame.loc[plan.folds[0], "debt_ratio"] = 0.9
    assert boards[0] == boards[1]


def test_a_search_shows_progress_and_can_be_cancelled(api):
    dataset = api.upload(as_csv(loans(20_000)))["id"]
    path = ask(api, wait=0, dataset=dataset, time_budget=600).headers["location"]
    until(lambda: ok(api.get(path))["progress"] > 0)
    refused(api.delete(f"/v1/datasets/{dataset}"), 409, "in_use")
    assert ok(api.post(f"{path}/cancel"))["status"] == "cancelled"
    assert ok(api.get("/v1/models", params={"dataset": dataset}))["data"] == []


@pytest.mark.parametrize(
    ("request_", "word"),
    [
        ({"grid": {"tree": {"max_depth": [0]}}}, "max_depth"),
        ({"grid": {"tree": {"coefficient": ["zhu"]}}}, "adaboost"),
        ({"grid": {"tree": {"max_depth": []}}}, "empty"),
        ({"validation": {"method": "cv"}}, "untouched"),
    ],
)
def test_a_wrong_search_is_refused_at_once(api, request_, word):
    refused(ask(api, **request_), 422, "invalid_request", word)


def test_a_search_on_too_few_rows_is_refused_at_once(api):
    refused(
        ask(api, dataset=api.upload(b"x,outcome\n1,a\n3,b\n2,a\n9,b\n")["id"]),
        422,
        "class_too_small",
    )


@pytest.mark.parametrize("calibration", ["none", "auto", "sigmoid", "isotonic"])
def test_a_candidates_score_is_that_of_models_fitted_on_the_same_folds(calibration):
    grid = {"adaboost": {"n_estimators": [20], "max_depth": [1]}}
    request = SearchRecipe(target="outcome", grid=grid, metric="log_loss", calibration=calibration)
    plan = make_plan(table := read(as_csv(loans(600))), request.any_recipe, LIMITS)
    board = search(table, plan, request, 1, lambda *_: None)[1]

    plan = replace(plan, recipe=request.candidates(plan)[1])
    schema, rows = read_rows(table, plan)
    rows, losses = rows.take(plan.training), []
    for held in inner_splits(rows.labels, plan.ordering, 0).folds:
        model = fit_model(plan, schema, rows.take(~held), plan.ordering, 1, lambda _: None).model
        losses.append(sklearn_log_loss(rows.labels[held], model.predict_proba(rows.matrix[held])))
    (score,) = (entry.score for entry in board if entry.algorithm == "adaboost")
    assert score == pytest.approx(np.mean(losses))
