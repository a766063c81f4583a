"""Routes for measuring a model on any labelled dataset."""

from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response

from service.api import pools, waiting
from service.api.bodies.json_route import JsonRoute
from service.api.dependencies import Service, Wait
from service.api.idempotency import IdempotencyHeader, key_for
from service.api.openapi import examples, tags
from service.api.problems import documented
from service.api.route_rules import route_rules
from service.api.routes.jobs import add_routes
from service.api.schemas.common import OfModelQuery
from service.api.schemas.evaluations import EvaluationRequest
from service.errors import NotFound
from service.store.paging import Page
from service.store.resources import EVALUATIONS
from service.workflows import evaluations, jobs
from service.workflows.keys import Role
from service.workflows.views import Evaluation

router = APIRouter(
    prefix="/v1/evaluations",
    tags=[tags.EVALUATIONS],
    route_class=JsonRoute,
    responses=documented(NotFound),
)


@router.post("", status_code=202, responses=waiting.answers(Evaluation))
@route_rules(Role.ADMIN)
async def evaluate_model(
    request: Request,
    response: Response,
    context: Service,
    body: Annotated[EvaluationRequest, Body(openapi_examples=examples.EVALUATION)],
    wait: Wait = None,
    idempotency_key: IdempotencyHeader = None,
) -> Evaluation:
    """Gives a model's metrics on a dataset. Rows that it learned from are left out, and so are
    those that the model it is compared `against` learned from.
    """
    key = key_for(request, idempotency_key, body.model_dump())
    record = await pools.DATASETS.run(
        evaluations.submit, context, body.model, body.dataset, body.against, key
    )
    return Evaluation.of(await waiting.accepted(request, response, EVALUATIONS, record, wait))


@router.get("")
@route_rules(Role.READ)
def list_evaluations(context: Service, query: Annotated[OfModelQuery, Query()]) -> Page[Evaluation]:
    """Newest first."""
    return jobs.page_of_model(context, EVALUATIONS, query.paging, query.status, query.model).map(
        Evaluation.of
    )


add_routes(router, EVALUATIONS, Evaluation)
