"""Takes rows from a request, as JSON or as a file."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import IO, Any, TypeVar

import orjson
from fastapi import Request, Response
from pydantic import ValidationError

from service.api import turns
from service.api.bodies import LARGE_BYTES, Limit, Upload, file_body, received_body, received_file
from service.api.dependencies import context_of
from service.api.json_limits import check_json
from service.api.json_text import parse_json
from service.api.problems import invalid_options
from service.errors import Invalid
from service.ml.data.encoder import NO_OPTIONS
from service.ml.data.options import FileOptions
from service.workflows import scoring
from service.workflows.context import Context
from service.workflows.model_cache import Loaded

Result = TypeVar("Result")
SMALL_BODY = 8_192  # Scored on the event loop: handing it to a thread would cost more.
MOST_COMPRESSION = 1_032  # Of deflate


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
    return (cache.cached(reference) or await turns.LOADING.run(cache.served, reference)).champion


async def with_json(
    request: Request,
    upload: Upload,
    work: Callable[[bytes], Result],
    own: turns.Turns | None = None,
) -> Result:
    """`own` is for work that can be slow even on a small body."""

    def run() -> Result:
        return work(upload.unpacked(Limit.of(request, "max_json_bytes")))

    most_bytes = upload.size * (MOST_COMPRESSION if upload.is_compressed else 1)
    if own is None and most_bytes <= SMALL_BODY:
        return run()
    usual = turns.LARGE_JSON if most_bytes > LARGE_BYTES else turns.SMALL_BODIES
    return await (own or usual).run(run)


def parsed_within_limits(
    context: Context, body: bytes, parse: Callable[[bytes], Result], is_to_score: bool = True
) -> Result:
    settings = context.settings
    check_json(body, settings.max_json_depth, settings.max_score_rows if is_to_score else None)
    with context.db.no_write_open() if len(body) > LARGE_BYTES else nullcontext():
        return parse(body)


async def json_or_file(
    request: Request,
    from_json: Callable[[Any], Result],
    from_file: Callable[[IO[bytes]], Result],
    parse: Callable[[bytes], Any] = parse_json,
    own: turns.Turns | None = None,
    is_to_score: bool = True,
) -> Result:
    says_json = "json" in request.headers.get("content-type", "")

    def parsed(body: bytes) -> Result:
        return from_json(parsed_within_limits(context_of(request), body, parse, is_to_score))

    receiving = received_body(request, "max_json_bytes") if says_json else received_file(request)
    async with receiving as upload:
        if says_json or upload.looks_like_json:
            return await with_json(request, upload, parsed, own)
        waiting = own if own and not upload.may_be_large else upload.turns
        return await waiting.run(from_file, upload.file)


def only_rows(content: Any) -> Any:
    if type(content) is not dict or len(content) != 1 or "rows" not in content:
        raise Invalid("invalid_request", 'Send {"rows": [{...}, ...]}, with no other key.')
    return content["rows"]


async def answer_rows(
    request: Request,
    reference: str,
    work: Callable[[Loaded, scoring.Given], Any],
    options: FileOptions,
    own: turns.Turns | None = None,
) -> Response:
    context = context_of(request)
    loaded = await loaded_model(context, reference)

    def from_json(content: Any) -> Response:
        return json_response(
            work(loaded, scoring.from_json(context, loaded.model, only_rows(content), options))
        )

    def from_file(file: IO[bytes]) -> Response:
        return json_response(work(loaded, scoring.from_file(context, loaded.model, file, options)))

    return await json_or_file(request, from_json, from_file, own=own)
