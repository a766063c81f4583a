"""Routes for searching among algorithms and parameters."""

from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response

from service.api import pools, waiting
from service.api.bodies.json_route import JsonRoute
from service.api.dependencies import Service, Wait
from service.api.idempotency import IdempotencyHeader, content_of, key_for
from service.api.openapi import examples, tags
from service.api.problems import documented
from service.api.route_rules import route_rules
from service.api.routes.jobs import add_routes
from service.api.schemas.common import JobQuery
from service.api.schemas.searches import SearchRequest
from service.errors import NotFound
from service.store.paging import Page
from service.store.resources import SEARCHES
from service.workflows import jobs, searches
from service.workflows.keys import Role
from service.workflows.views import Search

router = APIRouter(
    prefix="/v1/searches",
    tags=[tags.SEARCHES],
    route_class=JsonRoute,
    responses=documented(NotFound),
)


@router.post("", status_code=202, responses=waiting.answers(Search))
@route_rules(Role.ADMIN)
async def start_search(
    request: Request,
    response: Response,
    context: Service,
    body: Annotated[SearchRequest, Body(openapi_examples=examples.SEARCH)],
    wait: Wait = None,
    idempotency_key: IdempotencyHeader = None,
) -> Search:
    """Compares candidates on the training rows alone. Only the winner meets the validation rows,
    and it becomes an ordinary model, with the `name` given here.
    """
    key = key_for(request, idempotency_key, content_of(body))
    record = await pools.DATASETS.run(
        searches.submit, context, body.dataset, body.name, body.search_recipe, key
    )
    return Search.of(await waiting.accepted(request, response, SEARCHES, record, wait))


@router.get("")
@route_rules(Role.READ)
def list_searches(context: Service, query: Annotated[JobQuery, Query()]) -> Page[Search]:
    """Newest first."""
    return jobs.page(context, SEARCHES, query.paging, query.status).map(Search.of)


add_routes(router, SEARCHES, Search)
