import pytest

from service.workflows.demo_data import EXAMPLE_ROW as ROW
from service.workflows.demo_data import POLICY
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


CUTOFFS = {"approve_below": 0.2, "decline_above": 0.4}
RISKY = ROW | {"checking": "overdrawn", "debt_ratio": 0.6, "late_payments": 3}


def relabelled(api, target, bad, good, **request):
    frame = loans(1000)
    frame[target] = frame.pop("outcome").map({"bad": bad, "good": good})
    return small(
        api, api.upload(as_csv(frame))["id"], target=target, algorithm="logistic", **request
    )


@pytest.mark.parametrize(
    ("bad", "good", "request_"), [(2, 1, {}), (0, 1, {}), ("no", "yes", {"positive_class": "no"})]
)
def test_the_bad_class_is_never_guessed(api, bad, good, request_):
    model, name = relabelled(api, "y", bad, good, **request_), f"bad is {bad}"
    problem = refused(
        api.deploy(name, model, policy=CUTOFFS),
        422,
        "bad_class_required",
        f"'{bad}' is 2",
        f"'{good}' is 7",
    )
    assert len(problem["errors"]) == 2
    ok(api.deploy(name, model, policy=CUTOFFS | {"bad_class": bad}), 201)
    assert ok(api.decide(name, RISKY), 201)["decision"] == "decline"
    assert api.part(name, "curves/cutoffs")["label"] == str(bad)


def test_a_label_that_says_it_is_bad_outranks_the_positive_class(api):
    model = relabelled(api, "status", "Charged Off", "Repaid", positive_class="Repaid")
    assert (
        ok(api.deploy("says so", model, policy=CUTOFFS), 201)["policy"]["bad_class"]
        == "Charged Off"
    )
    assert ok(api.decide("says so", RISKY), 201)["decision"] == "decline"
    assert api.part(model, "curves/cutoffs")["label"] == "Charged Off"


def test_another_target_is_refused_even_by_force(api):
    defaulted, repaid = relabelled(api, "defaulted", 1, 0), relabelled(api, "repaid", 0, 1)
    made = ok(api.deploy("direction", defaulted, policy=CUTOFFS | {"bad_class": 1}), 201)
    for send in (api.put, api.patch):
        for force in (False, True):
            path, request = "/v1/deployments/direction", {"model": repaid, "force": force}
            refused(send(path, json=request), 409, "other_target", "'repaid'", "'defaulted'")
            request |= {"model": defaulted, "challenger": repaid}
            refused(send(path, json=request), 422, "not_comparable", "'repaid'", "'defaulted'")
    assert ok(api.get(path)) == made
    assert ok(api.deploy("direction", relabelled(api, "Defaulted", 1, 0)))["revision"] == 2


@pytest.mark.parametrize(
    ("bad", "good", "code"), [(2, 1, "other_classes"), (0, 1, "classes_reversed")]
)
def test_the_bad_class_is_not_carried_over_to_other_or_reversed_classes(api, bad, good, code):
    ok(api.deploy(code, relabelled(api, "y", 1, 0), policy=CUTOFFS | {"bad_class": 1}), 201)
    path, request = f"/v1/deployments/{code}", {"model": relabelled(api, "y", bad, good)}
    refused(api.put(path, json=request | {"force": True}), 422, "bad_class_required")
    request["policy"] = {"bad_class": bad}
    refused(api.patch(path, json=request), 409, code, "force")
    ok(api.patch(path, json=request | {"force": True}))
    assert ok(api.decide(code, RISKY), 201)["decision"] == "decline"


def test_a_corrected_bad_class_reaches_the_report_and_is_explained_in_monitoring(api):
    model, path = relabelled(api, "repaid", 0, 1), "/v1/deployments/corrected"
    ok(api.deploy("corrected", model, policy=CUTOFFS | {"bad_class": 1}), 201)
    ok(api.decide("corrected", RISKY), 201)
    ok(api.patch(path, json={"policy": {"bad_class": 0}}))
    assert "other_bad_class" in [w["code"] for w in ok(api.get(f"{path}/monitoring"))["warnings"]]
    report = api.get("/v1/models/corrected/report").text
    assert "Approve below this probability of repaid = 0" in report


def test_a_patch_changes_only_what_it_names(api):
    policy = POLICY | {"points": {"score": 700, "pdo": 40}}
    made = ok(api.deploy("patched", "demo", policy=policy, challenger=small(api)), 201)
    path, headers = "/v1/deployments/patched", {"content-type": "application/merge-patch+json"}

    def patch(**changes):
        return api.patch(path, json=changes, headers=headers)

    changed = ok(patch(policy={"approve_below": 0.1}))
    assert changed["policy"] == made["policy"] | {"approve_below": 0.1}
    assert (changed["revision"], changed["challenger"]) == (2, made["challenger"])
    assert ok(patch()) == ok(patch(policy={"approve_below": 0.1})) == changed
    changes = {"points": {"pdo": None}, "reasons": {"amount": None, "checking": {"code": "C"}}}
    policy = ok(patch(policy=changes | {"on_warning": {"out_of_range": "ignore"}}))["policy"]
    assert policy["points"] == {"score": 700, "odds": 50, "pdo": 20}
    assert policy["reasons"].keys() == POLICY["reasons"].keys() - {"amount"}
    assert policy["reasons"]["checking"] == POLICY["reasons"]["checking"] | {"code": "C"}
    decision = ok(api.decide("patched", RISKY | {"age": 999}), 201)
    assert (decision["decision"], decision["warnings"][0]["code"]) == ("decline", "out_of_range")
    promoted = ok(patch(model=made["challenger"], challenger=None))
    assert (promoted["model"], promoted["challenger"], promoted["policy"]) == (
        made["challenger"],
        None,
        policy,
    )
    for wrong in (
        {"model": None},
        {"policy": {"approve_below": 0.9}},
        {"policy": {"decline_above": None}},
        {"policy": {"aprove_below": 0.1}},
        {"policy": {"on_warning": {"unseen": "ignore"}}},
        {"policy": {"reasons": {"age": {"code": "R"}}}},
        {"revision": 1},
    ):
        refused(patch(**wrong), 422, "invalid_request")
    assert ok(api.get(path)) == promoted
    assert ok(patch(policy=None))["policy"] is None
    refused(api.patch("/v1/deployments/absent", json={}), 404, "deployment_not_found")


def test_a_policy_on_a_protected_feature_needs_force_once(api):
    model = small(api, api.upload(as_csv(loans().assign(Gender=["f", "m"] * 200)))["id"])
    refused(
        api.deploy("by sex", model, policy=POLICY), 409, "protected_feature", "'Gender'", "force"
    )
    ok(api.deploy("by sex", model), 201)
    path = "/v1/deployments/by sex"
    refused(api.patch(path, json={"policy": POLICY}), 409, "protected_feature")
    assert ok(api.patch(path, json={"policy": POLICY, "force": True}))["forced"]
    ok(api.patch(path, json={"policy": {"approve_below": 0.1}}))
    ok(api.deploy("not by sex", "demo", policy=POLICY), 201)
    refused(api.deploy("not by sex", model), 409, "new_fields", "callers do not send", "unlawful")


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
