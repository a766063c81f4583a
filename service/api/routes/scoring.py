"""Routes for scoring rows at once."""

from typing import Any

from fastapi import APIRouter, Request, Response

from service.api import rows, tags
from service.api.dependencies import ModelReference, Service
from service.api.problems import documented
from service.api.schemas.scoring import Prediction
from service.errors import Conflict, NotFound, TooLarge
from service.workflows import scoring

router = APIRouter(
    prefix="/v1/models/{model}", tags=[tags.SCORING], responses=documented(NotFound, Conflict)
)


@router.post(
    "/predict_proba",
    response_model=Prediction,
    responses=documented(TooLarge),
    openapi_extra=rows.OPENAPI,
)
async def predict_proba(request: Request, model: ModelReference) -> Response:
    """Each class's probability, for JSON rows or a file. Nothing is stored.

    Fields match by name. An absent feature or an unreadable value is refused with its row and
    column. An unseen level, or a number far outside the training range, is scored with a warning.
    """
    return await rows.answer_rows(request, model, scoring.predict)


@router.get("/schema")
def get_row_schema(context: Service, model: ModelReference) -> dict[str, Any]:
    """The JSON Schema of one row to score, with an example that works."""
    return context.models.get(model).model.description.inputs.json_schema()
