"""Characters that a database or a pattern treats unlike others."""

from urllib.parse import quote

import pytest

from service.workflows.demo_data import EXAMPLE_ROW as ROW
from service.workflows.demo_data import POLICY
from tests.support.data import as_csv, loans
from tests.support.server import ok, refused

pytestmark = pytest.mark.database
PERSIAN = "\u0648\u0627\u0645\u200c\u0647\u0627"  # "Loans", spelt with a zero-width non-joiner


def test_a_name_that_is_accepted_is_found(api):
    api.upload(as_csv(loans()), name=PERSIAN)
    model = api.train(PERSIAN, name=PERSIAN, algorithm="tree")
    assert ok(api.get("/v1/models", params={"name": PERSIAN}))["data"] == [model]
    ok(api.deploy(f"{PERSIAN}2", PERSIAN, policy=POLICY), 201)
    assert ok(api.decide(f"{PERSIAN}2", ROW), 201)["model"] == model["id"]


def test_a_nul_is_found_nowhere_and_breaks_nothing(api):
    for kind in ("datasets", "models", "deployments", "decisions"):
        assert api.get(f"/v1/{kind}/{quote('a' + chr(0))}").status_code == 404
    ok(api.decide("demo-loans", ROW | {"note": "a\0b"}, "with-nul"), 201)
    outcomes = {"outcomes": [{"reference": "with-nul", "label": "no\0ne"}]}
    refused(api.post("/v1/deployments/demo-loans/outcomes", json=outcomes), 422, "unknown_class")


def test_a_class_with_a_nul_can_be_decided_by_and_monitored(api):
    file = as_csv(loans()).replace(b",good", b",go\0od")
    model = api.train(api.upload(file, encoding="utf-8")["id"], algorithm="tree")
    assert model["classes"] == ["bad", "go\0od"]
    for part in ("report", "export", "curves/roc?label=go%00od"):
        assert api.get(f"/v1/models/{model['id']}/{part}").is_success
    ok(api.deploy("nul", model["id"], policy=POLICY), 201)
    ok(api.decide("nul", ROW, "r"), 201)
    outcomes = {"outcomes": [{"reference": "r", "label": "go\0od"}]}
    assert ok(api.post("/v1/deployments/nul/outcomes", json=outcomes))["matched"] == 1
    assert ok(api.get("/v1/deployments/nul/monitoring"))["outcomes"] == 1
