"""Routes for scoring files in the background."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import StreamingResponse

from service.api import waiting
from service.api.bodies.uploads import received_file
from service.api.dependencies import Service, key_id
from service.api.idempotency import IdempotencyHeader, key_for
from service.api.openapi import examples, tags
from service.api.openapi.bodies import file_body
from service.api.problems import documented
from service.api.responses import CSV_ANSWER, csv_response
from service.api.route_rules import route_rules
from service.api.routes.jobs import add_routes
from service.api.schemas.common import OfModelQuery
from service.api.schemas.scoring import BatchQuery
from service.errors import Conflict, Invalid, NotFound
from service.store.paging import Page
from service.store.resources import BATCHES
from service.workflows import batches, jobs
from service.workflows.keys import Role
from service.workflows.views import Batch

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
@route_rules(Role.ADMIN)
async def create_batch(
    request: Request,
    response: Response,
    context: Service,
    query: Annotated[BatchQuery, Query()],
    idempotency_key: IdempotencyHeader = None,
) -> Batch:
    """Scores every row of a file. A bad row gets an error and no score, and the rest are scored.
    Given a deployment with a policy, it adds points, decisions and reasons. `record=true` also
    keeps each row as a decision, exactly once.
    """
    options = batches.BatchOptions(**query.model_dump(exclude={"model", "wait"}))
    async with received_file(request, "model") as upload:
        if not (model := query.model or upload.fields.get("model")):
            raise Invalid("invalid_request", "Name the model in the form field `model`.")
        key = key_for(request, idempotency_key, model, upload.file)
        record = await upload.file_pool.run(
            batches.submit, context, model, upload.file, options, key, key_id(request)
        )
    return Batch.of(await waiting.accepted(request, response, BATCHES, record, query.wait))


@router.get("")
@route_rules(Role.READ)
def list_batches(context: Service, query: Annotated[OfModelQuery, Query()]) -> Page[Batch]:
    """Newest first."""
    return jobs.page_of_model(context, BATCHES, query.paging, query.status, query.model).map(
        Batch.of
    )


@router.get(
    "/{batch}/result", response_class=StreamingResponse, responses=CSV_ANSWER | documented(Conflict)
)
@route_rules(Role.READ)
def get_batch_result(context: Service, batch: BatchId) -> StreamingResponse:
    """A CSV with one line for each input row, in order: `row`, the identifier columns, a
    `probability_` column for each class, `label`, `warnings` and `error`.
    """
    record, size, chunks = batches.result(context, batch)
    return csv_response(chunks, record.id, size)


add_routes(router, BATCHES, Batch)
