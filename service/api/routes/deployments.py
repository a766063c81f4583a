"""Routes for deployments and their revisions."""

from typing import Annotated

from fastapi import APIRouter, Body, Path, Query, Request, Response
from pydantic import ValidationError

from service.api import pools
from service.api.bodies.json_route import JsonRoute
from service.api.dependencies import DeploymentName, Name, Service, key_id
from service.api.idempotency import IdempotencyHeader, key_for
from service.api.openapi import examples, tags
from service.api.problems import documented, invalid_options
from service.api.route_rules import route_rules
from service.api.schemas.datasets import DecidedRequest
from service.api.schemas.deployments import (
    DeploymentPatch,
    DeploymentQuery,
    ImpactRequest,
    RevisionQuery,
)
from service.credit.impact import Impact
from service.errors import Conflict, NotFound, TooLarge
from service.runtime.strict import Note
from service.store.decisions import Selection
from service.store.paging import Page
from service.workflows import deployments, derived_datasets
from service.workflows.deployments import NOTE_RULE, Promotion
from service.workflows.keys import Role
from service.workflows.views import Dataset, Deployment

router = APIRouter(
    prefix="/v1/deployments",
    tags=[tags.DEPLOYMENTS],
    route_class=JsonRoute,
    responses=documented(NotFound),
)
ChosenDeployment = Annotated[str, Path(description="The deployment's name.")]
Force = Annotated[bool, Query(description="The same as `force` in the body.")]


@router.put(
    "/{name}",
    responses={201: {"description": "The first revision.", "model": Deployment}}
    | documented(Conflict, TooLarge),
)
@route_rules(Role.ADMIN)
def put_deployment(
    request: Request,
    response: Response,
    context: Service,
    name: Annotated[
        Name,
        Path(description="A name that no model has.", openapi_examples=examples.DEPLOYMENT_NAME),
    ],
    body: Annotated[Promotion, Body(openapi_examples=examples.PROMOTION)],
    force: Force = False,
) -> Deployment:
    """Makes a new revision, unless nothing would change. The model is loaded before the switch, so
    no request fails. The policy and the challenger are replaced whole: PATCH changes a part.
    """
    body.force |= force
    record, is_new = deployments.put(context, name, body, key_id(request))
    response.status_code = 201 if is_new and record.revision == 1 else 200
    return Deployment.of(record)


@router.patch("/{name}", responses=documented(Conflict, TooLarge))
@route_rules(Role.ADMIN)
def patch_deployment(
    request: Request,
    context: Service,
    name: DeploymentName,
    body: Annotated[DeploymentPatch, Body(openapi_examples=examples.DEPLOYMENT_PATCH)],
    force: Force = False,
) -> Deployment:
    """Changes only what is sent, as a new revision. The body is a JSON merge patch: null removes a
    field, or returns it to its default. The same checks hold as for PUT.
    """
    changes = body.model_dump(exclude_unset=True) | {"force": body.force or force}
    try:
        return Deployment.of(deployments.patch(context, name, changes, key_id(request)))
    except ValidationError as error:
        raise invalid_options(error) from None


@router.post("/{name}/impact", responses=documented(Conflict, TooLarge))
@route_rules(Role.ADMIN)
async def measure_impact(
    context: Service,
    name: DeploymentName,
    body: Annotated[ImpactRequest, Body(openapi_examples=examples.IMPACT)] = ImpactRequest(),  # noqa: B008
) -> Impact:
    """What another model or policy would have done to recent applicants, or to a dataset. It
    changes nothing.
    """
    changes = {name: sent for name in ("model", "policy") if (sent := getattr(body, name))}
    try:
        return await pools.DATASETS.run(
            deployments.try_out, context, name, changes, body.dataset, body
        )
    except ValidationError as error:
        raise invalid_options(error) from None


@router.post("/{name}/dataset", status_code=201, responses=documented(Conflict, TooLarge))
@route_rules(Role.ADMIN)
async def make_dataset(
    request: Request,
    response: Response,
    context: Service,
    name: DeploymentName,
    body: Annotated[DecidedRequest, Body(openapi_examples=examples.DECIDED)] = DecidedRequest(),  # noqa: B008
    idempotency_key: IdempotencyHeader = None,
) -> Dataset:
    """The decided applicants as a dataset to retrain on: a column for each field, and the outcome
    under the target's name.
    """
    key = key_for(request, idempotency_key, body.model_dump(mode="json"))
    selection = Selection(name, since=body.since, until=body.until)
    record = await pools.DATASETS.run(
        derived_datasets.from_decisions, context, selection, body.name, body.dated, key
    )
    response.headers["Location"] = f"{request.scope.get('root_path', '')}/v1/datasets/{record.id}"
    return Dataset.of(record)


@router.get("")
@route_rules(Role.READ)
def list_deployments(
    context: Service, query: Annotated[DeploymentQuery, Query()]
) -> Page[Deployment]:
    """Each one's present revision."""
    return deployments.page(context, query.paging, query.search).map(Deployment.of)


@router.get("/{name}")
@route_rules(Role.READ)
def get_deployment(context: Service, name: DeploymentName) -> Deployment:
    """Its present revision."""
    return Deployment.of(deployments.get(context, name))


@router.get("/{name}/revisions")
@route_rules(Role.READ)
def list_revisions(
    context: Service, name: DeploymentName, query: Annotated[RevisionQuery, Query()]
) -> Page[Deployment]:
    """Its history, newest first."""
    return deployments.history_page(context, name, query.limit, query.cursor).map(Deployment.of)


@router.post("/{name}/rollback", responses=documented(Conflict))
@route_rules(Role.ADMIN)
def roll_back(
    request: Request,
    context: Service,
    name: ChosenDeployment,
    note: Annotated[Note | None, Query(description=NOTE_RULE)] = None,
    idempotency_key: IdempotencyHeader = None,
) -> Deployment:
    """Returns to the revision before, as a new revision. Doing so again goes one further back."""
    return Deployment.of(
        deployments.roll_back(
            context, name, key_id(request), key_for(request, idempotency_key), note
        )
    )


@router.delete("/{name}", status_code=204, responses=documented(Conflict))
@route_rules(Role.ADMIN)
def delete_deployment(context: Service, name: ChosenDeployment) -> None:
    """Refused once it has made a decision."""
    deployments.delete(context, name)
