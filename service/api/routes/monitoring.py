"""Routes for outcomes, monitoring and drift."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import ValidationError

from service.api import pictures, pools
from service.api.bodies import rows
from service.api.bodies.json_parsing import parse_exact_json
from service.api.bodies.rows import RowsBody
from service.api.dependencies import DeploymentName, ModelReference, Service
from service.api.openapi import examples, tags
from service.api.openapi.bodies import json_or_file_body
from service.api.problems import documented, invalid_options
from service.api.route_rules import route_rules
from service.api.schemas.monitoring import MonitoringQuery, Outcomes
from service.credit.monitoring import Monitoring
from service.errors import Conflict, NotFound, TooLarge
from service.ml.evaluation.drift import Drift
from service.reading.options import FileOptions
from service.store.decisions import Loan, Selection
from service.workflows import drift, monitoring, outcomes, validation_report
from service.workflows.context import Context
from service.workflows.keys import Role

router = APIRouter(prefix="/v1", tags=[tags.MONITORING], responses=documented(NotFound, Conflict))
Asked = Annotated[MonitoringQuery, Query()]


@router.post(
    "/deployments/{name}/outcomes",
    responses=documented(TooLarge),
    openapi_extra=json_or_file_body("Outcomes", examples.OUTCOMES, examples.OUTCOMES_FILE),
)
@route_rules(Role.ADMIN)
async def record_outcomes(
    request: Request, context: Service, name: DeploymentName
) -> outcomes.Receipt:
    """What happened later, as JSON or as a file with the columns `label`, and `reference` or
    `decision`. A reference stands for its latest decision that was not a decline. It is safe to
    repeat: a later outcome replaces an earlier one.
    """
    options = rows.file_options(request)
    async with rows.received_rows(request) as body:
        return await body.pool(pools.RECORDS).run(_record_outcomes, context, name, body, options)


def _record_outcomes(
    context: Context, name: str, body: RowsBody, options: FileOptions
) -> outcomes.Receipt:
    if not body.is_json:
        return outcomes.record_file(context, name, body.upload.file, options)
    with rows.within_json_limits(context, text := body.unpacked(context), is_to_score=False):
        content = parse_exact_json(text)
    try:
        submitted = Outcomes.model_validate(content).outcomes
    except ValidationError as error:
        raise invalid_options(error) from None
    labels = [(Loan(outcome.reference, outcome.decision), outcome.label) for outcome in submitted]
    return outcomes.record(context, name, lambda: labels, options)


@router.get("/deployments/{name}/monitoring")
@route_rules(Role.READ)
async def monitor_deployment(context: Service, name: DeploymentName, query: Asked) -> Monitoring:
    """Drift from training, decision rates and, once outcomes exist, live performance. A figure
    that would rest on too few rows is null, and `warnings` says so.
    """
    selection = Selection(name, since=query.since, until=query.until)
    return await pools.RECORDS.run(
        monitoring.monitor, context, selection, query.model, query, query.period
    )


@router.get(
    "/deployments/{name}/monitoring.{format}", response_class=Response, responses=pictures.ANSWER
)
@route_rules(Role.READ)
async def plot_monitoring(
    context: Service, name: DeploymentName, format: pictures.Format, query: Asked
) -> Response:
    """The same as a picture, with a row for its periods, and one for its grades and groups."""
    kind = pictures.require_choice(format, pictures.MEDIA_TYPES, "format")
    figures = await monitor_deployment(context, name, query)
    return pictures.response(await pools.RESULTS.run(monitoring.plot, figures, kind), kind)


@router.get("/deployments/{name}/report", response_class=HTMLResponse)
@route_rules(Role.READ)
async def get_validation_report(
    context: Service, name: DeploymentName, query: Asked
) -> HTMLResponse:
    """One printable page for a model committee. Open this address in a browser. It is by month
    unless `period` says otherwise, and by a field such as sex or age unless `by` does.
    """
    selection = Selection(name, since=query.since, until=query.until)
    page = await pools.RECORDS.run(
        validation_report.render, context, selection, query.model, query, query.period or "month"
    )
    return HTMLResponse(page, headers=pictures.NO_SCRIPTS)


@router.get("/models/{model}/drift")
@route_rules(Role.READ)
async def measure_drift(
    context: Service,
    model: ModelReference,
    dataset: Annotated[
        str, Query(description="Its id or name.", openapi_examples={"demo": {"value": "demo"}})
    ],
    label: Annotated[
        str | None, Query(description="The class to score. Default: the positive one.")
    ] = None,
) -> Drift:
    """How far any uploaded dataset is from the model's training rows. It needs no target."""
    return await pools.DATASETS.run(drift.drift_of_dataset, context, model, dataset, label)
