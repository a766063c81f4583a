"""Routes that speak MLflow's scoring format."""

from typing import IO, Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from service import __version__
from service.api import examples, lanes, rows, tags
from service.api.dependencies import ModelReference, Service, context_of
from service.api.json_text import parse_json_with_nan
from service.api.problems import documented
from service.api.protocols import mlflow
from service.api.protocols.inference import Ready
from service.errors import Conflict, NotFound, TooLarge
from service.workflows import scoring
from service.workflows.context import Context

router = APIRouter(tags=[tags.PROTOCOLS], responses=documented(NotFound, Conflict, TooLarge))
_INVOCATION = rows.openapi_body("Invocation", examples.INVOCATION, examples.SCORING_FILE)


@router.post(
    "/v1/models/{model}/invocations", response_model=mlflow.Predictions, openapi_extra=_INVOCATION
)
@lanes.fast_if_small
async def invoke(request: Request, model: ModelReference) -> Response:
    """MLflow's scoring format, as JSON or CSV."""
    context, options = context_of(request), rows.file_options(request)
    loaded = await rows.loaded_model(context, model)

    def answer(given: scoring.Given) -> Response:
        content = {"predictions": loaded.model.predict_proba(given.matrix)}
        response = rows.json_response(
            content | ({"warnings": given.notices} if given.notices else {})
        )
        response.headers["Woodlot-Model"] = loaded.id
        return response

    def from_json(content: Any) -> Response:
        given = mlflow.rows_of(content, loaded.model.description.inputs.names)
        return answer(scoring.from_json(context, loaded.model, given, options))

    def from_file(file: IO[bytes]) -> Response:
        return answer(scoring.from_file(context, loaded.model, file, options))

    return await rows.json_or_file(request, from_json, from_file, parse_json_with_nan)


def _served_at_the_root(context: Context) -> str:
    if context.settings.served_deployment is None:
        raise NotFound("not_found", "Set WOODLOT_SERVED_DEPLOYMENT to serve a deployment here.")
    return context.settings.served_deployment


@router.post("/invocations", response_model=mlflow.Predictions, openapi_extra=_INVOCATION)
@lanes.fast_if_small
async def invoke_at_the_root(request: Request) -> Response:
    """The same, for WOODLOT_SERVED_DEPLOYMENT: this is where MLflow's own client posts."""
    return await invoke(request, _served_at_the_root(context_of(request)))


@router.get("/health", include_in_schema=False)
@router.get("/ping")
@lanes.fast
async def ping(context: Service) -> Ready:
    """MLflow's check: the deployment at the root can score."""
    name = _served_at_the_root(context)
    try:
        await rows.loaded_model(context, name)
    except (NotFound, Conflict):  # This check needs no key, so it names nothing.
        raise NotFound("not_found", "The deployment at the root cannot score.") from None
    return Ready()


@router.get("/version", response_class=PlainTextResponse)
async def get_version() -> str:
    """Woodlot's version, where MLflow's client looks for its server's."""
    return __version__
