import pytest

from service.ml.data.sample import EXAMPLE_ROW as ROW
from service.ml.data.sample import POLICY
from tests.support.data import as_csv, loans
from tests.support.server import ok, refused

pytestmark = pytest.mark.database


def small(api, dataset="demo", **request):
    return api.train(dataset, **{"algorithm": "tree", **request})["id"]


def test_promotion_and_rollback_hold_at_once_and_are_kept_as_history(api):
    first, second, third = (small(api, seed=seed) for seed in range(3))
    made = ok(api.deploy("history", first, policy=POLICY), 201)
    assert (made["revision"], made["policy"]["bad_class"], made["policy"]["points"]["pdo"]) == (
        1,
        "bad",
        20,
    )
    assert ok(api.deploy("history", first, policy=POLICY)) == made, "nothing changed"

    def serving():
        return {
            ok(api.offer("history", [ROW]))["model"],
            ok(api.decide("history", ROW), 201)["model"],
        }

    for model in (second, third):
        assert ok(api.deploy("history", model))["policy"] == made["policy"]
        assert serving() == {model}
    for model in (second, first):
        assert ok(api.post("/v1/deployments/history/rollback"))["model"] == model
        assert serving() == {model}
    refused(api.post("/v1/deployments/history/rollback"), 409, "no_earlier_revision")
    revisions = ok(api.get("/v1/deployments/history/revisions"))["data"]
    assert [(r["revision"], r["restores"]) for r in revisions] == [
        (5, 1),
        (4, 2),
        (3, None),
        (2, None),
        (1, None),
    ]
    assert ok(api.get("/v1/models/history"))["id"] == first
    assert api.part("history", "metrics") == api.part(first, "metrics")
    refused(api.delete(f"/v1/models/{third}"), 409, "in_use", "'history'")
    refused(api.delete("/v1/deployments/history"), 409, "in_use")


def test_an_unsafe_promotion_needs_force(api):
    frame = loans().assign(status=lambda f: f["outcome"])
    leaky = small(api, api.upload(as_csv(frame))["id"])
    refused(api.deploy("guarded", leaky), 409, "target_leak", "'status'", "force")
    refused(api.get("/v1/deployments/guarded"), 404, "deployment_not_found")
    ok(api.deploy("guarded", small(api, ignore=["age"])), 201)
    refused(api.deploy("guarded", "demo"), 409, "new_fields", "'age'")
    refused(
        api.deploy("guarded", small(api, target="housing", ignore=["age", "outcome"])),
        409,
        "other_classes",
    )
    assert ok(api.deploy("guarded", leaky, force=True))["forced"]


def test_a_policy_that_cannot_work_is_refused(api):
    silent = small(api, algorithm="bagging", params={"base": "lda", "n_estimators": 2})
    refused(api.deploy("wrong", silent, policy=POLICY), 422, "not_explainable")
    refused(api.offer(silent, [ROW], "explain"), 422, "not_explainable")
    for change, code in (
        ({"approve_below": 0.9}, "invalid_request"),
        ({"bad_class": "worse"}, "unknown_class"),
        ({"reasons": {"agee": {"code": "R", "text": "T"}}}, "unknown_column"),
    ):
        refused(api.deploy("wrong", "demo", policy=POLICY | change), 422, code)
    ok(api.deploy("scores only", silent), 201)
    refused(api.decide("scores only", ROW), 409, "no_policy")
    refused(api.decide("demo", ROW), 404, "deployment_not_found")


def test_models_and_deployments_share_one_set_of_names(api):
    refused(api.deploy("demo", "demo"), 409, "name_taken")
    refused(api.ask("demo", name="demo-loans"), 409, "name_taken")
    model = small(api)
    ok(api.deploy("passing", model), 201)
    assert "passing" in [found["name"] for found in ok(api.get("/v1/deployments"))["data"]]
    assert api.delete("/v1/deployments/passing").status_code == 204
    refused(api.offer("passing", [ROW]), 404, "model_not_found")
    assert api.delete(f"/v1/models/{model}").status_code == 204
    assert small(api, name="passing")
