"""Answers the busiest request, a few JSON rows for a model in memory, before FastAPI sees it.

FastAPI's layers cost three times as much as scoring a row. Every other request for the same route
goes the usual way, to the same workflow.
"""

from starlette.types import ASGIApp, Receive, Scope, Send

from service.api.bodies import rows
from service.api.bodies.json_limits import check_json
from service.api.bodies.json_parsing import parse_json
from service.api.lanes.dispatch import starting_with
from service.api.responses import as_json
from service.api.routes.scoring import predict_proba
from service.ml.features.encoder import NO_OPTIONS
from service.workflows.context import Context
from service.workflows.serving import scoring
from service.workflows.serving.model_cache import CachedModel

_JSON = (b"content-type", b"application/json")


class FastPath:
    """An ASGI layer under the middleware, so the caller has been admitted already."""

    def __init__(self, app: ASGIApp, context: Context) -> None:
        self._app, self._context = app, context
        self._most_bytes = min(rows.SMALL_BODY, context.settings.max_json_bytes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (cached := self._model_asked_for(scope)) is None:
            await self._app(scope, receive, send)
            return
        first = await receive()
        sent, context = first.get("body", b""), self._context
        if first.get("more_body") or len(sent) > self._most_bytes or not sent.startswith(b"{"):
            await self._app(scope, starting_with(first, receive), send)
            return
        check_json(sent, context.settings.max_json_depth)
        json_rows = rows.only_rows(parse_json(sent))
        encoded = scoring.from_json(context, cached.model, json_rows, NO_OPTIONS)
        body = as_json(scoring.predict(cached, encoded))
        headers = [_JSON, (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    def _model_asked_for(self, scope: Scope) -> CachedModel | None:
        """None unless this is `predict_proba`, as JSON with no options, of a model in memory."""
        if (route := scope.get("declared_route")) is None or route.endpoint is not predict_proba:
            return None
        if scope["query_string"] or _JSON not in scope["headers"]:
            return None
        target = self._context.models.cached(route.pattern.match(scope["route_path"])["model"])
        return None if target is None else target.champion
