"""Routes for what a ready model shows of its quality."""

from functools import reduce
from operator import or_
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response
from fastapi.responses import HTMLResponse

from service.api import tags
from service.api.dependencies import ModelReference, Service
from service.api.problems import documented
from service.errors import Conflict, NotFound, suggest
from service.ml.curves import CURVES
from service.ml.curves.subject import CurveOptions
from service.ml.evaluation.importance import Importance
from service.ml.train import ModelMetrics
from service.workflows.results import Results

router = APIRouter(
    prefix="/v1/models/{model}", tags=[tags.RESULTS], responses=documented(NotFound, Conflict)
)

JSON = "application/json"
PICTURES = {"svg": "image/svg+xml", "png": "image/png"}
NO_SCRIPTS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
}
Options = Annotated[CurveOptions, Query()]


def _choice(description: str, choices: Any) -> Any:
    first = next(iter(choices))
    return Path(
        description=description,
        json_schema_extra={"enum": list(choices)},
        openapi_examples={first: {"value": first}},
    )


def _known(given: str, choices: Any, kind: str) -> str:
    if given not in choices:
        detail = f"There is no {kind} {given[:100]!r}. {suggest(given, list(choices))}"
        raise NotFound(f"{kind}_not_found", detail)
    return given


@router.get("/metrics", response_model=ModelMetrics)
def get_metrics(context: Service, model: ModelReference) -> Response:
    """AUC, the confusion matrix and more, on validation, out-of-bag and training rows."""
    return Response(Results(context, model).stored("metrics"), media_type=JSON)


@router.get("/importance", response_model=Importance)
def get_importance(context: Service, model: ModelReference) -> Response:
    """What the model loses when each feature is shuffled, most important first."""
    return Response(Results(context, model).stored("importance"), media_type=JSON)


@router.get("/report", response_class=HTMLResponse)
def get_report(context: Service, model: ModelReference) -> HTMLResponse:
    """One printable page for a reviewer. Open this address in a browser."""
    return HTMLResponse(Results(context, model).report(), headers=NO_SCRIPTS)


@router.get(
    "/plots/{name}.{format}",
    response_class=Response,
    responses={
        200: {
            "content": {
                kind: {"schema": {"type": "string", "format": "binary"}}
                for kind in PICTURES.values()
            }
        }
    },
)
def get_plot(
    context: Service,
    model: ModelReference,
    name: Annotated[str, _choice("The plot.", CURVES)],
    format: Annotated[str, _choice("The kind of picture.", PICTURES)],
    options: Options,
) -> Response:
    """A curve as a picture. One that does not apply to the model is refused, with the reason."""
    kind = _known(format, PICTURES, "format")
    picture = Results(context, model).plot(_known(name, CURVES, "plot"), kind, options)
    return Response(picture, media_type=PICTURES[kind], headers=NO_SCRIPTS)


@router.get(
    "/curves/{name}", response_model=reduce(or_, (curve.shape for curve in CURVES.values()))
)
def get_curve(
    context: Service,
    model: ModelReference,
    name: Annotated[str, _choice("The curve.", CURVES)],
    options: Options,
) -> Response:
    """The numbers behind a plot. `cutoffs` is the table from which to choose a threshold."""
    return Response(
        Results(context, model).curve(_known(name, CURVES, "curve"), options), media_type=JSON
    )
