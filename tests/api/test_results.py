import re
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from service.ml.evaluation.comparison import paired_test
from service.ml.evaluation.curves import CURVES
from service.ml.evaluation.curves.inputs import CurveOptions
from service.settings import Settings
from service.store import models, tables
from service.workflows.context import Context
from service.workflows.results import Results
from tests.support.data import (
    AWKWARD_NAMES,
    REFERENCE,
    as_csv,
    as_json_rows,
    awkward_loans,
    loans,
    reference,
)
from tests.support.pages import Page
from tests.support.server import ok, refused
from tests.support.variety import VARIETY

SVG_TEXT = "{http://www.w3.org/2000/svg}text"


@pytest.fixture(scope="module")
def case(api):
    """A voting forest with raw shares, its weighted held-out rows, and their scores."""
    training, held_out = (
        loans(n, seed).assign(w=np.arange(n) % 3 + 1) for n, seed in ((900, 1), (500, 2))
    )
    first, second = (api.upload(as_csv(frame))["id"] for frame in (training, held_out))
    params = {"n_estimators": 41, "aggregation": "vote", "min_samples_leaf": 1}
    request = {"params": params, "weight": "w", "validation": {"dataset": second}}
    model = api.train(first, calibration="none", **request)["id"]
    held_out["p"] = np.array(api.score(model, as_csv(held_out)))[:, 0]
    return model, held_out.assign(bad=held_out["outcome"] == "bad"), training


def test_roc_equals_scikit_learns(api, case):
    model, rows, _ = case
    (line,) = api.part(model, "curves/roc")["lines"]
    false, true, thresholds = metrics.roc_curve(
        rows["bad"], rows["p"], sample_weight=rows["w"], drop_intermediate=False
    )
    assert line["false_positive_rate"] == pytest.approx(false)
    assert line["true_positive_rate"] == pytest.approx(true)
    assert line["thresholds"][1:] == pytest.approx(thresholds[1:])
    assert line["auc"] == pytest.approx(metrics.auc(false, true))


def test_the_cutoff_table_finds_the_cheapest_threshold(api, case):
    model, rows, _ = case
    table = api.part(model, "curves/cutoffs", false_negative_cost=5)

    def counts(threshold):
        return metrics.confusion_matrix(
            rows["bad"], rows["p"] >= threshold, sample_weight=rows["w"]
        ).ravel()

    for cutoff in (table["cutoffs"][30], table["cheapest"]):
        tn, fp, fn, tp = counts(cutoff["threshold"])
        names = "true_negatives", "false_positives", "false_negatives", "true_positives"
        assert [cutoff[name] for name in names] == [tn, fp, fn, tp]
        assert cutoff["bad_rate"] == pytest.approx(fn / (fn + tn))
        assert cutoff["approval_rate"] == pytest.approx((fn + tn) / rows["w"].sum())
    least = min(counts(threshold) @ [0, 1, 5, 0] for threshold in rows["p"].unique())
    assert table["cheapest"]["cost"] == pytest.approx(least / rows["w"].sum())
    assert table["break_even"] == pytest.approx(1 / 6)


def test_the_other_curves_agree_with_the_metrics(api, case):
    model, rows, _ = case
    measured = api.part(model, "metrics")
    errors, gains = api.part(model, "curves/error"), api.part(model, "curves/gains")
    for name, figures in measured.items():
        assert errors[name][-1] == pytest.approx(1 - figures["accuracy"])
    assert errors["validation"][0] > errors["validation"][-1]
    assert gains["ks"] == pytest.approx(measured["validation"]["ks"])
    rate = np.average(rows["bad"], weights=rows["w"])
    assert np.mean([decile["event_rate"] for decile in gains["deciles"]]) == pytest.approx(rate)
    bands = pd.DataFrame(api.part(model, "curves/calibration")["bands"])
    assert np.average(bands["observed"], weights=bands["rows"]) == pytest.approx(rate)
    assert bands["predicted"].is_monotonic_increasing
    margins = np.where(rows["bad"], 2 * rows["p"] - 1, 1 - 2 * rows["p"]).repeat(rows["w"])
    assert api.part(model, "curves/margins")["margins"]["validation"][100] == pytest.approx(
        np.median(margins)
    )


