"""Routes for scoring and explaining rows, and for exporting a model to score elsewhere."""

import logging
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from service.api import pools
from service.api.bodies import rows
from service.api.bodies.rows import RowsBody
from service.api.dependencies import ModelReference, Service, cached_model, context_of
from service.api.openapi import examples, tags
from service.api.openapi.bodies import json_or_file_body
from service.api.problems import documented
from service.api.responses import json_response
from service.api.route_rules import Lane, route_rules
from service.api.schemas.scoring import Explanations, Prediction
from service.errors import Conflict, NotFound, TooLarge
from service.reading.options import FileOptions
from service.workflows import exports
from service.workflows.context import Context
from service.workflows.keys import Role
from service.workflows.serving import scoring
from service.workflows.serving.model_cache import CachedModel

router = APIRouter(
    prefix="/v1/models/{model}", tags=[tags.SCORING], responses=documented(NotFound, Conflict)
)

_ROWS = json_or_file_body("RowsToScore", examples.ROWS, examples.SCORING_FILE)


@router.post(
    "/predict_proba",
    response_model=Prediction,
    responses=documented(TooLarge),
    openapi_extra=_ROWS,
)
@route_rules(Role.SCORE, lane=Lane.FAST_IF_SMALL, log_level=logging.DEBUG)
async def predict_proba(request: Request, model: ModelReference) -> Response:
    """Each class's probability, for JSON rows or a file. Nothing is stored.

    Fields match by name, and one row may be sent bare, as `schema` gives it. An absent feature or
    an unreadable value is refused with its row and column. An unseen level, or a number far outside
    the training range, is scored with a warning.
    """
    context, options = context_of(request), rows.file_options(request)
    cached = await cached_model(context, model)
    async with rows.received_rows(request) as body:
        return await body.pool().run(_predict, context, cached, body, options)


def _predict(
    context: Context, cached: CachedModel, body: RowsBody, options: FileOptions
) -> Response:
    encoded = rows.encoded_rows(context, cached.model, body, options)
    return json_response(scoring.predict(cached, encoded))


@router.post(
    "/explain", response_model=Explanations, responses=documented(TooLarge), openapi_extra=_ROWS
)
@route_rules(Role.SCORE)
async def explain(
    request: Request,
    context: Service,
    model: ModelReference,
    label: Annotated[str | None, Query(description="The class. Default: the positive one.")] = None,
) -> Response:
    """How much each feature moved each row's raw output: exact Shapley values, for trees and for
    `logistic`. It takes the same rows as `predict_proba`.
    """
    options, cached = rows.file_options(request, "label"), await cached_model(context, model)
    async with rows.received_rows(request) as body:
        return await body.pool(pools.EXPLAINING).run(
            _explain, context, cached, body, options, label
        )


def _explain(
    context: Context, cached: CachedModel, body: RowsBody, options: FileOptions, label: str | None
) -> Response:
    encoded = rows.encoded_rows(context, cached.model, body, options)
    return json_response(scoring.explain(context, cached, encoded, label))


@router.get("/schema")
@route_rules(Role.READ, Role.SCORE)
def get_row_schema(context: Service, model: ModelReference) -> dict[str, Any]:
    """The JSON Schema of one row to score, with an example that works."""
    return context.models.get(model).model.description.inputs.json_schema()


@router.get(
    "/export",
    response_class=Response,
    responses={
        200: {
            "content": {
                "application/octet-stream": {"schema": {"type": "string", "format": "binary"}}
            }
        }
    },
)
@route_rules(Role.READ)
async def export_model(
    context: Service,
    model: ModelReference,
    format: Annotated[exports.Format, Query(description="The kind of file.")] = "onnx",
) -> Response:
    """A file: `onnx` for ONNX Runtime alone, `joblib` for Python where Woodlot is installed, or
    `bundle` for another Woodlot to import.
    """
    name, content = await pools.EXPORTS.run(exports.export, context, model, format)
    return Response(
        content,
        200,
        {"Content-Disposition": f'attachment; filename="{name}"'},
        "application/octet-stream",
    )
