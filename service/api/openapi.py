"""Completes the OpenAPI document with what FastAPI cannot see in the routes' signatures."""

from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from service.api.access import PUBLIC_PATHS
from service.api.problems import Problem
from service.api.schemas.credit import Outcomes
from service.api.schemas.scoring import RowsToScore

INTRODUCTION = """
Upload a CSV, train an ensemble of trees in the background, read its metrics, and score new rows.

The sections below are in the order of the work. Started with `--demo`, the service has a dataset
and a model named `demo` and a deployment `demo-loans`, and every example runs as it stands: open
one and press **Execute**. The demo's loans are generated, and describe no real people.

Errors are problem documents whose `detail` names the cause and the mend. If the service has a key,
give it under **Authorize**.
"""
READ_BY_HAND = (Problem, RowsToScore, Outcomes)


def complete(app: FastAPI) -> None:
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        components = document["components"]
        if "securitySchemes" not in components:
            _, more = models_json_schema(
                [(model, "validation") for model in READ_BY_HAND],
                ref_template="#/components/schemas/{model}",
            )
            components["schemas"] = dict(sorted((more["$defs"] | components["schemas"]).items()))
            components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
            for path, operations in document["paths"].items():
                for operation in operations.values():
                    operation["security"] = [] if path in PUBLIC_PATHS else [{"key": []}]
        return document

    app.openapi = openapi  # type: ignore[method-assign]
