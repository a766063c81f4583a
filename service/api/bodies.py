"""Takes in request bodies within their limits: JSON in memory, and files on disk."""

import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from functools import partial
from typing import IO, Any, NamedTuple

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.types import Message

from service.api.dependencies import context_of
from service.api.json_text import parse_json
from service.errors import Invalid, TooLarge

IN_MEMORY_BYTES = 2**20


async def limited(request: Request, setting: str) -> AsyncIterator[bytes]:
    """The body's pieces. Refuses as soon as it is known to be past the named limit."""
    limit, received = getattr(context_of(request).settings, setting), 0
    declared = request.headers.get("content-length", "")
    if not declared.isdecimal() or int(declared) <= limit:
        async for piece in request.stream():
            if (received := received + len(piece)) > limit:
                break
            yield piece
        else:
            return
    raise TooLarge(
        "body_too_large", f"The body is over {limit:,} bytes (WOODLOT_{setting.upper()})."
    )


async def json_bytes(request: Request) -> bytes:
    return b"".join([piece async for piece in limited(request, "max_json_bytes")])


class JsonRoute(APIRoute):
    """Holds a declared body to the JSON limits, and reads it as JSON whatever curl calls it."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

        async def handle_within_limits(request: Request) -> Response:
            body = await json_bytes(request)
            check = partial(parse_json, body, context_of(request).settings.max_json_depth)
            check() if len(body) < IN_MEMORY_BYTES else await run_in_threadpool(check)

            async def replay() -> Message:
                return {"type": "http.request", "body": body}

            headers = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
            request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
            return await handle(Request(request.scope, replay))

        return handle_within_limits if self.body_field else super().get_route_handler()


class Upload(NamedTuple):
    file: IO[bytes]
    fields: dict[str, str]  # The other fields of a multipart form.


@asynccontextmanager
async def received_file(request: Request, *allowed_fields: str) -> AsyncIterator[Upload]:
    """The multipart field `file`, or else the whole body."""
    pieces = limited(request, "max_upload_bytes")
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        with tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES) as file:
            async for piece in pieces:
                file.write(piece)
            yield Upload(file, {})
        return
    try:
        form = await MultiPartParser(request.headers, pieces, max_files=1, max_fields=20).parse()  # type: ignore[arg-type]
    except (MultiPartException, ValueError) as error:
        detail = f"The multipart body cannot be read: {str(error)[:200]}"
        raise Invalid("invalid_request", detail) from None
    try:
        if not isinstance(sent := form.get("file"), UploadFile):
            detail = "Send the file in the multipart field `file`, as in `curl -F file=@loans.csv`."
            raise Invalid("invalid_request", detail)
        if unknown := form.keys() - {"file", *allowed_fields}:
            detail = f"`{min(unknown)[:100]}` is not a form field here. Options go in the query."
            raise Invalid("invalid_request", detail)
        yield Upload(sent.file, {k: v for k, v in form.items() if isinstance(v, str) and v})
    finally:
        await form.close()


CSV_ANSWER: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/csv": {"schema": {"type": "string"}}}}
}


def csv_response(chunks: Iterator[bytes], name: str, size: int | None = None) -> StreamingResponse:
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    headers |= {} if size is None else {"Content-Length": str(size)}
    return StreamingResponse(chunks, headers=headers, media_type="text/csv")


def file_body(example: str, **fields: dict[str, Any]) -> dict[str, Any]:
    """The OpenAPI content of a body that `received_file` takes."""
    file = {
        "type": "string",
        "format": "binary",
        "description": "CSV or other delimited text, xlsx or Parquet; gzipped or not.",
    }
    form = {"type": "object", "required": ["file", *fields], "properties": {"file": file, **fields}}
    return {
        "multipart/form-data": {"schema": form},
        "text/csv": {"schema": {"type": "string"}, "example": example},
    }
