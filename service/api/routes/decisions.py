"""Routes for making decisions, and for their record."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Body, Path, Query, Request, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from service.api import examples, lanes, rows, tags, turns
from service.api.bodies import CSV_ANSWER, ApplicantRoute, csv_response
from service.api.dependencies import DeploymentName, Service
from service.api.idempotency import IdempotencyKey, key_id, ticket_for
from service.api.problems import documented
from service.api.schemas.decisions import (
    Application,
    Decision,
    DecisionFilter,
    DecisionPage,
    DecisionQuery,
    DecisionRecord,
    Erased,
    Erasure,
)
from service.errors import Conflict, NotFound, TooLarge
from service.store.decisions import Selection
from service.workflows import decisions

router = APIRouter(
    prefix="/v1", tags=[tags.DECISIONS], route_class=ApplicantRoute, responses=documented(NotFound)
)


@router.post(
    "/deployments/{name}/decisions", status_code=201, responses=documented(Conflict, TooLarge)
)
@lanes.fast_if_small
async def decide(
    request: Request,
    response: Response,
    context: Service,
    name: DeploymentName,
    body: Annotated[Application, Body(openapi_examples=examples.APPLICATION)],
    key: IdempotencyKey = None,
) -> Decision:
    """Approves, refers or declines, with points and reasons, and records it.

    An applicant with an unseen level, a gap where training had none, or a number far outside the
    training range is referred with that as the first reason, unless the policy ignores it.
    """
    ticket = ticket_for(request, key, [body.reference, body.applicant])
    with suppress(NotFound, Conflict):  # `decide` says what is wrong, unless this is a repeat.
        await rows.loaded_model(context, name)  # Not in the threads that decisions need.
    record = await run_in_threadpool(
        decisions.decide, context, name, body.reference, body.applicant, key_id(request), ticket
    )
    response.headers["Location"] = (
        f"{request.scope.get('root_path', '')}/v1/decisions/{record['id']}"
    )
    return Decision.of(record)


@router.get("/decisions")
def list_decisions(context: Service, query: Annotated[DecisionQuery, Query()]) -> DecisionPage:
    """Newest first."""
    records, cursor = decisions.page(context, query.paging, query.selection)
    return DecisionPage(data=[DecisionRecord.of(r._mapping) for r in records], next_cursor=cursor)


@router.get("/decisions/export", response_class=StreamingResponse, responses=CSV_ANSWER)
def export_decisions(
    context: Service, query: Annotated[DecisionFilter, Query()]
) -> StreamingResponse:
    """A CSV of any number of them, oldest first. Reasons, warnings and the applicant are JSON."""
    return csv_response(decisions.export(context, query.selection), "decisions")


@router.get("/decisions/{decision}")
def get_decision(
    context: Service, decision: Annotated[str, Path(description="Its id.")]
) -> DecisionRecord:
    """The decision, with its input."""
    return DecisionRecord.of(decisions.get(context, decision)._mapping)


@router.post("/decisions/erase", responses=documented(TooLarge))
async def erase_decision_inputs(
    context: Service, body: Annotated[Erasure, Body(openapi_examples=examples.ERASURE)]
) -> Erased:
    """Removes applicants' values for good. The decisions, their reasons and outcomes stay."""
    selection = Selection(body.deployment, body.reference, until=body.before)
    return Erased(erased=await turns.RECORDS.run(decisions.erase, context, selection))
