"""Routes that speak MLflow's scoring format."""

import logging
from functools import partial

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from service import __version__
from service.api.bodies import rows
from service.api.bodies.json_parsing import parse_json_with_nan
from service.api.bodies.rows import RowsBody
from service.api.dependencies import ModelReference, Service, cached_model, context_of
from service.api.openapi import examples, tags
from service.api.openapi.bodies import json_or_file_body
from service.api.problems import documented
from service.api.protocols import mlflow
from service.api.protocols.inference import Ready
from service.api.responses import json_response
from service.api.route_rules import PUBLIC, Lane, route_rules
from service.errors import Conflict, NotFound, TooLarge
from service.reading.options import FileOptions
from service.workflows.context import Context
from service.workflows.keys import Role
from service.workflows.serving import scoring
from service.workflows.serving.model_cache import CachedModel

router = APIRouter(tags=[tags.PROTOCOLS], responses=documented(NotFound, Conflict, TooLarge))
_protocol_rules = partial(route_rules, error_form=mlflow.MlflowError)
_INVOCATION = json_or_file_body("Invocation", examples.INVOCATION, examples.SCORING_FILE)


@router.post(
    "/v1/models/{model}/invocations", response_model=mlflow.Predictions, openapi_extra=_INVOCATION
)
@_protocol_rules(Role.SCORE, lane=Lane.FAST_IF_SMALL, log_level=logging.DEBUG)
async def invoke(request: Request, model: ModelReference) -> Response:
    """MLflow's scoring format, as JSON or CSV."""
    context, options = context_of(request), rows.file_options(request)
    cached = await cached_model(context, model)
    async with rows.received_rows(request) as body:
        return await body.pool().run(_predict, context, cached, body, options)


def _predict(
    context: Context, cached: CachedModel, body: RowsBody, options: FileOptions
) -> Response:
    model = cached.model
    if body.is_json:
        with rows.within_json_limits(context, text := body.unpacked(context)):
            content = parse_json_with_nan(text)
        json_rows = mlflow.rows_of(content, model.description.inputs.names)
        matrix, notices = scoring.from_json(context, model, json_rows, options)
    else:
        matrix, notices = scoring.from_file(context, model, body.upload.file, options)
    warnings = {"warnings": notices} if notices else {}
    response = json_response({"predictions": model.predict_proba(matrix), **warnings})
    response.headers["Woodlot-Model"] = cached.id
    return response


def _served_at_the_root(context: Context) -> str:
    if context.settings.served_deployment is None:
        raise NotFound("not_found", "Set WOODLOT_SERVED_DEPLOYMENT to serve a deployment here.")
    return context.settings.served_deployment


@router.post("/invocations", response_model=mlflow.Predictions, openapi_extra=_INVOCATION)
@_protocol_rules(Role.SCORE, lane=Lane.FAST_IF_SMALL, log_level=logging.DEBUG)
async def invoke_at_the_root(request: Request) -> Response:
    """The same, for WOODLOT_SERVED_DEPLOYMENT: this is where MLflow's own client posts."""
    return await invoke(request, _served_at_the_root(context_of(request)))


@router.get("/health", include_in_schema=False)
@router.get("/ping")
@_protocol_rules(PUBLIC, lane=Lane.FAST, log_level=logging.DEBUG)
async def ping(context: Service) -> Ready:
    """MLflow's check: the deployment at the root can score."""
    name = _served_at_the_root(context)
    try:
        await cached_model(context, name)
    except (NotFound, Conflict):  # This check needs no key, so it names nothing.
        raise NotFound("not_found", "The deployment at the root cannot score.") from None
    return Ready()


@router.get("/version", response_class=PlainTextResponse)
@_protocol_rules(PUBLIC)
async def get_version() -> str:
    """Woodlot's version, where MLflow's client looks for its server's."""
    return __version__
