"""Routes for a trained model's metrics, importance, plots and report."""

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse, StreamingResponse

from service.api import pictures, pools
from service.api.dependencies import ModelReference, Service, reference
from service.api.openapi import tags
from service.api.problems import documented
from service.api.responses import CSV_ANSWER, csv_response
from service.api.route_rules import route_rules
from service.api.schemas.results import ScorecardQuery
from service.credit.points_table import Scorecard
from service.errors import Conflict, NotFound
from service.ml.evaluation.curves import CURVES
from service.ml.evaluation.curves.inputs import CurveOptions
from service.ml.evaluation.importance import Importance
from service.ml.evaluation.metrics import ModelMetrics
from service.reports.scorecard import scorecard_csv
from service.workflows.context import Context
from service.workflows.keys import Role
from service.workflows.results import Results

router = APIRouter(
    prefix="/v1/models/{model}", tags=[tags.RESULTS], responses=documented(NotFound, Conflict)
)

JSON = "application/json"
ScorecardReference = Annotated[str, reference("scorecard's or deployment", None)]
Options = Annotated[CurveOptions, Query()]


async def _made_once(
    context: Context, model: str, make: Callable[..., bytes], *arguments: Any
) -> bytes:
    """Calls a method of `Results` in a thread, running identical requests one at a time.

    If fifty people open a new report at once, it is rendered once and they occupy one thread.
    """
    key = (model, make, repr(arguments))
    return await pools.RESULTS.run_by_key(key, lambda: make(Results(context, model), *arguments))


@router.get("/metrics", response_model=ModelMetrics)
@route_rules(Role.READ)
def get_metrics(context: Service, model: ModelReference) -> Response:
    """AUC, the confusion matrix and more, on validation, out-of-bag and training rows."""
    return Response(Results(context, model).stored("metrics"), media_type=JSON)


@router.get("/importance", response_model=Importance)
@route_rules(Role.READ)
def get_importance(context: Service, model: ModelReference) -> Response:
    """What the model loses when each feature is shuffled, most important first."""
    return Response(Results(context, model).stored("importance"), media_type=JSON)


@router.get("/scorecard")
@route_rules(Role.READ)
async def get_scorecard(
    context: Service, model: ScorecardReference, query: Annotated[ScorecardQuery, Query()]
) -> Scorecard:
    """The table of points of a `scorecard` model. Given a deployment, it is on its policy's scale,
    and adds up to its decisions' scores.
    """
    options = query.model_dump(exclude_none=True)
    return await pools.RESULTS.run(lambda: Results(context, model).scorecard(**options))


@router.get("/scorecard.csv", response_class=StreamingResponse, responses=CSV_ANSWER)
@route_rules(Role.READ)
async def get_scorecard_csv(
    context: Service, model: ScorecardReference, query: Annotated[ScorecardQuery, Query()]
) -> StreamingResponse:
    """The same table for a spreadsheet: the base points, and then a line for each bin."""
    card = await get_scorecard(context, model, query)
    return csv_response(iter([scorecard_csv(card)]), "scorecard")


@router.get("/report", response_class=HTMLResponse)
@route_rules(Role.READ)
async def get_report(context: Service, model: ModelReference) -> HTMLResponse:
    """One printable page for a reviewer. Open this address in a browser."""
    page = await _made_once(context, model, Results.report)
    return HTMLResponse(page, headers=pictures.NO_SCRIPTS)


@router.get("/plots/{name}.{format}", response_class=Response, responses=pictures.ANSWER)
@route_rules(Role.READ)
async def get_plot(
    context: Service,
    model: ModelReference,
    name: Annotated[str, pictures.choice("The plot.", CURVES)],
    format: pictures.Format,
    options: Options,
) -> Response:
    """A curve as a picture. One that does not apply to the model is refused, with the reason."""
    kind = pictures.require_choice(format, pictures.MEDIA_TYPES, "format")
    name = pictures.require_choice(name, CURVES, "plot")
    picture = await _made_once(context, model, Results.plot, name, kind, options)
    return pictures.response(picture, kind)


@router.get(
    "/curves/{name}", response_model=reduce(or_, (curve.shape for curve in CURVES.values()))
)
@route_rules(Role.READ)
async def get_curve(
    context: Service,
    model: ModelReference,
    name: Annotated[str, pictures.choice("The curve.", CURVES)],
    options: Options,
) -> Response:
    """The numbers behind a plot. `cutoffs` is the table from which to choose a threshold."""
    name = pictures.require_choice(name, CURVES, "curve")
    return Response(await _made_once(context, model, Results.curve, name, options), media_type=JSON)
