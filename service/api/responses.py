"""Answers that are not pydantic models: arrays as JSON, and CSV downloads."""

from collections.abc import Iterator
from typing import Any

import orjson
from fastapi import Response
from fastapi.responses import StreamingResponse

# The OpenAPI `responses` of a route that returns a CSV file.
CSV_ANSWER: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/csv": {"schema": {"type": "string"}}}}
}


def csv_response(chunks: Iterator[bytes], name: str, size: int | None = None) -> StreamingResponse:
    """Streams the chunks as a download called `name`.csv."""
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    headers |= {} if size is None else {"Content-Length": str(size)}
    return StreamingResponse(chunks, headers=headers, media_type="text/csv")


def as_json(content: Any) -> bytes:
    """Serialises content that may contain NumPy arrays."""
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


def json_response(content: Any) -> Response:
    """A JSON response that skips FastAPI's validation, and may contain NumPy arrays."""
    return Response(as_json(content), media_type="application/json")
