import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from service.ml.algorithms import ALGORITHMS
from tests.support.data import as_csv, loans
from tests.support.server import ok, refused

pytestmark = pytest.mark.database
SMALL = {"params": {"n_estimators": 10}}


def warnings_of(model):
    return {(warning["code"], warning["column"]) for warning in model["warnings"]}


def test_a_dataset_and_a_target_are_enough(api):
    response = api.ask("demo")
    queued = ok(response, 202)
    assert (queued["status"], queued["progress"]) == ("queued", 0)
    model = ok(api.get(response.headers["location"], params={"wait": 120}))
    assert (model["status"], model["progress"], model["error"]) == ("ready", 1, None)
    assert (model["algorithm"], model["positive_class"]) == ("random_forest", "bad")
    assert model["params"] == ALGORITHMS["random_forest"].estimator.Params().model_dump()
    assert model["rows"] == {"training": 2100, "validation": 900, "left_out": 0}
    assert model["metrics"]["auc"] == api.part(model["id"], "metrics")["validation"]["auc"] > 0.75
    assert warnings_of(model) == {("identifier_left_out", "application_id")}


def test_a_models_own_request_trains_it_again(api):
    model = api.train("demo", algorithm="bagging", seed=5, **SMALL)
    fields = ok(api.get("/openapi.json"))["components"]["schemas"]["ModelRequest"]["properties"]
    again = api.train(**{name: model[name] for name in fields})
    other_seed = api.train("demo", algorithm="bagging", seed=6, **SMALL)
    rows = api.rows("demo")
    assert api.score(again["id"], rows) == api.score(model["id"], rows)
    assert api.score(other_seed["id"], rows) != api.score(model["id"], rows)


@pytest.mark.parametrize("algorithm", ["random_forest", "adaboost"])
def test_the_served_model_is_the_one_that_was_measured(api, algorithm):
    held_out = loans(300, seed=9)
    second = api.upload(as_csv(held_out.iloc[:, ::-1], sep=";", decimal=","))["id"]
    validation = {"method": "dataset", "dataset": second}
    model = api.train("demo", algorithm=algorithm, validation=validation)["id"]
    metrics, importance = api.part(model, "metrics"), api.part(model, "importance")
    scores = np.array(api.score(model, as_csv(held_out)))[:, 0]
    auc = roc_auc_score(held_out["outcome"] == "bad", scores)
    assert metrics["validation"]["auc"] == pytest.approx(auc)
    assert (metrics["validation"]["rows"], metrics["training"]["rows"]) == (300, 3000)
    assert (metrics["oob"] is None) == (algorithm == "adaboost")
    assert importance["measured_on"] == ("validation" if algorithm == "adaboost" else "oob")
    drops = [feature["auc_drop"] for feature in importance["features"]]
    assert drops == sorted(drops, reverse=True)
    assert None not in importance["features"][0].values()


def test_training_figures_are_never_the_headline(api):
    none = {"validation": {"method": "none"}}
    assert api.train("demo", **none, **SMALL)["metrics"]["measured_on"] == "oob"
    assert api.train("demo", algorithm="adaboost", **none)["metrics"] is None


def test_rows_that_every_member_drew_do_not_count_out_of_bag(api):
    metrics = api.part(api.train("demo", params={"n_estimators": 1})["id"], "metrics")
    assert metrics["oob"]["rows"] == pytest.approx(2100 / np.e, rel=0.08)


def test_held_out_rows_shape_neither_levels_nor_ranges(api):
    frame = loans().assign(code=lambda f: f["application_id"], size=lambda f: np.arange(400) % 399)
    model = api.train(api.upload(as_csv(frame))["id"], include=["code"], **SMALL)
    code = next(feature for feature in model["features"] if feature["name"] == "code")
    assert len(code["levels"]) == model["rows"]["training"] == 280


def test_rows_without_a_target_are_left_out_and_counted(api):
    frame = loans()
    frame.loc[:24, "outcome"] = None
    model = api.train(api.upload(as_csv(frame))["id"], **SMALL)
    assert model["rows"]["left_out"] == 25
    assert model["rows"]["training"] + model["rows"]["validation"] == 375
    assert ("rows_without_target", "outcome") in warnings_of(model)


def test_columns_take_the_roles_that_they_are_given(api):
    frame = loans().assign(w=lambda f: np.where(f["outcome"] == "bad", 2.5, 1), same="x")
    roles = {"weight": "w", "ignore": ["age"], "categorical": ["term_months"]}
    model = api.train(api.upload(as_csv(frame))["id"], **roles, **SMALL)
    features = {feature["name"]: feature for feature in model["features"]}
    assert not features.keys() & {"w", "age", "same", "outcome", "application_id"}
    assert features["term_months"]["levels"] == ["12", "24", "36", "48", "60"]
    metrics = api.part(model["id"], "metrics")
    total = sum(np.sum(metrics[rows]["confusion"]["matrix"]) for rows in ("validation", "training"))
    assert (total, metrics["validation"]["auc_ci"]) == (frame["w"].sum(), None)


