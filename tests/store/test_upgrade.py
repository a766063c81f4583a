"""What each release stored opens here, whole, and is answered for as that release answered."""

import io

import joblib
import numpy as np
import onnxruntime
import pandas as pd
import pytest

from tests.support.releases import RELEASES, engine_of, recorded_answers, restore, send, unpacked
from tests.support.server import Server, fresh_database, ok

VERSIONS = sorted(folder.name for folder in RELEASES.iterdir())


@pytest.fixture(scope="module", params=VERSIONS)
def upgraded(request, tmp_path_factory):
    """A client of today's service on that release's database, and what the release recorded."""
    scratch = tmp_path_factory.mktemp("upgrade")
    with fresh_database(scratch) as url:
        folder = RELEASES / request.param / engine_of(url)
        restore(folder / "database.sql.gz", url)
        server, recorded = Server(url, scratch, "serve"), recorded_answers(folder)
        server.api.headers["authorization"] = f"Bearer {recorded['key']}"
        yield server.api, recorded
        server.stop()
        assert "Traceback" not in server.log


def assert_holds(now, then, where):
    """All that was answered then is answered now. An object may have gained fields."""
    if isinstance(then, dict):
        assert then.keys() <= now.keys(), where
        for name in then:
            assert_holds(now[name], then[name], f"{where} {name}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for at, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{where} {at}")
    elif isinstance(then, float):  # Processors differ in the last digit of a logarithm.
        assert now == pytest.approx(then, rel=1e-10, abs=1e-12), where
    else:
        assert now == then, where


def answer_to(recorded, url):
    return next(e["answer"]["json"] for e in recorded["exchanges"] if e["request"]["url"] == url)


@pytest.mark.database
def test_every_recorded_answer_is_given_again(upgraded):
    api, recorded = upgraded
    waiting = set(recorded["waiting"].values())
    assert len(recorded["exchanges"]) > 100
    for exchange in recorded["exchanges"]:
        request, answer = exchange["request"], send(api, exchange["request"])
        if request["url"].endswith("?status=ready"):
            listed = answer["json"]["data"]
            listed[:] = [item for item in listed if item["id"] not in waiting]
        assert_holds(answer, exchange["answer"], request["url"])


@pytest.mark.database
def test_stored_models_gain_the_mean_probability_that_their_scores_give(upgraded):
    api, recorded = upgraded
    overall = answer_to(recorded, "/v1/models/random_forest/curves/calibration")["overall"]
    for shown in (
        api.part("random_forest", "metrics")["validation"],
        ok(api.get("/v1/models/random_forest"))["metrics"],
    ):
        assert (shown["mean_probability"], shown["event_rate"]) == pytest.approx(
            (overall["predicted"], overall["observed"])
        )
    weighted = api.part("dated", "metrics")["training"]
    totals = np.sum(weighted["confusion"]["matrix"], axis=1)
    assert weighted["event_rate"] == pytest.approx(totals[0] / totals.sum())
    assert api.get("/v1/models/dated/report").is_success


@pytest.mark.database
def test_a_stored_model_is_evaluated_on_its_held_out_rows(upgraded):
    api, recorded = upgraded
    request = {"model": "numbered", "dataset": "loans"}
    found = ok(api.post("/v1/evaluations?wait=200", json=request), 201)
    assert_holds(
        found["metrics"], answer_to(recorded, "/v1/models/numbered/metrics")["validation"], ""
    )


@pytest.mark.database
def test_jobs_that_were_left_in_the_queue_are_finished(upgraded):
    api, recorded = upgraded
    model = ok(api.get(f"/v1/models/{recorded['waiting']['model']}?wait=200"))
    batch = ok(api.get(f"/v1/batches/{recorded['waiting']['batch']}?wait=200"))
    assert (model["status"], model["positive_class"]) == ("ready", "1")
    assert (batch["status"], batch["scored"]) == ("ready", 130)


