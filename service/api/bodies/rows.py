"""Takes rows from a request, as JSON or as a file."""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from typing import Any, NamedTuple

from fastapi import Request
from pydantic import ValidationError

from service.api import pools
from service.api.bodies.json_limits import check_json
from service.api.bodies.json_parsing import parse_json
from service.api.bodies.size_limits import Limit
from service.api.bodies.uploads import LARGE_BYTES, Upload, received_body, received_file
from service.api.pools import OnEventLoop, ThreadPool
from service.api.problems import invalid_options
from service.errors import Invalid
from service.ml.features.encoder import NO_OPTIONS
from service.ml.model import Model
from service.reading.options import FileOptions
from service.workflows.context import Context
from service.workflows.serving import scoring
from service.workflows.serving.scoring import EncodedRows

# A body of up to this many bytes is scored on the event loop, since handing it to a thread would
# cost more than the work.
SMALL_BODY = 8_192
MOST_COMPRESSION = 1_032  # The highest compression ratio that deflate can reach.
JSON_LINES_TYPE = re.compile("ndjson|jsonl|json-lines")


class RowsBody(NamedTuple):
    """A body of rows that has been received but not yet parsed."""

    upload: Upload
    is_json: bool

    def pool(self, slow_work: ThreadPool | None = None) -> ThreadPool | OnEventLoop:
        """Chooses where to parse the body and compute the response, by the body's size.

        A route that can be slow even on a few rows passes its own pool as `slow_work`.
        """
        upload = self.upload
        if not self.is_json:
            return slow_work if slow_work and not upload.may_be_large else upload.file_pool
        if slow_work:
            return slow_work
        most_bytes = upload.size * (MOST_COMPRESSION if upload.is_compressed else 1)
        if most_bytes <= SMALL_BODY:
            return pools.EVENT_LOOP
        return pools.LARGE_JSON if most_bytes > LARGE_BYTES else pools.SMALL_BODIES

    def unpacked(self, context: Context) -> bytes:
        """The decompressed body, which must be within the size limit for JSON."""
        return self.upload.unpacked(Limit.of(context.settings, "max_json_bytes"))


@asynccontextmanager
async def received_rows(request: Request) -> AsyncIterator[RowsBody]:
    """Receives the body as JSON if its type or first bytes say so, and otherwise as a file."""
    content_type = request.headers.get("content-type", "")
    says_json = "json" in content_type and not JSON_LINES_TYPE.search(content_type)
    receiving = received_body(request, "max_json_bytes") if says_json else received_file(request)
    async with receiving as upload:
        yield RowsBody(upload, says_json or upload.looks_like_json)


@contextmanager
def within_json_limits(context: Context, text: bytes, is_to_score: bool = True) -> Iterator[None]:
    """Checks JSON against the limits, then lets the `with` block parse it.

    Parsing a large text holds the GIL, so this process's SQLite writes are held off meanwhile. The
    limit on rows applies only if `is_to_score` is true.
    """
    settings = context.settings
    check_json(text, settings.max_json_depth, settings.max_score_rows if is_to_score else None)
    with context.db.block_writes() if len(text) > LARGE_BYTES else nullcontext():
        yield


def encoded_rows(
    context: Context, model: Model, body: RowsBody, options: FileOptions
) -> EncodedRows:
    """Parses `{"rows": [...]}` or a file, and encodes the rows for the model."""
    if not body.is_json:
        return scoring.from_file(context, model, body.upload.file, options)
    with within_json_limits(context, text := body.unpacked(context)):
        content = parse_json(text)
    return scoring.from_json(context, model, rows_in(content, model), options)


def file_options(request: Request, *other_parameters: str) -> FileOptions:
    """Parses the file options in the query string, skipping the names in `other_parameters`.

    This is done by hand because parameters declared to FastAPI slow down every request, even one
    that has no query string.
    """
    if not request.scope["query_string"]:
        return NO_OPTIONS
    query = {
        name: value for name, value in request.query_params.items() if name not in other_parameters
    }
    try:
        return FileOptions.model_validate(
            query | {"missing": request.query_params.getlist("missing")}
        )
    except ValidationError as error:
        raise invalid_options(error) from None


def rows_in(content: Any, model: Model) -> Any:
    """The rows of a parsed body: those under `rows`, or else the bare row or list that it is."""
    if type(content) is dict and len(content) == 1 and "rows" in content:
        return content["rows"]
    if type(content) is list:
        return content
    names = model.description.inputs.names
    if type(content) is dict and type(content.get("rows")) is not list and content.keys() & names:
        return [content]
    raise Invalid("invalid_request", 'Send {"rows": [{...}, ...]}, with no other key.')
