"""What a team would write by hand: FastAPI in front of a model in the working directory."""

import joblib
import numpy as np
import orjson
from fastapi import FastAPI, Request, Response

from benchmarks.onnx_peer import session_for

forest, names = joblib.load("forest.joblib")
session = session_for(forest)
app = FastAPI(
    telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
)


async def matrix_of(request):
    rows = orjson.loads(await request.body())["rows"]
    return np.array([[row[name] for name in names] for row in rows], np.float32)


def answer(probabilities):
    body = orjson.dumps({"probabilities": probabilities}, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, media_type="application/json")


@app.post("/empty")
async def empty():
    return Response(b"{}", media_type="application/json")


@app.post("/scikit-learn")
async def with_scikit_learn(request: Request):
    return answer(forest.predict_proba(await matrix_of(request)))


@app.post("/onnx-runtime")
async def with_onnx_runtime(request: Request):
    return answer(session.run(None, {"x": await matrix_of(request)})[0])
