"""Routes that speak the Open Inference Protocol."""

from fastapi import APIRouter, Request, Response
from pydantic import ValidationError

from service.api import examples, lanes, readiness, rows, tags
from service.api.bodies import received_body
from service.api.dependencies import ModelReference, Service, context_of
from service.api.json_text import parse_json_with_nan
from service.api.problems import documented, invalid_options
from service.api.protocols import inference
from service.api.protocols.inference import Live, ModelMetadata, ModelReady, Ready, ServerMetadata
from service.errors import Conflict, Invalid, NotFound, TooLarge
from service.ml.data.encoder import NO_OPTIONS
from service.workflows import scoring
from service.workflows.model_cache import Loaded

router = APIRouter(tags=[tags.PROTOCOLS], responses=documented(NotFound, Conflict, TooLarge))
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
async def get_server_metadata() -> ServerMetadata:
    """The Open Inference Protocol, as KServe and Triton speak it, starts here."""
    return ServerMetadata()


@router.get("/v2/health/live")
@lanes.fast
async def check_server_live() -> Live:
    """The process is alive."""
    return Live()


@router.get("/v2/health/ready")
@lanes.fast
async def check_server_ready(context: Service) -> Ready:
    """The database takes writes."""
    await readiness.check(context)
    return Ready()


def _parse_request(text: bytes) -> inference.InferenceRequest:
    try:
        return inference.InferenceRequest.model_validate(parse_json_with_nan(text))
    except ValidationError as error:
        raise invalid_options(error) from None


async def _model_of(request: Request, model: str) -> Loaded:
    loaded = await rows.loaded_model(context_of(request), model)
    if request.path_params.get("version", loaded.id) != loaded.id:
        raise NotFound("model_not_found", f"The one version of that model is {loaded.id}.")
    return loaded


@router.get("/v2/models/{model}/versions/{version}", include_in_schema=False)
@router.get("/v2/models/{model}")
@lanes.fast
async def get_model_metadata(request: Request, model: ModelReference) -> ModelMetadata:
    """Its tensors."""
    loaded = await _model_of(request, model)
    classes, tensor = loaded.model.classes, inference.TensorMetadata
    return ModelMetadata(
        name=model,
        versions=[loaded.id],
        inputs=[
            tensor(
                name=feature.name,
                datatype="FP64" if feature.type == "numeric" else "BYTES",
                shape=[-1],
            )
            for feature in loaded.model.description.inputs.features
        ],
        outputs=[
            tensor(name="probabilities", datatype="FP64", shape=[-1, len(classes)]),
            tensor(name="labels", datatype="BYTES", shape=[-1]),
        ],
        classes=classes,
    )


@router.get("/v2/models/{model}/versions/{version}/ready", include_in_schema=False)
@router.get("/v2/models/{model}/ready")
@lanes.fast
async def check_model_ready(request: Request, model: ModelReference) -> ModelReady:
    """It is loaded, and can score."""
    await _model_of(request, model)
    return ModelReady(name=model)


@router.post("/v2/models/{model}/versions/{version}/infer", include_in_schema=False)
@router.post(
    "/v2/models/{model}/infer", response_model=inference.InferenceAnswer, openapi_extra=_INFERENCE
)
@lanes.fast_if_small
async def infer(request: Request, model: ModelReference) -> Response:
    """Scores tensors, sent as JSON or as raw bytes after it."""
    context = context_of(request)
    loaded = await _model_of(request, model)
    length = request.headers.get(inference.HEADER_LENGTH)
    if length is not None and not (length.isascii() and length.isdecimal() and len(length) < 12):
        raise Invalid("invalid_request", f"{inference.HEADER_LENGTH} must be a number of bytes.")

    def answer(body: bytes) -> Response:
        settings, features = context.settings, loaded.model.description.inputs.features
        text = body if length is None else body[: int(length)]
        asked = rows.parsed_within_limits(context, text, _parse_request)
        given = inference.rows_of(asked, body[len(text) :], features, settings.max_score_rows)
        scored = scoring.predict(
            loaded, scoring.from_json(context, loaded.model, given, NO_OPTIONS)
        )
        head, raw = inference.answer_of(asked, model, scored)
        if not raw:
            return Response(head, media_type="application/json")
        return Response(
            head + raw, 200, {inference.HEADER_LENGTH: str(len(head))}, "application/octet-stream"
        )

    async with received_body(request, "max_json_bytes") as upload:
        return await rows.with_json(request, upload, answer)
