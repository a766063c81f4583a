"""Drives a running service with one real client, and prints the probabilities that it got.

It runs in the clients' own environment: python drive.py CLIENT URL KEY MODEL FILE.
"""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

client, url, key, model, file = sys.argv[1:]
frame, headers = pd.read_csv(file), {"Authorization": f"Bearer {key}"}


def column(name, datatype):
    return (
        frame[name].fillna("").to_numpy(object)
        if datatype == "BYTES"
        else frame[name].to_numpy(float)
    )


def mlflow():
    from mlflow.pyfunc.scoring_server.client import ScoringServerClient

    server = ScoringServerClient(*url.removeprefix("http://").split(":"))
    server.ping()
    return server.invoke(frame).get_predictions("ndarray")


def triton(binary=True, matrix=False):
    import tritonclient.http as http

    server = http.InferenceServerClient(url.removeprefix("http://"))
    assert server.is_server_live()
    assert server.is_server_ready()
    assert server.is_model_ready(model, headers=headers)
    tensors = server.get_model_metadata(model, headers=headers)["inputs"]
    arrays = {(t["name"], t["datatype"]): column(t["name"], t["datatype"]) for t in tensors}
    if matrix:
        arrays = {("input-0", "FP32"): np.column_stack(list(arrays.values())).astype(np.float32)}
    inputs = [
        http.InferInput(name, array.shape, kind).set_data_from_numpy(array, binary)
        for (name, kind), array in arrays.items()
    ]
    outputs = (
        None
        if binary
        else [http.InferRequestedOutput(name, False) for name in ("labels", "probabilities")]
    )
    result = server.infer(model, inputs, outputs=outputs, headers=headers)
    assert len(result.as_numpy("labels")) == len(frame)
    return result.as_numpy("probabilities")


async def kserve():
    import httpx
    from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig

    server = InferenceRESTClient(RESTConfig(protocol="v2"))
    assert await server.is_server_live(url)
    assert await server.is_server_ready(url)
    assert await server.is_model_ready(url, model, headers=headers)
    inputs = []
    for tensor in httpx.get(f"{url}/v2/models/{model}", headers=headers).json()["inputs"]:
        inputs.append(InferInput(tensor["name"], [len(frame)], tensor["datatype"]))
        inputs[-1].set_data_from_numpy(column(tensor["name"], tensor["datatype"]))
    answer = await server.infer(
        url, InferRequest(model, inputs), model_name=model, headers=dict(headers)
    )
    return answer.get_output_by_name("probabilities").as_numpy()


def generated():
    """The whole job, from upload to decision. It makes the model and a deployment of that name."""
    generator = Path(sys.executable).with_name("openapi-python-client")
    Path("config.json").write_text('{"post_hooks": []}')
    options = ["--meta", "none", "--config", "config.json"]
    command = [generator, "generate", "--url", f"{url}/openapi.json", *options]
    output = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    # It has no support for CSV bodies or for pictures, and must find nothing else to complain of.
    assert output.count("WARNING") == output.count("Unsupported content"), output
    sys.path.insert(0, ".")
    from woodlot_client import AuthenticatedClient, models
    from woodlot_client.api.datasets import upload_dataset
    from woodlot_client.api.decisions import decide
    from woodlot_client.api.deployments import put_deployment
    from woodlot_client.api.models import get_model, train_model
    from woodlot_client.api.results import get_metrics
    from woodlot_client.types import File

    session = {
        "client": AuthenticatedClient(url, key, timeout=120, raise_on_unexpected_status=True)
    }
    assert get_model.sync("nobody", **session).code == "model_not_found"
    with Path(file).open("rb") as opened:
        dataset = upload_dataset.sync(
            body=models.UploadDatasetFilesBody(File(opened, "loans.csv")), **session
        )
    trained = train_model.sync(
        body=models.ModelRequest(dataset=dataset.id, target="outcome"), wait=120, **session
    )
    assert get_metrics.sync(trained.id, **session).validation.auc == trained.metrics.auc
    policy = models.Policy(approve_below=0.2, decline_above=0.4)
    put_deployment.sync(model, body=models.Promotion(model=trained.id, policy=policy), **session)
    rows = map(models.ApplicationApplicant.from_dict, json.loads(frame.to_json(orient="records")))
    bad = np.array(
        [decide.sync(model, body=models.Application(row), **session).probability for row in rows]
    )
    return np.column_stack([bad, 1 - bad])


CLIENTS = {
    "mlflow": mlflow,
    "triton-binary": triton,
    "triton-json": lambda: triton(binary=False),
    "triton-matrix": lambda: triton(matrix=True),
    "kserve": lambda: asyncio.run(kserve()),
    "generated": generated,
}
print(json.dumps(CLIENTS[client]().tolist()))
