"""Takes the rows to score from a request, as JSON or as a file, and answers with their result."""

from collections.abc import Callable
from typing import IO, Any

import orjson
from fastapi import Request, Response
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool

from service.api import examples
from service.api.bodies import file_body, json_bytes, parse_json, received_file
from service.api.dependencies import context_of
from service.api.problems import invalid_options
from service.errors import Invalid, TooLarge
from service.ml.data.encoding import NO_OPTIONS
from service.ml.data.options import FileOptions
from service.workflows import scoring
from service.workflows.context import Context
from service.workflows.model_cache import Loaded

SMALL_BODY = 8_192  # Scored on the event loop: handing it to a thread would cost more.

Work = Callable[[Loaded, scoring.Given], Any]

_FILE_OPTIONS = FileOptions.model_json_schema()["properties"]
OPENAPI = {
    "requestBody": {
        "required": True,
        "content": {
            "application/json": {
                "schema": {"$ref": "#/components/schemas/RowsToScore"},
                "example": examples.ROWS,
            },
            **file_body(examples.SCORING_FILE),
        },
    },
    "parameters": [
        {"name": name, "in": "query", "description": schema["description"], "schema": schema}
        for name, schema in _FILE_OPTIONS.items()
    ],
}


def json_response(content: Any) -> Response:
    body = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, media_type="application/json")


async def loaded_model(context: Context, reference: str) -> Loaded:
    cache = context.models
    return cache.cached(reference) or await run_in_threadpool(cache.get, reference)


async def answer_rows(request: Request, reference: str, work: Work) -> Response:
    context = context_of(request)
    loaded, options = await loaded_model(context, reference), _file_options(request)

    def from_json(body: bytes) -> Response:
        content = parse_json(body, context.settings.max_json_depth)
        if type(content) is not dict or content.keys() != {"rows"}:
            raise Invalid("invalid_request", 'Send {"rows": [{...}, ...]}, with no other key.')
        given = scoring.from_json(context, loaded.model, content["rows"], options)
        return json_response(work(loaded, given))

    def from_file(file: IO[bytes]) -> Response:
        file.seek(0)
        if (
            file.read(64).lstrip().startswith((b'{"', b"{ ", b"{\n", b"{\r", b"[{"))
        ):  # From `curl -d`.
            if file.seek(0, 2) > context.settings.max_json_bytes:
                raise TooLarge("body_too_large", "The body is over WOODLOT_MAX_JSON_BYTES.")
            file.seek(0)
            return from_json(file.read())
        given = scoring.from_file(context, loaded.model, file, options)
        return json_response(work(loaded, given))

    if "json" in request.headers.get("content-type", ""):
        body = await json_bytes(request)
        return (
            from_json(body) if len(body) <= SMALL_BODY else await run_in_threadpool(from_json, body)
        )
    async with received_file(request) as upload:
        return await run_in_threadpool(from_file, upload.file)


def _file_options(request: Request) -> FileOptions:
    """Read by hand, and only if there are any: declared parameters slow every request."""
    if not request.scope["query_string"]:
        return NO_OPTIONS
    query = request.query_params
    try:
        return FileOptions.model_validate({**query, "missing": query.getlist("missing")})
    except ValidationError as error:
        raise invalid_options(error) from None
