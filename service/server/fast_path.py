"""Answers the busiest requests, small scores and decisions in JSON, before FastAPI sees them.

FastAPI's layers cost three times as much as scoring a row. Every other request for the same routes
goes the usual way, to the same workflow, and so does any decision that does not validate.
"""

from pydantic import TypeAdapter, ValidationError
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from service.api import deciding
from service.api.bodies import rows
from service.api.bodies.json_limits import check_json
from service.api.bodies.json_parsing import parse_exact_json, parse_json
from service.api.idempotency import IdempotencyText
from service.api.responses import as_json
from service.api.routes.decisions import decide
from service.api.routes.scoring import predict_proba
from service.api.schemas.decisions import Application
from service.ml.features.encoder import NO_OPTIONS
from service.server.lanes.dispatch import starting_with
from service.workflows.context import Context
from service.workflows.serving import scoring
from service.workflows.serving.model_cache import CachedModel

_JSON = (b"content-type", b"application/json")
_KEY = TypeAdapter[str | None](IdempotencyText | None)


class FastPath:
    """An ASGI layer that answers those requests itself, and passes on all others.

    It runs inside the middleware, so the caller has already been authorised.
    """

    def __init__(self, app: ASGIApp, context: Context) -> None:
        self._app, self._context, settings = app, context, context.settings
        most_to_score = min(rows.SMALL_BODY, settings.max_json_bytes)
        self._most_bytes = {
            predict_proba: most_to_score,
            decide: min(most_to_score, settings.max_applicant_bytes),
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = scope.get("declared_route")
        most_bytes = route and self._most_bytes.get(route.endpoint)
        if not route or not most_bytes or scope["query_string"] or _JSON not in scope["headers"]:
            return await self._app(scope, receive, send)
        name = route.pattern.match(scope["route_path"])[1]
        if (target := self._context.models.cached(name)) is None:
            return await self._app(scope, receive, send)
        first_message = await receive()
        body = first_message.get("body", b"")
        if not first_message.get("more_body") and len(body) <= most_bytes and body[:1] == b"{":
            check_json(body, self._context.settings.max_json_depth)
            if route.endpoint is predict_proba:
                return await _answer(send, 200, self._score(target.champion, body))
            if await _decide(Request(scope), name, body, send):
                return None
        return await self._app(scope, starting_with(first_message, receive), send)

    def _score(self, cached: CachedModel, body: bytes) -> bytes:
        json_rows = rows.rows_in(parse_json(body), cached.model)
        encoded = scoring.from_json(self._context, cached.model, json_rows, NO_OPTIONS)
        return as_json(scoring.predict(cached, encoded))


async def _decide(request: Request, name: str, body: bytes, send: Send) -> bool:
    """Answers with the decision, or returns False if the request does not validate."""
    try:
        application = Application.model_validate(parse_exact_json(body))
        key = _KEY.validate_python(request.headers.get("idempotency-key"))
    except ValidationError:
        return False
    decision, address = await deciding.decide(request, name, application, key)
    await _answer(send, 201, decision.model_dump_json().encode(), (b"location", address.encode()))
    return True


async def _answer(send: Send, status: int, body: bytes, *headers: tuple[bytes, bytes]) -> None:
    all_headers = [_JSON, (b"content-length", b"%d" % len(body)), *headers]
    await send({"type": "http.response.start", "status": status, "headers": all_headers})
    await send({"type": "http.response.body", "body": body})
