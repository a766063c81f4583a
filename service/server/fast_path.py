"""Answers the busiest request, a few JSON rows for a model in memory, before FastAPI sees it.

FastAPI's layers cost three times as much as scoring a row. Every other request for the same route
goes the usual way, to the same workflow.
"""

from starlette.types import ASGIApp, Receive, Scope, Send

from service.api.bodies import rows
from service.api.bodies.json_limits import check_json
from service.api.bodies.json_parsing import parse_json
from service.api.responses import as_json
from service.api.routes.scoring import predict_proba
from service.ml.features.encoder import NO_OPTIONS
from service.server.lanes.dispatch import starting_with
from service.workflows.context import Context
from service.workflows.serving import scoring
from service.workflows.serving.model_cache import CachedModel

_JSON = (b"content-type", b"application/json")


class FastPath:
    """An ASGI layer that answers small scoring requests itself and passes on all others.

    It runs inside the middleware, so the caller has already been authorised.
    """

    def __init__(self, app: ASGIApp, context: Context) -> None:
        self._app, self._context = app, context
        self._most_bytes = min(rows.SMALL_BODY, context.settings.max_json_bytes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (cached := self._model_asked_for(scope)) is None:
            await self._app(scope, receive, send)
            return
        first_message = await receive()
        request_body, context = first_message.get("body", b""), self._context
        if (
            first_message.get("more_body")
            or len(request_body) > self._most_bytes
            or not request_body.startswith(b"{")
        ):
            await self._app(scope, starting_with(first_message, receive), send)
            return
        check_json(request_body, context.settings.max_json_depth)
        json_rows = rows.rows_in(parse_json(request_body), cached.model)
        encoded = scoring.from_json(context, cached.model, json_rows, NO_OPTIONS)
        body = as_json(scoring.predict(cached, encoded))
        headers = [_JSON, (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    def _model_asked_for(self, scope: Scope) -> CachedModel | None:
        """The model, if this is a JSON `predict_proba` with no options and it is in memory."""
        if (route := scope.get("declared_route")) is None or route.endpoint is not predict_proba:
            return None
        if scope["query_string"] or _JSON not in scope["headers"]:
            return None
        target = self._context.models.cached(route.pattern.match(scope["route_path"])["model"])
        return None if target is None else target.champion