@pytest.mark.database
def test_a_stored_deployment_goes_on_deciding_and_changing(upgraded):
    api, recorded = upgraded
    present = answer_to(recorded, "/v1/deployments/live")
    for then in answer_to(recorded, "/v1/decisions?limit=1000")["data"][:40]:
        now = ok(api.decide("live", then["applicant"]), 201)
        assert (now["probability"], now["score"]) == (
            pytest.approx(then["probability"]),
            then["score"],
        )
    same = ok(api.deploy("live", present["model"], challenger=present["challenger"]))
    assert same["revision"] == present["revision"], "nothing has changed"
    assert ok(api.deploy("live", "tree"))["policy"]["points"] == present["policy"]["points"]


@pytest.mark.database
def test_a_stored_model_with_misspelt_numeric_classes_can_be_compared_and_replaced(upgraded):
    api, recorded = upgraded
    retrained = api.train("loans", "flag", ignore=["outcome"], algorithm="logistic")
    assert (ok(api.get("/v1/models/numbered"))["classes"], retrained["classes"]) == (
        ["1", ".00"],
        ["0", "1"],
    )
    request = {"model": retrained["id"], "against": "numbered", "dataset": "fresh"}
    comparison = ok(api.post("/v1/evaluations?wait=200", json=request), 201)["comparison"]
    alone = api.post("/v1/evaluations?wait=200", json={"model": "numbered", "dataset": "fresh"})
    assert comparison["against_auc"] == pytest.approx(ok(alone, 201)["metrics"]["auc"])
    path, outcomes = "/v1/deployments/by number", []
    for at, row in enumerate(recorded["rows"]):
        ok(api.decide("by number", row, at), 201)
        outcomes.append({"reference": at, "label": row["flag"]})
    promoted = ok(api.patch(path, json={"model": retrained["id"], "force": True}))
    assert promoted["policy"]["bad_class"] == "1"
    assert ok(api.post(f"{path}/outcomes", json={"outcomes": outcomes}))["matched"] == len(outcomes)
    assert ok(api.get(f"{path}/monitoring?model=numbered"))["outcomes"] == len(outcomes)


@pytest.mark.database
@pytest.mark.parametrize("name", ["random_forest", "logistic", "bagged mlp"])
def test_a_stored_model_exports_the_probabilities_that_it_gave(upgraded, name):
    api, recorded = upgraded
    frame, path = pd.DataFrame(recorded["rows"]), f"/v1/models/{name}"
    session = onnxruntime.InferenceSession(api.get(f"{path}/export?format=onnx").content)
    columns = {
        given.name: frame[[given.name]].to_numpy(object if "string" in given.type else float)
        for given in session.get_inputs()
    }
    expected = answer_to(recorded, f"{path}/predict_proba")["probabilities"]
    np.testing.assert_allclose(session.run(None, columns)[0], expected, atol=1e-9)


@pytest.mark.parametrize("name", ["random_forest", "logistic"])
@pytest.mark.parametrize("version", VERSIONS)
def test_an_exported_joblib_file_gives_the_probabilities_that_it_gave(version, name):
    folder = RELEASES / version / "sqlite"
    model = joblib.load(io.BytesIO(unpacked(folder / f"{name}.joblib.gz")))
    recorded = recorded_answers(folder)
    with pytest.warns(UserWarning, match="not seen in training|far outside|more warnings"):
        probabilities = model.predict_proba(pd.DataFrame(recorded["rows"]))
    expected = answer_to(recorded, f"/v1/models/{name}/predict_proba")["probabilities"]
    np.testing.assert_allclose(probabilities, expected, atol=1e-12)


@pytest.mark.database
def test_stored_models_take_their_places_in_the_leaderboards(upgraded):
    api, _ = upgraded
    boards = ok(api.get("/v1/leaderboards?top=100"))["data"]
    assert sum(board["count"] for board in boards) == len(
        ok(api.get("/v1/models?limit=1000"))["data"]
    )
    for board in boards:
        aucs = [model["metrics"]["auc"] for model in board["models"] if model["metrics"]]
        assert aucs == sorted(aucs, reverse=True)
        for model in board["models"]:
            assert model["target"] == board["target"]
            assert api.get(f"/ui/models/{model['id']}").status_code == 200
    for decision in ok(api.get("/v1/decisions?limit=10"))["data"]:
        assert api.get(f"/ui/decisions/{decision['id']}").status_code == 200
