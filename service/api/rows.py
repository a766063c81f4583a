"""Takes rows from a request, as JSON or as a file."""

from collections.abc import Callable
from typing import IO, Any, TypeVar

import orjson
from fastapi import Request, Response
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool

from service.api.bodies import file_body, json_bytes, received_file
from service.api.dependencies import context_of
from service.api.json_text import parse_json
from service.api.problems import invalid_options
from service.errors import Invalid, TooLarge
from service.ml.data.encoder import NO_OPTIONS
from service.ml.data.options import FileOptions
from service.workflows import scoring
from service.workflows.context import Context
from service.workflows.model_cache import Loaded

Result = TypeVar("Result")
SMALL_BODY = 8_192  # Scored on the event loop: handing it to a thread would cost more.
_JSON_STARTS = (b'{"', b"{ ", b"{\n", b"{\r", b"[{")


def openapi_body(schema: str, example: Any, file_example: str) -> dict[str, Any]:
    """Describes a route that reads its body and its file options by hand."""
    as_json = {"schema": {"$ref": f"#/components/schemas/{schema}"}, "example": example}
    return {
        "requestBody": {
            "required": True,
            "content": {"application/json": as_json, **file_body(file_example)},
        },
        "parameters": [
            {"name": name, "in": "query", "description": shape["description"], "schema": shape}
            for name, shape in FileOptions.model_json_schema()["properties"].items()
        ],
    }


def as_json(content: Any) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


def json_response(content: Any) -> Response:
    return Response(as_json(content), media_type="application/json")


def file_options(request: Request, *others: str) -> FileOptions:
    """Read by hand, and only if there are any: declared parameters slow every request."""
    if not request.scope["query_string"]:
        return NO_OPTIONS
    query = {name: value for name, value in request.query_params.items() if name not in others}
    try:
        return FileOptions.model_validate(
            query | {"missing": request.query_params.getlist("missing")}
        )
    except ValidationError as error:
        raise invalid_options(error) from None


async def loaded_model(context: Context, reference: str) -> Loaded:
    cache = context.models
    return (cache.cached(reference) or await run_in_threadpool(cache.served, reference)).champion


async def json_or_file(
    request: Request,
    from_json: Callable[[Any], Result],
    from_file: Callable[[IO[bytes]], Result],
    is_quick: bool = False,
    parse: Callable[[bytes, int], Any] = parse_json,
) -> Result:
    settings = context_of(request).settings

    def parsed(body: bytes) -> Result:
        return from_json(parse(body, settings.max_json_depth))

    def either(file: IO[bytes]) -> Result:
        file.seek(0)
        if not file.read(64).lstrip().startswith(_JSON_STARTS):  # `curl -d` calls JSON a form.
            return from_file(file)
        if file.seek(0, 2) > settings.max_json_bytes:
            raise TooLarge("body_too_large", "The body is over WOODLOT_MAX_JSON_BYTES.")
        file.seek(0)
        return parsed(file.read())

    if "json" in request.headers.get("content-type", ""):
        body = await json_bytes(request)
        return (
            parsed(body)
            if is_quick and len(body) <= SMALL_BODY
            else await run_in_threadpool(parsed, body)
        )
    async with received_file(request) as upload:
        return await run_in_threadpool(either, upload.file)


def only_rows(content: Any) -> Any:
    if type(content) is not dict or len(content) != 1 or "rows" not in content:
        raise Invalid("invalid_request", 'Send {"rows": [{...}, ...]}, with no other key.')
    return content["rows"]


async def answer_rows(
    request: Request,
    reference: str,
    work: Callable[[Loaded, scoring.Given], Any],
    options: FileOptions,
    is_quick: bool = True,
) -> Response:
    context = context_of(request)
    loaded = await loaded_model(context, reference)

    def from_json(content: Any) -> Response:
        return json_response(
            work(loaded, scoring.from_json(context, loaded.model, only_rows(content), options))
        )

    def from_file(file: IO[bytes]) -> Response:
        return json_response(work(loaded, scoring.from_file(context, loaded.model, file, options)))

    return await json_or_file(request, from_json, from_file, is_quick)
