"""Routes for training, finding and deleting models."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from service.api import examples, tags, waiting
from service.api.bodies import JsonRoute
from service.api.dependencies import ModelReference, Service, Wait, reference
from service.api.idempotency import IdempotencyKey, content_of, ticket_for
from service.api.problems import documented
from service.api.schemas.models import Model, ModelPage, ModelQuery, ModelRequest
from service.errors import Conflict, NotFound
from service.store.resources import MODELS
from service.workflows import datasets, long_work, models

router = APIRouter(prefix="/v1/models", tags=[tags.MODELS], route_class=JsonRoute)
ChosenModel = Annotated[str, reference("model", None)]


@router.post("", status_code=202, responses=waiting.answers(Model))
async def train_model(
    request: Request,
    response: Response,
    context: Service,
    body: Annotated[ModelRequest, Body(openapi_examples=examples.TRAINING)],
    wait: Wait = None,
    key: IdempotencyKey = None,
) -> Model:
    """Pick an example and execute. Training runs in a worker; `wait` holds the answer until it
    ends. The **Schema** tab describes every field and parameter.
    """
    submit = partial(models.submit, context, body.dataset, body.name, body.recipe)
    ticket = ticket_for(request, key, content_of(body))
    return Model.of(await waiting.started(request, response, MODELS, submit, ticket, wait))


@router.get("", responses=documented(NotFound))
def list_models(context: Service, query: Annotated[ModelQuery, Query()]) -> ModelPage:
    """Newest first."""
    records, cursor = long_work.page(
        context,
        MODELS,
        query.paging,
        query.status,
        dataset_id=query.dataset and datasets.get(context, query.dataset).id,
        algorithm=query.algorithm,
        name=query.name,
    )
    return ModelPage(data=list(map(Model.of, records)), next_cursor=cursor)


@router.get("/{model}", responses=documented(NotFound))
async def get_model(
    request: Request, context: Service, model: ModelReference, wait: Wait = None
) -> Model:
    """Its progress and, once it is ready, its features, headline metrics and warnings."""
    record = await run_in_threadpool(models.find, context, model)
    return Model.of(await waiting.waited_for(request, MODELS, record, wait))


@router.post("/{model}/cancel", responses=documented(NotFound, Conflict))
def cancel_model(context: Service, model: ChosenModel) -> Model:
    """Stops training that is queued or running."""
    return Model.of(long_work.cancel(context, MODELS, model))


@router.delete("/{model}", status_code=204, responses=documented(NotFound, Conflict))
def delete_model(context: Service, model: ChosenModel) -> None:
    """Stops its training too. Refused while something uses it."""
    models.delete(context, model)
