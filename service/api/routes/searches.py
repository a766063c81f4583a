"""Routes for searching among algorithms and parameters."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response

from service.api import examples, tags, waiting
from service.api.bodies import JsonRoute
from service.api.dependencies import Service, Wait
from service.api.idempotency import IdempotencyKey, content_of, ticket_for
from service.api.problems import documented
from service.api.routes.long_work import add_routes
from service.api.schemas.common import LongWorkQuery
from service.api.schemas.searches import Search, SearchPage, SearchRequest
from service.errors import NotFound
from service.store.resources import SEARCHES
from service.workflows import long_work, searches

router = APIRouter(
    prefix="/v1/searches",
    tags=[tags.SEARCHES],
    route_class=JsonRoute,
    responses=documented(NotFound),
)


@router.post("", status_code=202, responses=waiting.answers(Search))
async def start_search(
    request: Request,
    response: Response,
    context: Service,
    body: Annotated[SearchRequest, Body(openapi_examples=examples.SEARCH)],
    wait: Wait = None,
    key: IdempotencyKey = None,
) -> Search:
    """Compares candidates on the training rows alone. Only the winner meets the validation rows,
    and it becomes an ordinary model, with the `name` given here.
    """
    submit = partial(searches.submit, context, body.dataset, body.name, body.search_recipe)
    ticket = ticket_for(request, key, content_of(body))
    return Search.of(await waiting.started(request, response, SEARCHES, submit, ticket, wait))


@router.get("")
def list_searches(context: Service, query: Annotated[LongWorkQuery, Query()]) -> SearchPage:
    """Newest first."""
    records, cursor = long_work.page(context, SEARCHES, query.paging, query.status)
    return SearchPage(data=list(map(Search.of, records)), next_cursor=cursor)


add_routes(router, SEARCHES, Search)
