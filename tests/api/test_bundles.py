import io
import json
import zipfile
from contextlib import suppress

import numpy as np
import pytest

from service.errors import Invalid
from service.ml.algorithms import ALGORITHMS
from service.ml.exports import bundle
from service.runtime.arrays import from_npz, to_npz
from service.workflows import bundles
from tests.support.book import FULL_POLICY, record, year
from tests.support.data import ROOT, as_csv, as_json_rows, loans
from tests.support.server import ok, refused

STORED = ROOT / "tests/store/bundles"
ROWS = as_json_rows(loans(40, seed=8))
SMALL = {"params": {"n_estimators": 4}}
KINDS = {
    **{name: {"algorithm": name} for name in ("tree", "logistic", "scorecard", "blend")},
    **{
        name: {"algorithm": name, **SMALL}
        for name in ALGORITHMS.keys() - {"tree", "logistic", "scorecard", "blend"}
    },
    "networks": {"algorithm": "bagging", "params": {"n_estimators": 2, "base": "mlp"}},
    "isotonic": {"calibration": "isotonic", "population_rate": 0.05, **SMALL},
    "many classes": {"target": "housing", "algorithm": "gradient_boosting", **SMALL},
}


def export(api, model):
    return api.get(f"/v1/models/{model}/export", params={"format": "bundle"}).content


def import_(api, content, **query):
    return api.post("/v1/models/import", files={"file": content}, params=query)


@pytest.fixture(scope="module")
def exports(api):
    """By kind: a model's id, and its bundle."""
    frame = loans(500).assign(purpose=lambda f: f["purpose"] + (f["age"] % 5).astype(str))
    dataset = api.upload(as_csv(frame))["id"]
    ids = {kind: api.train(dataset, **KINDS[kind])["id"] for kind in sorted(KINDS)}
    return {kind: (id_, export(api, id_)) for kind, id_ in ids.items()}


@pytest.mark.parametrize("kind", sorted(KINDS))
def test_an_imported_model_answers_as_its_original(api, exports, kind):
    original, content = exports[kind]
    model = ok(import_(api, content), 201)
    assert (model["status"], model["origin"]["model"]) == ("ready", original)
    assert api.score(model["id"], ROWS) == api.score(original, ROWS)
    curves = (
        "roc",
        "confusion",
        "margins",
        "calibration",
        "gains",
        "cutoffs",
        "error",
        "diversity",
    )
    parts = ("metrics", "importance", "schema", "curves/partial_dependence", "curves/boundary")
    if kind == "isotonic":  # With weights, a quantile at a tie depends on the order of the sum.
        curves = tuple(name for name in curves if name != "margins")
    for part in (*parts, *(f"curves/{name}" for name in curves)):
        before, after = (api.get(f"/v1/models/{id_}/{part}") for id_ in (original, model["id"]))
        rounded = (
            json.loads(a.text, parse_float=lambda n: round(float(n), 8)) for a in (before, after)
        )
        assert next(rounded) == next(rounded), part


@pytest.mark.database
def test_a_model_goes_from_development_to_production(api, start_server):
    production, content = start_server("serve").api, export(api, "demo")
    assert b"generated-0" not in content
    assert not any(
        values.size
        for name, values in from_npz(bundle.payload_of(content)).items()
        if name.startswith("scores/") and "." not in name
    )
    model = ok(import_(production, content, name="risk"), 201)
    refused(import_(production, content, name="risk"), 409, "name_taken")
    assert (model["origin"]["name"], model["origin"]["dataset_name"]) == ("demo", "demo")
    refused(production.get(f"/v1/datasets/{model['dataset']}/rows"), 409, "rows_erased")
    assert len(ok(production.get("/v1/datasets"))["data"]) == 1

    found = []
    for server, name in ((api, "demo"), (production, "risk")):
        ok(server.deploy("carried", name, policy=FULL_POLICY), 201)
        record(server, "carried", year(20))
        live = ok(server.get("/v1/deployments/carried/monitoring"))
        found.append([live[name] for name in ("score_psi", "features", "like_for_like", "grades")])
    assert found[0] == found[1]
    assert "DeLong" in production.get("/v1/deployments/carried/report").text
    assert "imported" in production.get("/v1/models/risk/report").text
    body = {"model": "risk", "dataset": production.upload(as_csv(loans()))["id"]}
    warnings = ok(production.post("/v1/evaluations?wait=120", json=body), 201)["warnings"]
    assert "without its training rows" in warnings[0]["message"]
    assert ok(import_(api, export(production, "risk")), 201)["origin"]["name"] == "demo"


