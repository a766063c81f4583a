"""Takes in request bodies within their limits: JSON in memory, and files on disk."""

import json
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np
import orjson
from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.types import Message

from service.api.dependencies import context_of
from service.errors import Invalid, TooLarge

IN_MEMORY_BYTES = 2**20
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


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


def parse_json(body: bytes, max_depth: int, allow_nan: bool = False) -> Any:
    if body.count(b"[") + body.count(b"{") > max_depth and _depth(body) > max_depth:
        detail = f"The JSON is nested over {max_depth} levels deep (WOODLOT_MAX_JSON_DEPTH)."
        raise Invalid("json_too_deep", detail)
    try:
        return orjson.loads(body.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        if allow_nan:  # Which is how the clients of other servers send a missing value.
            with suppress(ValueError):
                return json.loads(
                    body,
                    parse_constant=lambda name: None if name == "NaN" else name,
                    parse_int=_number,
                )
        detail = (
            f"The body is not valid JSON, at line {error.lineno}, column {error.colno}. "
            "JSON has no NaN or Infinity: send null for a missing value."
        )
        raise Invalid("invalid_json", detail) from None


def _number(digits: str) -> float:
    return int(digits) if len(digits) < 19 else float(digits)


def _depth(body: bytes) -> int:
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    is_quote = marks == ord('"')
    brackets = marks[~(is_quote | np.logical_xor.accumulate(is_quote))]
    opens = (brackets == ord("[")) | (brackets == ord("{"))
    return int(np.cumsum(opens.astype(np.int8) * 2 - 1, dtype=np.int32).max(initial=0))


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
