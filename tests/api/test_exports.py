import io
import json

import joblib
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import polars as pl
import pytest

from tests.support.data import as_csv, as_json_rows, loans
from tests.support.server import refused
from tests.support.variety import VARIETY, Variety

VOTING = Variety("bagging", {"base": "logistic", "n_estimators": 3, "aggregation": "weighted_vote"})


def messy(n_rows, seed):
    frame, random = loans(n_rows, seed).drop(columns="application_id"), np.random.default_rng(seed)
    frame["branch"] = [f"b{number}" for number in random.zipf(1.3, n_rows) % 90]
    frame.loc[::9, "checking"] = None
    frame.loc[::5, "late_payments"] = -9
    frame.loc[::11, "age"] = -999
    return frame


@pytest.fixture(scope="module")
def dataset(api):
    return api.upload(as_csv(messy(700, seed=1)), missing="-999")["id"]


def with_onnx_runtime(content, frame):
    onnx.checker.check_model(content, full_check=True)
    session = onnxruntime.InferenceSession(content)
    columns = {
        given.name: frame[[given.name]].fillna("").to_numpy(object)
        if given.type == "tensor(string)"
        else frame[[given.name]].to_numpy(float)
        for given in session.get_inputs()
    }
    return session.run(None, columns)[0], json.loads(
        session.get_modelmeta().custom_metadata_map["classes"]
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("target", "calibration"), [("outcome", "sigmoid"), ("housing", "isotonic")]
)
@pytest.mark.parametrize("variety", [*VARIETY, VOTING], ids=str)
def test_both_exports_give_the_services_probabilities(api, dataset, variety, target, calibration):
    if variety.name == "scorecard" and target == "housing":  # It takes neither that nor isotonic.
        target, calibration = "outcome", "none"
    request = {"special_values": {"late_payments": [-9, -8]}, "calibration": calibration}
    model, frame = api.train(dataset, target, **variety.request, **request), messy(200, seed=2)
    frame["amount"] = frame["amount"].astype(float)
    frame.loc[1, ["purpose", "late_payments", "amount"]] = "yacht", -8, 1e39
    frame.loc[2, ["purpose", "debt_ratio", "checking"]] = None, None, "LOW"
    expected = api.score(model["id"], as_json_rows(frame))

    def exported(kind):
        return api.get(f"/v1/models/{model['id']}/export", params={"format": kind}).content

    probabilities, classes = with_onnx_runtime(exported("onnx"), frame)
    np.testing.assert_allclose(probabilities, expected, atol=1e-9)
    portable = joblib.load(io.BytesIO(exported("joblib")))
    assert portable.classes_.tolist() == classes == model["classes"]
    assert portable.predict_proba(frame.iloc[:, ::-1]).tolist() == expected
    assert (
        portable.predict_proba(pl.DataFrame(as_json_rows(frame), infer_schema_length=None)).tolist()
        == expected
    )


@pytest.mark.parametrize("calibration", ["none", "isotonic"])
def test_onnx_has_the_other_calibrations_of_two_classes(api, dataset, calibration):
    model = api.train(dataset, algorithm="tree", calibration=calibration)["id"]
    frame = messy(50, seed=2)
    probabilities, _ = with_onnx_runtime(api.get(f"/v1/models/{model}/export").content, frame)
    np.testing.assert_allclose(probabilities, api.score(model, as_json_rows(frame)), atol=1e-9)


@pytest.mark.parametrize("algorithm", ["tree", "logistic"])
def test_exports_keep_the_population_rate_new_rare_levels_and_cut_off_outliers(
    api, dataset, algorithm
):
    model = api.train(dataset, algorithm=algorithm, population_rate=0.03)["id"]
    frame = messy(60, seed=2).assign(branch="nowhere", amount=10**9)
    expected, path = api.score(model, as_csv(frame)), f"/v1/models/{model}/export"
    exported, _ = with_onnx_runtime(api.get(path, params={"format": "onnx"}).content, frame)
    np.testing.assert_allclose(exported, expected, atol=1e-9)
    portable = joblib.load(io.BytesIO(api.get(path, params={"format": "joblib"}).content))
    with pytest.warns(UserWarning, match="'amount' is far outside|more warnings"):
        assert portable.predict_proba(frame).tolist() == expected


def test_dates_are_refused_by_name_in_onnx_and_work_in_joblib(api):
    frame = loans().assign(signed=pd.date_range("2024-01-01", periods=400))
    frame.loc[3, "signed"] = pd.NaT
    model = api.train(api.upload(as_csv(frame))["id"], algorithm="logistic", include=["signed"])[
        "id"
    ]
    refused(api.get(f"/v1/models/{model}/export?format=onnx"), 422, "not_exportable", "'signed'")
    portable = joblib.load(io.BytesIO(api.get(f"/v1/models/{model}/export?format=joblib").content))
    assert portable.predict_proba(frame).tolist() == api.score(model, as_csv(frame))
    with pytest.raises(Exception, match="lacks 'age'"):
        portable.predict(frame.drop(columns="age"))
