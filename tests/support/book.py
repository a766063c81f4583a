"""A year of dated applications, and ways to put them on a deployment's record."""

import io

import pandas as pd

from service.workflows.demo_data import GRADES, POLICY, RULES, generate_year
from tests.support.data import as_csv
from tests.support.server import ok

FULL_POLICY = POLICY | {"rules": RULES, "grades": GRADES}
RECORDED = {"record": True, "reference": "application_id", "applied_at": "applied_at"}


def year(rows_a_month=150):
    return pd.read_csv(io.StringIO(generate_year(2024, rows_a_month, seed=500).write_csv()))


def record(api, deployment, frame, **options):
    """Records the rows with their outcomes left out. Returns the batch and its result."""
    content = as_csv(frame.drop(columns="outcome"))
    batch, result = api.batch(deployment, content, **RECORDED | options)
    return batch, pd.read_csv(io.StringIO(result))


def add_outcomes(api, deployment, frame):
    content = as_csv(frame[["application_id", "outcome"]].set_axis(["reference", "label"], axis=1))
    return ok(api.post(f"/v1/deployments/{deployment}/outcomes", content=content))


def exported(api, deployment, **query):
    answer = api.get("/v1/decisions/export", params={"deployment": deployment, **query})
    return pd.read_csv(io.StringIO(answer.text))