@pytest.mark.parametrize(
    ("bad", "good", "given", "classes", "event"),
    [
        ("1.0", "0.0", None, ["0", "1"], "1"),
        ("2", "1", None, ["1", "2"], "2"),
        ("0", "1", 0, ["0", "1"], "0"),
        ("No", "Yes", None, ["No", "Yes"], "Yes"),
        ("FALSE", "TRUE", False, ["FALSE", "TRUE"], "FALSE"),
        ("late", "paid", None, ["late", "paid"], "late"),
    ],
)
def test_labels_are_strings_and_the_event_is_chosen_by_rule(api, bad, good, given, classes, event):
    frame = loans(60).replace({"outcome": {"bad": bad, "good": good}})
    model = ok(api.ask(api.upload(as_csv(frame))["id"], positive_class=given, **SMALL), 202)
    assert (model["classes"], model["positive_class"]) == (classes, event)
    ready = ok(api.get(f"/v1/models/{model['id']}?wait=60"))
    for shown in (model, ready):
        guesses = [c["value"] for c in shown["chosen"] if c["parameter"] == "positive_class"]
        assert guesses == [event] * (given is None)


def test_models_are_named_filtered_and_deleted(api):
    dataset = api.upload(as_csv(loans()), name="filtered")["id"]
    forest = api.train(dataset, name="first", **SMALL)["id"]
    boosted = api.train(dataset, algorithm="adaboost", **SMALL)["id"]

    def listed(**query):
        return [model["id"] for model in ok(api.get("/v1/models", params=query))["data"]]

    assert listed(dataset="filtered") == [boosted, forest]
    assert listed(dataset=dataset, algorithm="adaboost", status="ready") == [boosted]
    assert (listed(name="first"), listed(dataset=dataset, status="failed")) == ([forest], [])
    refused(api.ask(dataset, name="first"), 409, "name_taken")
    refused(api.post("/v1/models/first/cancel"), 409, "already_ended")
    assert ok(api.offer("first", api.rows(dataset)))["model"] == forest
    assert api.delete("/v1/models/first").status_code == 204
    for reference in ("first", forest):
        refused(api.offer(reference, api.rows(dataset)), 404, "model_not_found")


@pytest.fixture(scope="module")
def awkward(api):
    frame = loans(60).assign(one="x", lonely=["a"] * 59 + ["b"], w=[-1] + [1] * 59)
    return api.upload(as_csv(frame))["id"]


@pytest.mark.parametrize(
    ("request_", "code", "words"),
    [
        ({"target": "outcom"}, "unknown_column", ["Did you mean 'outcome'?"]),
        ({"target": "one"}, "one_class", ["'x'"]),
        ({"target": "debt_ratio"}, "continuous_target", ["debt_ratio"]),
        ({"target": "amount"}, "continuous_target", ["amount"]),
        ({"target": "lonely"}, "class_too_small", ["'b'"]),
        ({"ignore": ["agee"]}, "unknown_column", ["ignore", "'age'"]),
        ({"ignore": [*loans(1).columns[:-1], "lonely", "w"]}, "no_features", ["include"]),
        ({"weight": "outcome"}, "invalid_request", ["weight", "target"]),
        ({"weight": "w"}, "invalid_weight", ["Row 1"]),
        ({"positive_class": "badd"}, "unknown_class", ["'bad'"]),
        ({"params": {"class_weight": {"worse": 2}}}, "unknown_class", ["class_weight"]),
        ({"params": {"n_estimators": 0}}, "invalid_request", ["params.n_estimators", "1"]),
        ({"params": {"n_estimators": True}}, "invalid_request", ["n_estimators"]),
        ({"params": {"max_samples": 1.5}}, "invalid_request", ["`params.max_samples`"]),
        ({"params": {"max_features": 99}}, "invalid_request", ["max_features"]),
        ({"params": {"coefficient": "zhu"}}, "invalid_request", ["coefficient", "adaboost"]),
        ({"params": {"max_dept": 3}}, "invalid_request", ["'max_depth'"]),
        ({"algorithm": "forest"}, "invalid_request", ["random_forest"]),
        ({"validation": {"fraction": 1}}, "invalid_request", ["fraction"]),
        ({"validation": {"method": "dataset"}}, "invalid_request", ["needs `dataset`"]),
        ({"validation": {"method": "none", "fraction": 0.2}}, "invalid_request", ["not apply"]),
        ({"validation": {"dataset": "demo"}}, "missing_feature", ["second dataset", "lonely"]),
        ({"sed": 1}, "invalid_request", ["sed"]),
    ],
)
def test_a_wrong_request_is_refused_at_once_and_makes_no_model(api, awkward, request_, code, words):
    refused(api.ask(awkward, **request_), 422, code, *words)
    assert ok(api.get("/v1/models", params={"dataset": awkward}))["data"] == []


def test_a_body_is_json_whatever_curl_calls_it(api):
    form = {"content-type": "application/x-www-form-urlencoded"}
    body = '{"dataset": "demo", "target": "outcome", "params": {"cp": %s, "n_estimators": 1}}'
    assert api.post("/v1/models", content=body % "0.1", headers=form).status_code == 202
    refused(api.post("/v1/models", content=body % "NaN"), 422, "invalid_json")
