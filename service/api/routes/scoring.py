"""Routes for scoring rows at once, here or elsewhere."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from service.api import examples, lanes, rows, tags, turns
from service.api.dependencies import ModelReference, Service
from service.api.problems import documented
from service.api.schemas.scoring import Explanations, Prediction
from service.errors import Conflict, NotFound, TooLarge
from service.workflows import exports, scoring

router = APIRouter(
    prefix="/v1/models/{model}", tags=[tags.SCORING], responses=documented(NotFound, Conflict)
)

_ROWS = rows.openapi_body("RowsToScore", examples.ROWS, examples.SCORING_FILE)


@router.post(
    "/predict_proba",
    response_model=Prediction,
    responses=documented(TooLarge),
    openapi_extra=_ROWS,
)
@lanes.fast_if_small
async def predict_proba(request: Request, model: ModelReference) -> Response:
    """Each class's probability, for JSON rows or a file. Nothing is stored.

    Fields match by name. An absent feature or an unreadable value is refused with its row and
    column. An unseen level, or a number far outside the training range, is scored with a warning.
    """
    return await rows.answer_rows(request, model, scoring.predict, rows.file_options(request))


@router.post(
    "/explain", response_model=Explanations, responses=documented(TooLarge), openapi_extra=_ROWS
)
async def explain(
    request: Request,
    context: Service,
    model: ModelReference,
    label: Annotated[str | None, Query(description="The class. Default: the positive one.")] = None,
) -> Response:
    """How much each feature moved each row's raw output: exact Shapley values, for trees and for
    `logistic`. It takes the same rows as `predict_proba`.
    """
    work, options = partial(scoring.explain, context, label), rows.file_options(request, "label")
    return await rows.answer_rows(request, model, work, options, turns.EXPLAINING)


@router.get("/schema")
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
async def export_model(
    context: Service,
    model: ModelReference,
    format: Annotated[exports.Format, Query(description="The kind of file.")] = "onnx",
) -> Response:
    """A file: `onnx` for ONNX Runtime alone, or `joblib` for where Woodlot is installed."""
    name, content = await turns.EXPORTS.run(exports.export, context, model, format)
    return Response(
        content,
        200,
        {"Content-Disposition": f'attachment; filename="{name}"'},
        "application/octet-stream",
    )