@pytest.mark.parametrize("file", sorted(STORED.glob("*.bundle")), ids=lambda file: file.name)
def test_a_stored_bundle_gives_the_probabilities_that_it_gave(api, file):
    recorded = json.loads(file.with_suffix(".json").read_text())
    model = ok(import_(api, file.read_bytes()), 201)["id"]
    np.testing.assert_allclose(
        api.score(model, recorded["rows"]), recorded["probabilities"], atol=1e-12
    )


def test_what_is_no_whole_bundle_is_refused_by_name(api, exports, monkeypatch):
    content = exports["tree"][1]
    for other in b"", as_csv(loans()), api.get("/v1/models/demo/export?format=joblib").content:
        refused(api.post("/v1/models/import", content=other), 422, "not_a_bundle")
    refused(api.post("/v1/datasets", content=content), 422, "unreadable_file", "/v1/models/import")
    flipped = bytearray(content)
    flipped[len(content) // 2] ^= 1
    for damaged in content[:-1], content[:20], content + b"\0", bytes(flipped):
        refused(import_(api, damaged), 422, "damaged_bundle", "checksum")
    arrays = from_npz(payload := bundle.payload_of(content))
    later_model = bundle.sealed(to_npz(arrays | {"model/format_version": np.array(99)}))
    monkeypatch.setattr(bundle, "VERSION", bundle.VERSION + 1)
    for newer in bundle.sealed(payload), later_model:
        refused(import_(api, newer), 422, "newer_bundle", "Upgrade")


def test_pickles_and_bombs_are_refused(exports):
    arrays, pickled, bomb = (
        from_npz(bundle.payload_of(exports["tree"][1])),
        io.BytesIO(),
        io.BytesIO(),
    )
    np.savez(pickled, **arrays | {"model/nodes": np.array([{}], object)})
    with zipfile.ZipFile(bomb, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.npy", bytes(10**7))
    for file, words in (pickled, "pickle"), (bomb, "its size"):
        with pytest.raises(Invalid, match=words):
            bundles.read(bundle.sealed(file.getvalue()))


def altered(values, random):
    """An array with one element, its length, its shape or its type changed."""
    how, values = random.integers(8), values.copy()
    if how < 5 and values.size and values.dtype.kind != "U":
        flat = (values.view(np.uint32) if values.dtype.names else values).reshape(-1)
        near = random.choice(flat).item() + random.integers(-2, 3).item()
        extreme = [np.nan, np.inf, -1e308, 0, -1] if flat.dtype.kind == "f" else [0, -1, 255, 2**31]
        flat[random.integers(len(flat))] = np.array(
            random.choice([near, random.choice(extreme)])
        ).astype(flat.dtype)
        return values
    flat = values.reshape(-1)
    return random.choice(
        np.array(
            [
                None,
                flat[:-1],
                flat[:0],
                np.r_[flat, flat],
                flat[None],
                np.zeros(values.shape, "f2"),
            ],
            object,
        )[1:]
    )


def altered_json(value, random):
    """A JSON value with one part, at any depth, replaced or left out."""
    keys = list(value) if type(value) is dict else range(len(value)) if type(value) is list else ()
    if not keys or random.random() < 0.1:
        return [None, -1, 1e308, 2**70, "x", [], {}, True][random.integers(8)]
    key, value = keys[random.integers(len(keys))], value.copy()
    if random.random() < 0.1:
        del value[key]
    else:
        value[key] = altered_json(value[key], random)
    return value


def hostile(content, random):
    arrays = from_npz(bundle.payload_of(content))
    texts = ["manifest", "model/description"]
    if (name := random.choice([*arrays, *texts * 5])) in texts:
        text = json.dumps(altered_json(json.loads(arrays[name].tobytes()), random))
        arrays[name] = np.frombuffer(text.encode(), np.uint8)
    else:
        arrays[name] = altered(arrays[name], random)
    return bundle.sealed(to_npz(arrays))


@pytest.mark.parametrize("kind", sorted(KINDS))
def test_an_altered_bundle_with_a_right_checksum_is_refused_or_is_safe_to_use(api, exports, kind):
    """The tests' kernels check their bounds, so a wrong index that got through would be a 500."""
    random, accepted = np.random.default_rng(len(kind)), []
    for _ in range(120):
        content = hostile(exports[kind][1], random)
        with suppress(Invalid):
            bundles.read(content)
            accepted.append(content)
    assert 5 < len(accepted) < 80
    for content in accepted[:8]:
        model = ok(import_(api, content), 201)["id"]
        answers = [api.offer(model, ROWS, route) for route in ("predict_proba", "explain")]
        answers += [
            api.get(f"/v1/models/{model}/{part}")
            for part in ("curves/cutoffs", "scorecard", "drift?dataset=demo")
        ]
        assert all(answer.status_code < 500 for answer in answers)
