"""Routes for making decisions, and for their record."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Body, Path, Query, Request, Response
from fastapi.responses import StreamingResponse

from service.api import deciding, pools
from service.api.bodies.json_route import ApplicantRoute
from service.api.dependencies import DeploymentName, Service, cached_model, key_id
from service.api.idempotency import IdempotencyHeader
from service.api.openapi import examples, tags
from service.api.problems import documented
from service.api.responses import CSV_ANSWER, csv_response
from service.api.route_rules import Lane, route_rules
from service.api.schemas.decisions import (
    Application,
    DecisionFilter,
    DecisionQuery,
    Erasure,
    OverrideRequest,
)
from service.errors import Conflict, NotFound, TooLarge
from service.store.decisions import Selection
from service.store.paging import Page
from service.workflows import decisions
from service.workflows.decisions import Erased
from service.workflows.keys import Role
from service.workflows.views import Decision, DecisionRecord

router = APIRouter(
    prefix="/v1", tags=[tags.DECISIONS], route_class=ApplicantRoute, responses=documented(NotFound)
)


@router.post(
    "/deployments/{name}/decisions", status_code=201, responses=documented(Conflict, TooLarge)
)
@route_rules(Role.SCORE, lane=Lane.FAST_IF_SMALL)
async def decide(
    request: Request,
    response: Response,
    context: Service,
    name: DeploymentName,
    body: Annotated[Application, Body(openapi_examples=examples.APPLICATION)],
    idempotency_key: IdempotencyHeader = None,
) -> Decision:
    """Approves, refers or declines, with points and reasons, and records it.

    An applicant with an unseen level, a gap where training had none, or a number far outside the
    training range is referred with that as the first reason, unless the policy ignores it.
    """
    # Load the model in the loading pool, so that it does not occupy a thread that decisions need.
    if name not in context.models:
        # The workflow raises these itself, unless this is a retry that it can answer from the
        # record.
        with suppress(NotFound, Conflict):
            await cached_model(context, name)
    decision, response.headers["Location"] = await deciding.decide(
        request, name, body, idempotency_key
    )
    return decision


@router.get("/decisions")
@route_rules(Role.READ)
def list_decisions(
    context: Service, query: Annotated[DecisionQuery, Query()]
) -> Page[DecisionRecord]:
    """Newest first."""
    return decisions.page(context, query.paging, query.selection).map(DecisionRecord.of)


@router.get("/decisions/export", response_class=StreamingResponse, responses=CSV_ANSWER)
@route_rules(Role.READ)
def export_decisions(
    context: Service, query: Annotated[DecisionFilter, Query()]
) -> StreamingResponse:
    """A CSV of any number of them, oldest first. Reasons, warnings and the applicant are JSON."""
    return csv_response(decisions.export(context, query.selection), "decisions")


@router.get("/decisions/{decision}")
@route_rules(Role.READ)
def get_decision(
    context: Service, decision: Annotated[str, Path(description="Its id.")]
) -> DecisionRecord:
    """The decision, with its input."""
    return DecisionRecord.of(decisions.get(context, decision))


@router.post("/decisions/{decision}/override", responses=documented(Conflict, TooLarge))
@route_rules(Role.ADMIN)
def override_decision(
    request: Request,
    context: Service,
    decision: Annotated[str, Path(description="Its id.")],
    body: Annotated[OverrideRequest, Body(openapi_examples=examples.OVERRIDE)],
) -> DecisionRecord:
    """Keeps a person's final word beside the model's. A later one corrects it, and both stay."""
    return DecisionRecord.of(
        decisions.override(context, decision, body.decision, body.note, body.by, key_id(request))
    )


@router.post("/decisions/erase", responses=documented(TooLarge))
@route_rules(Role.ADMIN)
async def erase_decision_inputs(
    context: Service, body: Annotated[Erasure, Body(openapi_examples=examples.ERASURE)]
) -> Erased:
    """Removes applicants' values for good. The decisions, their reasons and outcomes stay. The
    answer names the datasets and batches that still hold copies.
    """
    selection = Selection(body.deployment, body.reference, made_before=body.before)
    return await pools.RECORDS.run(decisions.erase, context, selection)
