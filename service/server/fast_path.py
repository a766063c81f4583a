"""Answers the busiest requests, small scores and decisions, before FastAPI sees them.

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
from service.ml.model import Model
from service.server import scoring_together
from service.server.lanes.dispatch import starting_with
from service.workflows.context import Context
from service.workflows.serving import scoring
from service.workflows.serving.one_row import plain_row
from service.workflows.serving.scoring import EncodedRows

_JSON = (b"content-type", b"application/json")
# The second is what `curl --data-binary` says of any file.
_CSV_TYPES = (b"text/csv", b"application/x-www-form-urlencoded")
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
        if not route or not most_bytes or scope["query_string"]:
            return await self._app(scope, receive, send)
        is_json = _JSON in scope["headers"]
        if not (is_json or (route.endpoint is predict_proba and _is_small_csv(scope))):
            return await self._app(scope, receive, send)
        name = route.pattern.match(scope["route_path"])[1]
        if (target := self._context.models.cached(name)) is None:
            return await self._app(scope, receive, send)
        first_message = await receive()
        body = first_message.get("body", b"")
        if not first_message.get("more_body") and len(body) <= most_bytes:
            if route.endpoint is predict_proba:
                if encoded := self._encoded(model := target.champion.model, body, is_json):
                    scores = await scoring_together.probabilities(model, encoded.matrix)
                    answer = as_json(scoring.prediction(target.champion, encoded, scores))
                    return await _answer(send, 200, answer)
            elif self._is_object(body) and await _decide(Request(scope), name, body, send):
                return None
        return await self._app(scope, starting_with(first_message, receive), send)

    def _is_object(self, body: bytes) -> bool:
        """Whether a body starts as a JSON object does. Raises if that is nested too deeply."""
        if is_object := body[:1] == b"{":
            check_json(body, self._context.settings.max_json_depth)
        return is_object

    def _encoded(self, model: Model, body: bytes, is_json: bool) -> EncodedRows | None:
        if not is_json:
            matrix = plain_row(model, body)
            return None if matrix is None else EncodedRows(matrix, model.novelty.notices(matrix))
        if not self._is_object(body):
            return None
        json_rows = rows.rows_in(parse_json(body), model)
        return scoring.from_json(self._context, model, json_rows, NO_OPTIONS)


def _is_small_csv(scope: Scope) -> bool:
    """Only a body that is declared to be small may be asked for before its limit is checked."""
    headers = dict(scope["headers"])
    is_small = 0 < int(headers.get(b"content-length", 0)) <= rows.SMALL_BODY
    is_plain = b"content-encoding" not in headers
    content_type = headers.get(b"content-type")  # Python's clients send none with a text.
    return is_small and is_plain and (not content_type or content_type.startswith(_CSV_TYPES))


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
