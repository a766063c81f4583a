"""The clients that users already have. `make test-system` installs them in .venv-clients."""

import json
import os
import subprocess

import numpy as np
import pytest

from tests.support.data import ROOT, as_csv, as_json_rows, loans

pytestmark = pytest.mark.system
NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}


@pytest.mark.parametrize(
    "client", ["mlflow", "triton-binary", "triton-json", "triton-matrix", "kserve", "generated"]
)
def test_a_real_client_gets_the_services_probabilities(server, tmp_path, client):
    api = server.api
    frame = loans(150)
    model = "generated" if client == "generated" else "demo-loans"
    if client == "triton-matrix":
        model = api.train("demo", ignore=["housing", "checking", "purpose"])["id"]
    (file := tmp_path / "loans.csv").write_bytes(as_csv(frame))
    driver = [ROOT / ".venv-clients/bin/python", ROOT / "tests/clients/drive.py"]
    command = [*driver, client, server.url, "unused", model, file]
    result = subprocess.run(
        command, cwd=tmp_path, env=os.environ | NO_TELEMETRY, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr[-5000:]
    found = json.loads(result.stdout.splitlines()[-1])
    np.testing.assert_allclose(found, api.score(model, as_csv(frame)), atol=1e-12)


@pytest.mark.parametrize("client", ["java Post.java", "node post.mjs"])
def test_a_languages_own_http_client_decides_and_scores(server, client):
    def post(path, body):
        command = [*client.split(), f"{server.url}/v1/{path}", "unused"]
        sent = json.dumps(body).encode()
        output = subprocess.check_output(command, input=sent, cwd=ROOT / "tests/clients")
        return [json.loads(line) for line in output.splitlines()]

    rows = as_json_rows(loans(2000))
    expected = server.api.score("demo", rows)
    decisions = post("deployments/demo-loans/decisions", {"applicant": rows[0]})
    assert [decision["probability"] for decision in decisions] == [expected[0][0]] * 2
    scores = post("models/demo/predict_proba", {"rows": rows})
    assert [answer["probabilities"] for answer in scores] == [expected] * 2
