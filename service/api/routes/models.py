"""Routes for training, finding and deleting models."""

from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from service.api import pools, waiting
from service.api.bodies.json_route import JsonRoute
from service.api.bodies.uploads import received_file
from service.api.dependencies import ModelReference, Service, Wait, reference
from service.api.idempotency import IdempotencyHeader, content_of, key_for
from service.api.openapi import examples, tags
from service.api.openapi.bodies import BUNDLE_BODY
from service.api.problems import documented
from service.api.route_rules import route_rules
from service.api.schemas.models import ImportQuery, ModelQuery, ModelRequest
from service.errors import Conflict, NotFound, TooLarge
from service.store.paging import Page
from service.store.resources import MODELS
from service.workflows import bundles, jobs, models
from service.workflows.keys import Role
from service.workflows.views import Model

router = APIRouter(prefix="/v1/models", tags=[tags.MODELS], route_class=JsonRoute)
ChosenModel = Annotated[str, reference("model", None)]


@router.post("", status_code=202, responses=waiting.answers(Model))
@route_rules(Role.ADMIN)
async def train_model(
    request: Request,
    response: Response,
    context: Service,
    body: Annotated[ModelRequest, Body(openapi_examples=examples.TRAINING)],
    wait: Wait = None,
    idempotency_key: IdempotencyHeader = None,
) -> Model:
    """Pick an example and execute. Training runs in a worker; `wait` holds the answer until it
    ends. The **Schema** tab describes every field and parameter.
    """
    key = key_for(request, idempotency_key, content_of(body))
    record = await pools.DATASETS.run(
        models.submit, context, body.dataset, body.name, body.recipe, key
    )
    return Model.of(await waiting.accepted(request, response, MODELS, record, wait))


@router.post(
    "/import",
    status_code=201,
    responses=documented(Conflict, TooLarge),
    openapi_extra={"requestBody": {"required": True, "content": BUNDLE_BODY}},
)
@route_rules(Role.ADMIN)
async def import_model(
    request: Request,
    response: Response,
    context: Service,
    query: Annotated[ImportQuery, Query()],
    idempotency_key: IdempotencyHeader = None,
) -> Model:
    """Takes a file from `export?format=bundle`, checks all of it, and gives a ready model."""
    async with received_file(request) as upload:
        key = key_for(request, idempotency_key, None, upload.file)
        record = await pools.LARGE_FILES.run(bundles.add, context, upload.file, query.name, key)
    response.headers["Location"] = f"{request.url.path.removesuffix('import')}{record.id}"
    return Model.of(record)


@router.get("", responses=documented(NotFound))
@route_rules(Role.READ)
def list_models(context: Service, query: Annotated[ModelQuery, Query()]) -> Page[Model]:
    """Newest first."""
    return models.page(
        context, query.paging, query.status, query.dataset, query.algorithm, query.name
    ).map(Model.of)


@router.get("/{model}", responses=documented(NotFound))
@route_rules(Role.READ)
async def get_model(
    request: Request, context: Service, model: ModelReference, wait: Wait = None
) -> Model:
    """Its progress and, once it is ready, its features, headline metrics and warnings."""
    record = await run_in_threadpool(models.find, context, model)
    return Model.of(await waiting.waited_for(request, MODELS, record, wait))


@router.post("/{model}/cancel", responses=documented(NotFound, Conflict))
@route_rules(Role.ADMIN)
def cancel_model(context: Service, model: ChosenModel) -> Model:
    """Stops training that is queued or running."""
    return Model.of(jobs.cancel(context, MODELS, model))


@router.delete("/{model}", status_code=204, responses=documented(NotFound, Conflict))
@route_rules(Role.ADMIN)
def delete_model(context: Service, model: ChosenModel) -> None:
    """Stops its training too. Refused while something uses it."""
    models.delete(context, model)
