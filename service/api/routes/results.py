"""Routes for what a ready model shows of its quality."""

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse

from service.api import pictures, tags, turns
from service.api.dependencies import ModelReference, Service
from service.api.problems import documented
from service.errors import Conflict, NotFound
from service.ml.curves import CURVES
from service.ml.curves.subject import CurveOptions
from service.ml.evaluation.importance import Importance
from service.ml.train import ModelMetrics
from service.workflows.context import Context
from service.workflows.results import Results

router = APIRouter(
    prefix="/v1/models/{model}", tags=[tags.RESULTS], responses=documented(NotFound, Conflict)
)

JSON = "application/json"
Options = Annotated[CurveOptions, Query()]


async def _in_turn(context: Context, model: str, make: Callable[..., bytes], *which: Any) -> bytes:
    """Fifty people who open one new report wait for one making of it, and hold one thread."""
    name = (model, make, repr(which))
    return await turns.RESULTS.run_after_twins(name, lambda: make(Results(context, model), *which))


@router.get("/metrics", response_model=ModelMetrics)
def get_metrics(context: Service, model: ModelReference) -> Response:
    """AUC, the confusion matrix and more, on validation, out-of-bag and training rows."""
    return Response(Results(context, model).stored("metrics"), media_type=JSON)


@router.get("/importance", response_model=Importance)
def get_importance(context: Service, model: ModelReference) -> Response:
    """What the model loses when each feature is shuffled, most important first."""
    return Response(Results(context, model).stored("importance"), media_type=JSON)


@router.get("/report", response_class=HTMLResponse)
async def get_report(context: Service, model: ModelReference) -> HTMLResponse:
    """One printable page for a reviewer. Open this address in a browser."""
    page = await _in_turn(context, model, Results.report)
    return HTMLResponse(page, headers=pictures.NO_SCRIPTS)


@router.get("/plots/{name}.{format}", response_class=Response, responses=pictures.ANSWER)
async def get_plot(
    context: Service,
    model: ModelReference,
    name: Annotated[str, pictures.choice("The plot.", CURVES)],
    format: pictures.Format,
    options: Options,
) -> Response:
    """A curve as a picture. One that does not apply to the model is refused, with the reason."""
    kind = pictures.known(format, pictures.MEDIA_TYPES, "format")
    name = pictures.known(name, CURVES, "plot")
    picture = await _in_turn(context, model, Results.plot, name, kind, options)
    return pictures.response(picture, kind)


@router.get(
    "/curves/{name}", response_model=reduce(or_, (curve.shape for curve in CURVES.values()))
)
async def get_curve(
    context: Service,
    model: ModelReference,
    name: Annotated[str, pictures.choice("The curve.", CURVES)],
    options: Options,
) -> Response:
    """The numbers behind a plot. `cutoffs` is the table from which to choose a threshold."""
    name = pictures.known(name, CURVES, "curve")
    return Response(await _in_turn(context, model, Results.curve, name, options), media_type=JSON)
