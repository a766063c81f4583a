"""Routes that speak the Open Inference Protocol."""

import logging
from functools import partial

from fastapi import APIRouter, Request, Response
from pydantic import ValidationError

from service.api import readiness
from service.api.bodies import rows
from service.api.bodies.json_parsing import parse_json_with_nan
from service.api.bodies.rows import RowsBody
from service.api.bodies.uploads import received_body
from service.api.dependencies import ModelReference, Service, cached_model, context_of
from service.api.openapi import examples, tags
from service.api.problems import documented, invalid_options
from service.api.protocols import inference
from service.api.protocols.inference import Live, ModelMetadata, ModelReady, Ready, ServerMetadata
from service.api.route_rules import PUBLIC, Lane, route_rules
from service.errors import Conflict, Invalid, NotFound, TooLarge
from service.ml.features.encoder import NO_OPTIONS
from service.workflows.context import Context
from service.workflows.keys import Role
from service.workflows.serving import scoring
from service.workflows.serving.model_cache import CachedModel

router = APIRouter(tags=[tags.PROTOCOLS], responses=documented(NotFound, Conflict, TooLarge))
_protocol_rules = partial(route_rules, error_form=inference.InferenceError)
_INFERENCE = {
    "requestBody": {
        "required": True,
        "content": {
            "application/json": {
                "schema": {"$ref": "#/components/schemas/InferenceRequest"},
                "example": examples.INFERENCE,
            }
        },
    }
}


@router.get("/v2")
@_protocol_rules(Role.READ, Role.SCORE)
async def get_server_metadata() -> ServerMetadata:
    """The Open Inference Protocol, as KServe and Triton speak it, starts here."""
    return ServerMetadata()


@router.get("/v2/health/live")
@_protocol_rules(PUBLIC, lane=Lane.FAST, log_level=logging.DEBUG)
async def check_server_live() -> Live:
    """The process is alive."""
    return Live()


@router.get("/v2/health/ready")
@_protocol_rules(PUBLIC, lane=Lane.FAST, log_level=logging.DEBUG)
async def check_server_ready(context: Service) -> Ready:
    """The database takes writes."""
    await readiness.check(context)
    return Ready()


def _parse_request(text: bytes) -> inference.InferenceRequest:
    try:
        return inference.InferenceRequest.model_validate(parse_json_with_nan(text))
    except ValidationError as error:
        raise invalid_options(error) from None


async def _model_of(request: Request, model: str) -> CachedModel:
    cached = await cached_model(context_of(request), model)
    if request.path_params.get("version", cached.id) != cached.id:
        raise NotFound("model_not_found", f"The one version of that model is {cached.id}.")
    return cached


@router.get("/v2/models/{model}/versions/{version}", include_in_schema=False)
@router.get("/v2/models/{model}")
@_protocol_rules(Role.READ, Role.SCORE, lane=Lane.FAST)
async def get_model_metadata(request: Request, model: ModelReference) -> ModelMetadata:
    """Its tensors."""
    cached = await _model_of(request, model)
    classes, tensor = cached.model.classes, inference.TensorMetadata
    return ModelMetadata(
        name=model,
        versions=[cached.id],
        inputs=[
            tensor(
                name=feature.name,
                datatype="FP64" if feature.type == "numeric" else "BYTES",
                shape=[-1],
            )
            for feature in cached.model.description.inputs.features
        ],
        outputs=[
            tensor(name="probabilities", datatype="FP64", shape=[-1, len(classes)]),
            tensor(name="labels", datatype="BYTES", shape=[-1]),
        ],
        classes=classes,
    )


@router.get("/v2/models/{model}/versions/{version}/ready", include_in_schema=False)
@router.get("/v2/models/{model}/ready")
@_protocol_rules(Role.READ, Role.SCORE, lane=Lane.FAST, log_level=logging.DEBUG)
async def check_model_ready(request: Request, model: ModelReference) -> ModelReady:
    """It is loaded, and can score."""
    await _model_of(request, model)
    return ModelReady(name=model)


@router.post("/v2/models/{model}/versions/{version}/infer", include_in_schema=False)
@router.post(
    "/v2/models/{model}/infer", response_model=inference.InferenceAnswer, openapi_extra=_INFERENCE
)
@_protocol_rules(Role.SCORE, lane=Lane.FAST_IF_SMALL, log_level=logging.DEBUG)
async def infer(request: Request, model: ModelReference) -> Response:
    """Scores tensors, sent as JSON or as raw bytes after it."""
    context = context_of(request)
    cached = await _model_of(request, model)
    length = request.headers.get(inference.HEADER_LENGTH)
    if length is not None and not (length.isascii() and length.isdecimal() and len(length) < 12):
        raise Invalid("invalid_request", f"{inference.HEADER_LENGTH} must be a number of bytes.")
    async with received_body(request, "max_json_bytes") as upload:
        body, json_bytes = RowsBody(upload, is_json=True), None if length is None else int(length)
        return await body.pool().run(_infer, context, cached, model, body, json_bytes)


def _infer(
    context: Context, cached: CachedModel, name: str, body: RowsBody, json_bytes: int | None
) -> Response:
    """Scores one request. Any binary tensors start at the offset `json_bytes` in the body."""
    content, model = body.unpacked(context), cached.model
    with rows.within_json_limits(context, text := content[:json_bytes]):
        inference_request = _parse_request(text)
    features, most_rows = model.description.inputs.features, context.settings.max_score_rows
    json_rows = inference.rows_of(inference_request, content[len(text) :], features, most_rows)
    scored = scoring.predict(cached, scoring.from_json(context, model, json_rows, NO_OPTIONS))
    answer_json, raw = inference.answer_of(inference_request, name, scored)
    if not raw:
        return Response(answer_json, media_type="application/json")
    headers = {inference.HEADER_LENGTH: str(len(answer_json))}
    return Response(answer_json + raw, 200, headers, "application/octet-stream")
