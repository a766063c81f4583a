"""Completes the OpenAPI document with what FastAPI cannot see in the routes' signatures."""

from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from service.api.problems import MEDIA_TYPE, Problem
from service.api.protocols.inference import InferenceError, InferenceRequest
from service.api.protocols.mlflow import Invocation, MlflowError
from service.api.route_rules import RouteTable
from service.api.schemas.monitoring import Outcomes
from service.api.schemas.scoring import RowsToScore

INTRODUCTION = """
Upload a CSV, train an ensemble of trees in the background, read its metrics, and score new rows.
To do so without writing JSON, use the [console](ui).

The sections below are in the order of the work. Started with `--demo`, the service has a dataset
and a model named `demo` and a deployment `demo-loans`, and every example runs as it stands: open
one and press **Execute**. The demo's loans are generated, and describe no real people.

Errors are problem documents whose `detail` names the cause and the mend. If the service has a key,
give it under **Authorize**.
"""
# Bodies that appear in no route's signature, so FastAPI does not know their schemas.
READ_BY_HAND = (
    Problem,
    RowsToScore,
    Outcomes,
    Invocation,
    MlflowError,
    InferenceRequest,
    InferenceError,
)


def _answer_errors_as(schema: str, responses: dict[str, Any]) -> None:
    """Documents an operation's errors in another protocol's format, with 400 in place of 422."""
    responses["400"] = responses.pop("422")
    content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{schema}"}}}
    for status, response in responses.items():
        if MEDIA_TYPE in response.get("content", {}):
            responses[status] = response | {"content": content}


def complete(app: FastAPI, routes: RouteTable) -> None:
    """Makes `app.openapi` add the missing schemas, and each route's security and error format."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        components = document["components"]
        if "securitySchemes" not in components:
            _, extra_schemas = models_json_schema(
                [(model, "validation") for model in READ_BY_HAND],
                ref_template="#/components/schemas/{model}",
            )
            components["schemas"] = dict(
                sorted((extra_schemas["$defs"] | components["schemas"]).items())
            )
            components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
            for path, operations in document["paths"].items():
                for method, operation in operations.items():
                    rules = routes.find(method.upper(), path).rules
                    operation["security"] = [] if rules.is_public else [{"key": []}]
                    if rules.error_form:
                        _answer_errors_as(rules.error_form.__name__, operation["responses"])
            # A batch's model may also be named in the query, but one field is enough to show.
            batch = document["paths"]["/v1/batches"]["post"]
            batch["parameters"] = [p for p in batch["parameters"] if p["name"] != "model"]
        return document

    app.openapi = openapi  # type: ignore[method-assign]
