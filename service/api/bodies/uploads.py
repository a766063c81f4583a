"""Takes in a body or a multipart file. A large one waits on disk until it is read."""

import re
import tempfile
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import IO, NamedTuple

from fastapi import Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from service.api import pools
from service.api.bodies.size_limits import Limit, limited
from service.api.dependencies import context_of
from service.errors import Invalid
from service.reading.formats.signatures import GZIP, START, is_packed

# A body is spooled to disk above the first size, and is parsed as a large one above the second.
IN_MEMORY_BYTES, LARGE_BYTES = 2**20, 4 * 2**20
GZIP_OR_DEFLATE = 47  # The `wbits` value with which zlib detects either format.
_JSON_OBJECT = re.compile(rb'\s*\{["\s]')
# A first line that is a whole object, and either holds no list or has another after it.
_JSON_LINES = re.compile(rb"\s*\{(?:[^\r\n\[]*\} *[\r\n]|[^\r\n]*\} *[\r\n]\s*\{)")


class Upload(NamedTuple):
    """A body as it was sent, perhaps compressed."""

    file: IO[bytes]
    fields: dict[str, str]  # The other fields of a multipart form.
    encoding: str = "identity"
    filename: str | None = None

    @property
    def size(self) -> int:
        return self.file.seek(0, 2)

    def start(self, size: int) -> bytes:
        """The first `size` bytes, or all of them if `size` is -1."""
        self.file.seek(0)
        return self.file.read(size)

    @property
    def is_compressed(self) -> bool:
        return self.encoding != "identity" or self.start(2) == GZIP

    @property
    def may_be_large(self) -> bool:
        """Whether it is large, or is in a compressed format that could expand a great deal."""
        return self.size > LARGE_BYTES or self.is_compressed or is_packed(self.start(START))

    @property
    def file_pool(self) -> pools.ThreadPool:
        """The thread pool in which to parse it as a file."""
        return pools.LARGE_FILES if self.may_be_large else pools.SMALL_BODIES

    @property
    def looks_like_json(self) -> bool:
        """Whether it starts as a JSON request does, and not as a file of JSON records.

        The content type is no guide: `curl -d` says "form".
        """
        start = self.start(START)
        with suppress(zlib.error):
            if self.is_compressed:
                start = zlib.decompressobj(GZIP_OR_DEFLATE).decompress(start, START)
        return bool(_JSON_OBJECT.match(start)) and not _JSON_LINES.match(start)

    def unpacked(self, limit: Limit) -> bytes:
        """The whole body, decompressed if necessary. Raises if it exceeds the limit."""
        limit.check(self.size)
        body = self.start(-1)
        if not self.is_compressed:
            return body
        decompressor = zlib.decompressobj(GZIP_OR_DEFLATE)
        with suppress(zlib.error):
            limit.check(len(body := decompressor.decompress(body, limit.bytes + 1)))
        if not decompressor.eof or decompressor.unused_data:
            detail = "The body cannot be unpacked. Send it plain, or as one whole gzip or deflate."
            raise Invalid("invalid_json", detail)
        return body


def content_encoding(request: Request) -> str:
    """The request's `Content-Encoding` in lower case, or `identity` if it has none."""
    return request.headers.get("content-encoding", "").lower() or "identity"


@asynccontextmanager
async def received_body(request: Request, setting: str) -> AsyncIterator[Upload]:
    """Receives the whole body, up to the size in the named setting.

    A large body is kept on disk, since it may have to wait for a thread.
    """
    with tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES) as file:
        async for piece in limited(request, Limit.of(context_of(request).settings, setting)):
            file.write(piece)
        yield Upload(file, {}, content_encoding(request))


@asynccontextmanager
async def received_file(request: Request, *allowed_fields: str) -> AsyncIterator[Upload]:
    """Receives the multipart field `file`, or the whole body if it is not a multipart form."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        async with received_body(request, "max_upload_bytes") as upload:
            yield upload
        return
    pieces = limited(request, Limit.of(context_of(request).settings, "max_upload_bytes"))
    try:
        form = await MultiPartParser(request.headers, pieces, max_files=1, max_fields=20).parse()  # type: ignore[arg-type]
    except (MultiPartException, ValueError) as error:
        detail = f"The multipart body cannot be read: {str(error)[:200]}"
        raise Invalid("invalid_request", detail) from None
    try:
        if not isinstance(form_file := form.get("file"), UploadFile):
            detail = "No file came. Choose one, or send it in the multipart field `file`, as in "
            detail += "`curl -F file=@loans.csv`."
            raise Invalid("invalid_request", detail)
        if unknown := form.keys() - {"file", *allowed_fields}:
            detail = f"`{min(unknown)[:100]}` is not a form field here. Options go in the query."
            raise Invalid("invalid_request", detail)
        fields = {name: text for name, text in form.items() if isinstance(text, str) and text}
        yield Upload(form_file.file, fields, filename=form_file.filename)
    finally:
        await form.close()
