"""Routes for outcomes, monitoring and drift."""

from typing import IO, Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import ValidationError

from service.api import examples, pictures, rows, tags, turns
from service.api.dependencies import DeploymentName, ModelReference, Service
from service.api.json_text import parse_exact_json
from service.api.problems import documented, invalid_options
from service.api.schemas.monitoring import MonitoringQuery, Outcomes
from service.errors import Conflict, NotFound, TooLarge
from service.ml.evaluation.baseline import Drift
from service.store.decisions import Loan, Selection
from service.workflows import drift, monitoring, outcomes
from service.workflows.monitoring import Monitoring

router = APIRouter(prefix="/v1", tags=[tags.MONITORING], responses=documented(NotFound, Conflict))
Asked = Annotated[MonitoringQuery, Query()]


@router.post(
    "/deployments/{name}/outcomes",
    responses=documented(TooLarge),
    openapi_extra=rows.openapi_body("Outcomes", examples.OUTCOMES, examples.OUTCOMES_FILE),
)
async def record_outcomes(
    request: Request, context: Service, name: DeploymentName
) -> outcomes.Receipt:
    """What happened later, as JSON or as a file with the columns `label`, and `reference` or
    `decision`. A reference stands for its latest decision that was not a decline. It is safe to
    repeat: a later outcome replaces an earlier one.
    """
    options = rows.file_options(request)

    def from_json(content: Any) -> outcomes.Receipt:
        try:
            given = Outcomes.model_validate(content).outcomes
        except ValidationError as error:
            raise invalid_options(error) from None
        labels = [(Loan(outcome.reference, outcome.decision), outcome.label) for outcome in given]
        return outcomes.record(context, name, lambda: labels, options)

    def from_file(file: IO[bytes]) -> outcomes.Receipt:
        return outcomes.record_file(context, name, file, options)

    return await rows.json_or_file(
        request, from_json, from_file, parse_exact_json, turns.RECORDS, is_to_score=False
    )


@router.get("/deployments/{name}/monitoring")
async def monitor_deployment(context: Service, name: DeploymentName, query: Asked) -> Monitoring:
    """Drift from training, decision rates and, once outcomes exist, live performance. A figure
    that would rest on too few rows is null, and `warnings` says so.
    """
    selection = Selection(name, since=query.since, until=query.until)
    return await turns.RECORDS.run(monitoring.monitor, context, selection, query.model, query.by)


@router.get(
    "/deployments/{name}/monitoring.{format}", response_class=Response, responses=pictures.ANSWER
)
async def plot_monitoring(
    context: Service, name: DeploymentName, format: pictures.Format, query: Asked
) -> Response:
    """The same as a picture."""
    kind = pictures.known(format, pictures.MEDIA_TYPES, "format")
    figures = await monitor_deployment(context, name, query)
    return pictures.response(await turns.RESULTS.run(monitoring.plot, figures, kind), kind)


@router.get("/models/{model}/drift")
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
    return await turns.DATASETS.run(drift.drift_of_dataset, context, model, dataset, label)
