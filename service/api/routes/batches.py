"""Routes for scoring files in the background."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import StreamingResponse

from service.api import examples, tags, waiting
from service.api.bodies import CSV_ANSWER, csv_response, file_body, received_file
from service.api.dependencies import Service
from service.api.idempotency import IdempotencyKey, ticket_for
from service.api.problems import documented
from service.api.routes.long_work import add_routes
from service.api.schemas.common import OfModelQuery
from service.api.schemas.scoring import Batch, BatchPage, BatchQuery
from service.errors import Conflict, Invalid, NotFound
from service.store.resources import BATCHES
from service.workflows import batches, long_work

router = APIRouter(prefix="/v1/batches", tags=[tags.BATCHES], responses=documented(NotFound))
BatchId = Annotated[str, Path(description="The batch's id.")]
_MODEL = {"type": "string", "description": "The model's id or name.", "example": "demo"}
_FORM = {
    "multipart/form-data": file_body(examples.SCORING_FILE, model=_MODEL)["multipart/form-data"]
}


@router.post(
    "",
    status_code=202,
    responses=waiting.answers(Batch),
    openapi_extra={"requestBody": {"required": True, "content": _FORM}},
)
async def create_batch(
    request: Request,
    response: Response,
    context: Service,
    query: Annotated[BatchQuery, Query()],
    key: IdempotencyKey = None,
) -> Batch:
    """Scores every row of a file. A bad row gets an error and no score, and the rest are scored.
    Given a deployment with a policy, it adds points, decisions and reasons, without recording them.
    """
    options = batches.BatchOptions(**query.model_dump(exclude={"model", "wait"}))
    async with received_file(request, "model") as upload:
        if not (model := query.model or upload.fields.get("model")):
            raise Invalid("invalid_request", "Name the model in the form field `model`.")
        submit = partial(batches.submit, context, model, upload.file, options)
        ticket = await upload.turns.run(ticket_for, request, key, model, upload.file)
        return Batch.of(
            await waiting.started(
                request, response, BATCHES, submit, ticket, query.wait, upload.turns
            )
        )


@router.get("")
def list_batches(context: Service, query: Annotated[OfModelQuery, Query()]) -> BatchPage:
    """Newest first."""
    records, cursor = long_work.page_of_model(
        context, BATCHES, query.paging, query.status, query.model
    )
    return BatchPage(data=list(map(Batch.of, records)), next_cursor=cursor)


@router.get(
    "/{batch}/result", response_class=StreamingResponse, responses=CSV_ANSWER | documented(Conflict)
)
def get_batch_result(context: Service, batch: BatchId) -> StreamingResponse:
    """A CSV with one line for each input row, in order: `row`, the identifier columns, a
    `probability_` column for each class, `label`, `warnings` and `error`.
    """
    record, size, chunks = batches.result(context, batch)
    return csv_response(chunks, record.id, size)


add_routes(router, BATCHES, Batch)
