"""The route class for a JSON body that FastAPI validates against a request model."""

import io
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.types import Scope

from service.api.bodies.json_limits import check_json
from service.api.bodies.json_parsing import parse_exact_json
from service.api.bodies.size_limits import Limit, limited
from service.api.bodies.uploads import Upload, content_encoding
from service.api.dependencies import context_of


class _ParsedRequest(Request):
    """Hands FastAPI a body that has been read and parsed already."""

    def __init__(self, scope: Scope, body: bytes) -> None:
        # FastAPI asks for the JSON only if the header says so, and `curl -d` labels it a form.
        headers = [pair for pair in scope["headers"] if pair[0] != b"content-type"]
        scope["headers"] = [*headers, (b"content-type", b"application/json")]
        super().__init__(scope)
        self._raw_body, self._content = body, parse_exact_json(body)

    async def body(self) -> bytes:
        return self._raw_body

    async def json(self) -> Any:
        return self._content


class JsonRoute(APIRoute):
    """A route that applies the JSON limits to its body and gives helpful parse errors."""

    size_setting = "max_request_bytes"

    def get_route_handler(self) -> Callable[[Request], Any]:
        handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

        async def handle_within_limits(request: Request) -> Response:
            settings = context_of(request).settings
            limit = Limit.of(settings, "max_json_bytes", self.size_setting)
            sent = b"".join([piece async for piece in limited(request, limit)])
            body = Upload(io.BytesIO(sent), {}, content_encoding(request)).unpacked(limit)
            if not body and self.body_field and not self.body_field.field_info.is_required():
                body = b"{}"
            check_json(body, settings.max_json_depth)
            return await handle(_ParsedRequest(request.scope, body))

        return handle_within_limits if self.body_field else handle


class ApplicantRoute(JsonRoute):
    """A `JsonRoute` with a lower size limit, because a decision's body is stored whole."""

    size_setting = "max_applicant_bytes"