def test_averaging_removes_exactly_the_variance_between_members(api, case):
    found, oob = api.part(case[0], "curves/diversity"), api.part(case[0], "metrics")["oob"]
    assert found["ensemble_brier"] == pytest.approx(oob["brier"])
    # A voting member's Brier score is its error rate, and with two classes strength is 1 - 2 x
    # that.
    assert found["member_brier"] == pytest.approx((1 - found["strength"]) / 2)
    assert 0.1 < found["correlation"] < 0.5


def test_effects_are_what_scoring_gives(api, case):
    model, _, training = case
    curve = api.part(model, "curves/partial_dependence", feature="checking")
    for level, mean in zip(curve["values"], curve["probabilities"]["bad"], strict=True):
        scores = np.array(api.score(model, as_json_rows(training.assign(checking=level))))
        assert mean == pytest.approx(np.average(scores[:, 0], weights=training["w"]))
    boundary = api.part(model, "curves/boundary", x="debt_ratio", y="housing")
    first, _, last = boundary["panels"]
    row = api.part(model, "schema")["examples"][0] | {"housing": boundary["y"]["values"][2]}
    scores = api.score(model, [row | {"debt_ratio": value} for value in boundary["x"]["values"]])
    assert last["shares"][2] == pytest.approx([bad for bad, _ in scores], abs=1e-6)
    assert (first["members"], last["members"]) == (1, 41)
    assert set(np.ravel(first["shares"])) <= {0, 1}


@pytest.mark.parametrize("target", ["outcome", "housing"])
@pytest.mark.parametrize("variety", VARIETY, ids=str)
def test_every_curve_is_given_or_clearly_refused(api, variety, target):
    target = "outcome" if variety.name == "scorecard" else target  # It takes two classes only.
    model = api.train(api.upload(as_csv(loans(300)))["id"], target, **variety.request)
    model, chosen = (
        model["id"],
        {choice["parameter"]: choice["value"] for choice in model["chosen"]},
    )
    absent = {"calibration", "gains", "cutoffs"} if target == "housing" else set()
    absent |= (
        {"error"}
        if variety.name in ("tree", "logistic", "scorecard") or chosen.get("n_estimators") == 1
        else set()
    )
    absent |= set() if variety.name in ("bagging", "random_forest") else {"diversity"}
    for name in CURVES:
        response = api.get(f"/v1/models/{model}/curves/{name}")
        refused(response, 422, "not_applicable") if name in absent else ok(response)


def test_plots_show_users_text_as_text(api):
    frame = awkward_loans().assign(day=pd.date_range("2024-01-01", periods=600))
    model = api.train(
        api.upload(as_csv(frame))["id"], include=["day"], params={"n_estimators": 20}
    )["id"]
    path = f"/v1/models/{model}"
    texts = set()
    for name in CURVES:
        response = api.get(f"{path}/plots/{name}.svg")
        assert response.headers["content-type"] == "image/svg+xml", response.text
        texts |= {text.text for text in ET.fromstring(response.content).iter(SVG_TEXT)}
    assert texts >= {*AWKWARD_NAMES.values(), "_<b>&", "$ok$ "}
    picture = api.get(
        f"{path}/plots/boundary.png", params={"x": "day", "y": "당좌 예금", "members": 3}
    )
    assert picture.content.startswith(b"\x89PNG")
    page = api.get(f"{path}/report").text
    assert "<script" not in page
    assert "&lt;script&gt;" in page


def test_a_report_shows_what_applies_to_many_classes_or_no_held_out_rows(api):
    many = api.train("demo", "purpose", params={"n_estimators": 5})["id"]
    assert "5 classes" in api.get(f"/v1/models/{many}/report").text
    blind = api.train("demo", algorithm="logistic", validation={"method": "none"})["id"]
    assert "No rows were held out" in api.get(f"/v1/models/{blind}/report").text
    refused(api.get(f"/v1/models/{blind}/plots/roc.png"), 422, "not_applicable", "rows=training")


