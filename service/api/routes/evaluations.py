"""Routes for measuring a model on any labelled dataset."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response

from service.api import examples, tags, waiting
from service.api.bodies import JsonRoute
from service.api.dependencies import Service, Wait
from service.api.idempotency import IdempotencyKey, ticket_for
from service.api.problems import documented
from service.api.routes.long_work import add_routes
from service.api.schemas.common import OfModelQuery
from service.api.schemas.evaluations import Evaluation, EvaluationPage, EvaluationRequest
from service.errors import NotFound
from service.store.resources import EVALUATIONS
from service.workflows import evaluations, long_work

router = APIRouter(
    prefix="/v1/evaluations",
    tags=[tags.EVALUATIONS],
    route_class=JsonRoute,
    responses=documented(NotFound),
)


@router.post("", status_code=202, responses=waiting.answers(Evaluation))
async def evaluate_model(
    request: Request,
    response: Response,
    context: Service,
    body: Annotated[EvaluationRequest, Body(openapi_examples=examples.EVALUATION)],
    wait: Wait = None,
    key: IdempotencyKey = None,
) -> Evaluation:
    """Gives a model's metrics on a dataset. Rows that it learned from are left out, and so are
    those that the model it is compared `against` learned from.
    """
    submit = partial(evaluations.submit, context, body.model, body.dataset, body.against)
    ticket = ticket_for(request, key, body.model_dump())
    return Evaluation.of(
        await waiting.started(request, response, EVALUATIONS, submit, ticket, wait)
    )


@router.get("")
def list_evaluations(context: Service, query: Annotated[OfModelQuery, Query()]) -> EvaluationPage:
    """Newest first."""
    records, cursor = long_work.page_of_model(
        context, EVALUATIONS, query.paging, query.status, query.model
    )
    return EvaluationPage(data=list(map(Evaluation.of, records)), next_cursor=cursor)


add_routes(router, EVALUATIONS, Evaluation)
