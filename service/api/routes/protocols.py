"""Routes that speak MLflow's scoring format and the Open Inference Protocol."""

from typing import IO, Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field, ValidationError
from starlette.concurrency import run_in_threadpool

from service import __version__
from service.api import examples, rows, tags
from service.api.bodies import json_bytes, parse_json
from service.api.dependencies import ModelReference, Service, context_of
from service.api.problems import documented, invalid_options
from service.api.protocols import inference, mlflow
from service.errors import Conflict, Invalid, NotFound, TooLarge
from service.ml.data.encoder import NO_OPTIONS
from service.workflows import scoring
from service.workflows.context import Context
from service.workflows.model_cache import Loaded

router = APIRouter(tags=[tags.PROTOCOLS], responses=documented(NotFound, Conflict, TooLarge))
_INVOCATION = rows.openapi_body("Invocation", examples.INVOCATION, examples.SCORING_FILE)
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


@router.post(
    "/v1/models/{model}/invocations", response_model=mlflow.Predictions, openapi_extra=_INVOCATION
)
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

    return await rows.json_or_file(request, from_json, from_file, is_quick=True, allow_nan=True)


def _served_at_the_root(context: Context) -> str:
    if context.settings.served_deployment is None:
        raise NotFound("not_found", "Set WOODLOT_SERVED_DEPLOYMENT to serve a deployment here.")
    return context.settings.served_deployment


@router.post("/invocations", response_model=mlflow.Predictions, openapi_extra=_INVOCATION)
async def invoke_at_the_root(request: Request) -> Response:
    """The same, for WOODLOT_SERVED_DEPLOYMENT: this is where MLflow's own client posts."""
    return await invoke(request, _served_at_the_root(context_of(request)))


class Ready(BaseModel):
    """The answer to a check that passed."""

    ready: bool = Field(True, description="Always true: a failed check is an error.")


class ModelReady(Ready):
    """The answer for a model that can score."""

    name: str = Field(description="The name that was asked for.")


class Live(BaseModel):
    """The answer of a living process."""

    live: bool = Field(True, description="Always true.")


class ServerMetadata(BaseModel):
    """What this server is."""

    name: str = Field("woodlot", description="Its name.")
    version: str = Field(__version__, description="Its version.")
    extensions: list[str] = Field(
        ["binary_tensor_data"], description="What it adds to the protocol."
    )


class ModelMetadata(BaseModel):
    """What a model takes and gives."""

    name: str = Field(description="The name that was asked for.")
    versions: list[str] = Field(description="The id of the model that it stands for.")
    platform: str = Field("woodlot", description="What serves it.")
    inputs: list[inference.TensorMetadata] = Field(description="The features, in a matrix's order.")
    outputs: list[inference.TensorMetadata] = Field(description="`probabilities` and `labels`.")
    classes: list[str] = Field(description="The order of the probabilities.")


@router.get("/ping")
def ping(context: Service) -> Ready:
    """MLflow's check: the deployment at the root can score."""
    name = _served_at_the_root(context)
    try:
        context.models.get(name)
    except (NotFound, Conflict):  # This check needs no key, so it names nothing.
        raise NotFound("not_found", "The deployment at the root cannot score.") from None
    return Ready()


@router.get("/v2")
async def get_server_metadata() -> ServerMetadata:
    """The Open Inference Protocol, as KServe and Triton speak it, starts here."""
    return ServerMetadata()


@router.get("/v2/health/live")
async def check_server_live() -> Live:
    """The process is alive."""
    return Live()


@router.get("/v2/health/ready")
def check_server_ready(context: Service) -> Ready:
    """The database answers."""
    context.keyring.refresh()
    return Ready()


async def _model_of(request: Request, model: str) -> Loaded:
    loaded = await rows.loaded_model(context_of(request), model)
    if request.path_params.get("version", loaded.id) != loaded.id:
        raise NotFound("model_not_found", f"The one version of that model is {loaded.id}.")
    return loaded


@router.get("/v2/models/{model}/versions/{version}", include_in_schema=False)
@router.get("/v2/models/{model}")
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
async def check_model_ready(request: Request, model: ModelReference) -> ModelReady:
    """It is loaded, and can score."""
    await _model_of(request, model)
    return ModelReady(name=model)


@router.post("/v2/models/{model}/versions/{version}/infer", include_in_schema=False)
@router.post(
    "/v2/models/{model}/infer", response_model=inference.InferenceAnswer, openapi_extra=_INFERENCE
)
async def infer(request: Request, model: ModelReference) -> Response:
    """Scores tensors, sent as JSON or as raw bytes after it."""
    context, loaded, body = (
        context_of(request),
        await _model_of(request, model),
        await json_bytes(request),
    )
    length = request.headers.get(inference.HEADER_LENGTH, str(len(body)))
    if not (length.isascii() and length.isdecimal() and len(length) < 12):
        raise Invalid("invalid_request", f"{inference.HEADER_LENGTH} must be a number of bytes.")

    def answer() -> Response:
        settings, features = context.settings, loaded.model.description.inputs.features
        try:
            content = parse_json(body[: int(length)], settings.max_json_depth, allow_nan=True)
            asked = inference.InferenceRequest.model_validate(content)
        except ValidationError as error:
            raise invalid_options(error) from None
        given = inference.rows_of(asked, body[int(length) :], features, settings.max_score_rows)
        scored = scoring.predict(
            loaded, scoring.from_json(context, loaded.model, given, NO_OPTIONS)
        )
        head, raw = inference.answer_of(asked, model, scored)
        if not raw:
            return Response(head, media_type="application/json")
        return Response(
            head + raw, 200, {inference.HEADER_LENGTH: str(len(head))}, "application/octet-stream"
        )

    return answer() if len(body) <= rows.SMALL_BODY else await run_in_threadpool(answer)