def test_partial_dependence_sets_missing_and_special_values_apart(api):
    frame = loans(900)
    is_bad = frame["outcome"] == "bad"
    frame.loc[is_bad & (frame.index % 3 == 0), "age"] = None
    frame.loc[~is_bad & (frame.index % 5 == 0), "age"] = -9
    request = {"special_values": {"age": [-9, -8]}, "validation": {"method": "none"}}
    model = api.train(dataset := api.upload(as_csv(frame))["id"], algorithm="logistic", **request)[
        "id"
    ]
    apart = api.part(model, "curves/partial_dependence", feature="age")["apart"]
    assert list(apart) == ["-9", "missing"]
    for name, value in (("-9", -9), ("missing", None)):
        rows = [row | {"age": value} for row in api.rows(dataset, 1000)]
        assert apart[name]["bad"] == pytest.approx(np.mean(api.score(model, rows), axis=0)[0])
    picture = api.get(f"/v1/models/{model}/plots/partial_dependence.svg?feature=age").content
    texts = {text.text for text in ET.fromstring(picture).iter(SVG_TEXT)}
    assert texts >= {"-9", "missing", "Mean probability of outcome = bad"}


def test_a_report_counts_the_classes_names_the_weight_and_explains_its_figures(api):
    frame = loans(600).assign(w=2)
    model = api.train(api.upload(as_csv(frame))["id"], weight="w", params={"n_estimators": 30})
    text = Page(api.get(f"/v1/models/{model['id']}/report")).text
    held = re.search(r"outcome = bad (\d+) \(\S+\) (\d+)", text)
    assert int(held[1]) + int(held[2]) == 2 * (frame["outcome"] == "bad").sum()
    assert "Weight column w" in text
    assert "Accuracy" not in text.partition("Data Dataset")[0]
    for term in (
        "Log loss How",
        "Brier The",
        "Out-of-bag Training rows",
        "AUC lost How",
        "Strength is",
    ):
        assert term in text


def test_wrong_curve_options_are_refused(api):
    def get(query):
        return api.get(f"/v1/models/demo/{query}")

    refused(get("plots/rock.svg"), 404, "plot_not_found", "'roc'")
    refused(get("curves/roc?members=3"), 422, "invalid_request", "`members`")
    refused(get("curves/boundary?x=agee"), 422, "unknown_column", "'age'")
    refused(get("curves/boundary?members=9999"), 422, "invalid_request", "500")


def test_the_paired_test_equals_procs():
    scores = pd.read_csv(REFERENCE / "delong_scores.csv")
    expected = reference("delong.json")["paired"]
    found = paired_test(
        *scores[["score_a", "score_b"]].to_numpy().T, (scores["label"] == 1).to_numpy()
    )
    assert (found.z, found.p) == pytest.approx((expected["z"], expected["p"]), abs=1e-10)
    assert found.difference_ci == pytest.approx(expected["difference_ci95"], abs=1e-10)


@pytest.mark.database
def test_only_usual_plots_are_stored_and_only_so_many_bytes_of_them(server, api, monkeypatch):
    model = api.train("demo", algorithm="tree")["id"]
    context = Context(Settings(database_url=server.database_url))

    def n_stored():
        with context.db.read() as connection:
            own = tables.documents.select().where(tables.documents.c.model_id == model)
            return len(connection.execute(own).all())

    before = n_stored()
    for query in ("cutoffs.svg?false_negative_cost=3", "boundary.svg?x=age&y=amount", "roc.svg"):
        assert api.get(f"/v1/models/{model}/plots/{query}").is_success
    assert n_stored() == before + 1
    monkeypatch.setattr(models, "MOST_DOCUMENT_BYTES", 1000)
    assert Results(context, model).plot("gains", "svg", CurveOptions())
    assert n_stored() == before + 1
    context.db.close()
