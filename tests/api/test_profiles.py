import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from tests.support.data import as_csv, awkward_loans, loans, public_file
from tests.support.server import ok, refused


def profile(api, frame, target="outcome", route="profile", **query):
    path = f"/v1/datasets/{api.upload(as_csv(frame))['id']}/{route}"
    return api.get(path, params={"target": target, **query})


def bin_numbers(values, bins):
    """Places each value by what the bins say of themselves."""
    numbers = pd.Series(-1, values.index)
    for number, found in enumerate(bins):
        if found["label"] == "missing":
            is_in = values.isna()
        elif found["levels"]:
            is_in = values.isin(found["levels"])
        else:
            low, high = (
                end if found[n] is None else found[n]
                for n, end in (("low", -np.inf), ("high", np.inf))
            )
            is_in = (values >= low) & (values < high)
        numbers[is_in] = number
    return numbers


@pytest.mark.parametrize("source", ["generated", "hmeq.csv"])
def test_every_figure_follows_from_the_rows(api, source):
    if source == "generated":
        frame, target, event = loans(3000), "outcome", "bad"
    else:
        frame, target, event = pd.read_csv(io.BytesIO(public_file(source))), "BAD", 1
    found, is_event = ok(profile(api, frame, target)), frame[target] == event
    values = [column["information_value"] for column in found["columns"]]
    assert values == sorted(values, reverse=True)
    assert {c["name"] for c in found["columns"]} == set(frame) - {target, "application_id"}
    for column in found["columns"]:
        numbers = bin_numbers(frame[column["name"]], column["bins"])
        counts, rates = pd.crosstab(numbers, is_event), is_event.groupby(numbers).mean()
        assert [b["rows"] for b in column["bins"]] == counts.sum(axis=1).tolist()
        assert [b["event_rate"] for b in column["bins"]] == pytest.approx(rates.tolist())
        assert column["auc"] == pytest.approx(roc_auc_score(is_event, numbers.map(rates)))
        jeffreys = stats.entropy(counts[True], counts[False]) + stats.entropy(
            counts[False], counts[True]
        )
        if counts.min(axis=None) >= 20:  # With fewer, the smoothing shows.
            assert column["information_value"] == pytest.approx(jeffreys, rel=0.03, abs=1e-3)
        if (
            frame[(neighbour := column["most_correlated"])["name"]].dtype.kind in "if"
            and column["type"] == "numeric"
        ):
            pair = frame[[column["name"], neighbour["name"]]].dropna()
            assert neighbour["correlation"] == pytest.approx(
                stats.spearmanr(pair).statistic, abs=0.01
            )


def test_its_bins_are_a_scorecards(api):
    model = api.train("demo", algorithm="scorecard", validation={"method": "none"})["id"]
    found = ok(api.get("/v1/datasets/demo/profile", params={"target": "outcome"}))
    by_name = {column["name"]: column for column in found["columns"]}
    for feature in api.part(model, "scorecard")["features"]:
        column = by_name[feature["name"]]
        assert column["information_value"] == pytest.approx(feature["information_value"])
        labels = {b["label"] for b in feature["bins"] if b["rows"]}
        assert {b["label"] for b in column["bins"]} == labels


def test_neighbours_special_values_dates_and_many_classes(api):
    frame = loans(1000).assign(day=pd.date_range("2020-01-01", periods=1000))
    frame["tenure"] = frame["housing"].str.upper() + "!"
    frame.loc[::10, "late_payments"], frame.loc[::3, "outcome"] = -9, "open"
    refused(profile(api, frame), 422, "positive_class_required", "'open'")
    found = ok(profile(api, frame, positive_class="BAD", special_values=-9))
    by_name = {column["name"]: column for column in found["columns"]}
    assert found["event_rate"] == (frame["outcome"] == "bad").mean()
    assert by_name["tenure"]["most_correlated"] == {
        "name": "housing",
        "correlation": pytest.approx(1),
    }
    assert by_name["late_payments"]["bins"][-1]["label"] == "special value -9"
    assert by_name["day"]["type"] == "date"
    refused(profile(api, frame, "outcom"), 422, "unknown_column", "'outcome'")
    refused(profile(api, frame, "income"), 422, "continuous_target")


def test_either_class_can_be_the_event(api):
    bad, good = (ok(profile(api, loans(), positive_class=label)) for label in ("bad", "good"))
    assert good["event_rate"] == pytest.approx(1 - bad["event_rate"])
    assert good["columns"][0]["auc"] == pytest.approx(bad["columns"][0]["auc"])


def test_the_picture_keeps_users_text_as_text(api):
    svg = profile(api, awkward_loans(), route="profile.svg").text
    assert "&lt;script&gt;" in svg
    assert profile(api, loans()[["age", "outcome"]], route="profile.png").content[:4] == b"\x89PNG"
