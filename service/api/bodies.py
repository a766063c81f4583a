"""Takes in request bodies within their limits: JSON in memory, and files on disk."""

import io
import tempfile
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from typing import IO, Any, NamedTuple

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from fastapi.routing import APIRoute
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.types import Message

from service.api import turns
from service.api.dependencies import context_of
from service.api.json_limits import check_json
from service.api.json_text import parse_json
from service.errors import Invalid, TooLarge
from service.ml.data.grid import GZIP, is_packed

IN_MEMORY_BYTES, LARGE_BYTES = 2**20, 4 * 2**20
GZIP_OR_DEFLATE = 47  # zlib's code for telling them apart by their first bytes
_JSON_STARTS = (b'{"', b"{ ", b"{\n", b"{\r", b"[{")


class Limit(NamedTuple):
    bytes: int
    setting: str

    @classmethod
    def of(cls, request: Request, *settings: str) -> "Limit":
        """The lowest of the named ones."""
        return min(cls(getattr(context_of(request).settings, name), name) for name in settings)

    def check(self, size: int) -> None:
        if size > self.bytes:
            detail = f"The body is over {self.bytes:,} bytes (WOODLOT_{self.setting.upper()})."
            raise TooLarge("body_too_large", detail)


async def limited(request: Request, limit: Limit) -> AsyncIterator[bytes]:
    """The body's pieces. Refuses as soon as it is known to be past the limit."""
    limit.check(int(request.headers.get("content-length", 0)))
    received = 0
    async for piece in request.stream():
        limit.check(received := received + len(piece))
        yield piece


class Upload(NamedTuple):
    file: IO[bytes]
    fields: dict[str, str]  # The other fields of a multipart form.
    encoding: str = "identity"

    @property
    def size(self) -> int:
        return self.file.seek(0, 2)

    def start(self, size: int) -> bytes:
        self.file.seek(0)
        return self.file.read(size)

    @property
    def is_compressed(self) -> bool:
        return self.encoding != "identity" or self.start(2) == GZIP

    @property
    def may_be_large(self) -> bool:
        return self.size > LARGE_BYTES or self.is_compressed or is_packed(self.start(4))

    @property
    def turns(self) -> turns.Turns:
        """Where it waits to be read as a file."""
        return turns.LARGE_FILES if self.may_be_large else turns.SMALL_BODIES

    @property
    def looks_like_json(self) -> bool:
        """`curl -d` calls JSON a form."""
        start = self.start(1024)
        with suppress(zlib.error):
            if self.is_compressed:
                start = zlib.decompressobj(GZIP_OR_DEFLATE).decompress(start, 1024)
        return start.lstrip().startswith(_JSON_STARTS)

    def unpacked(self, limit: Limit) -> bytes:
        limit.check(self.size)
        body = self.start(-1)
        if not self.is_compressed:
            return body
        unpacker = zlib.decompressobj(GZIP_OR_DEFLATE)
        with suppress(zlib.error):
            limit.check(len(body := unpacker.decompress(body, limit.bytes + 1)))
        if not unpacker.eof or unpacker.unused_data:
            detail = "The body cannot be unpacked. Send it plain, or as one whole gzip or deflate."
            raise Invalid("invalid_json", detail)
        return body


def _encoding(request: Request) -> str:
    return request.headers.get("content-encoding", "").lower() or "identity"


class JsonRoute(APIRoute):
    """Holds a declared body to the JSON limits, and reads it as JSON whatever curl calls it."""

    size_setting = "max_request_bytes"

    def get_route_handler(self) -> Callable[[Request], Any]:
        handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

        async def handle_within_limits(request: Request) -> Response:
            limit = Limit.of(request, "max_json_bytes", self.size_setting)
            sent = b"".join([piece async for piece in limited(request, limit)])
            body = Upload(io.BytesIO(sent), {}, _encoding(request)).unpacked(limit)
            check_json(body, context_of(request).settings.max_json_depth)
            parse_json(body)

            async def replay() -> Message:
                return {"type": "http.request", "body": body}

            headers = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
            request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
            return await handle(Request(request.scope, replay))

        return handle_within_limits if self.body_field else super().get_route_handler()


class ApplicantRoute(JsonRoute):
    size_setting = "max_applicant_bytes"


@asynccontextmanager
async def received_body(request: Request, setting: str) -> AsyncIterator[Upload]:
    """On disk if it is large, since it may have to wait for its turn."""
    with tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES) as file:
        async for piece in limited(request, Limit.of(request, setting)):
            file.write(piece)
        yield Upload(file, {}, _encoding(request))


@asynccontextmanager
async def received_file(request: Request, *allowed_fields: str) -> AsyncIterator[Upload]:
    """The multipart field `file`, or else the whole body."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        async with received_body(request, "max_upload_bytes") as upload:
            yield upload
        return
    pieces = limited(request, Limit.of(request, "max_upload_bytes"))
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
