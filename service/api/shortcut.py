"""Answers the busiest request, a few JSON rows for a model in memory, before FastAPI sees it.

FastAPI's layers cost three times as much as scoring a row. Every other request for the same route
goes the usual way, to the same workflow.
"""

import re
from types import SimpleNamespace

from starlette.types import ASGIApp, Receive, Scope, Send

from service.api import rows
from service.api.json_limits import check_json
from service.api.json_text import parse_json
from service.api.lanes import starting_with
from service.ml.data.encoder import NO_OPTIONS
from service.workflows import scoring
from service.workflows.context import Context

_ROUTE = SimpleNamespace(path="/v1/models/{model}/predict_proba")
_JSON = (b"content-type", b"application/json")


class Shortcut:
    def __init__(self, app: ASGIApp, context: Context) -> None:
        settings, self._app, self._context = context.settings, app, context
        self._path = re.compile(re.escape(settings.root_path) + _ROUTE.path.format(model="([^/]+)"))
        self._most_bytes = min(rows.SMALL_BODY, settings.max_json_bytes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_plain = scope.get("method") == "POST" and not scope["query_string"]
        match = (
            self._path.fullmatch(scope["path"]) if is_plain and _JSON in scope["headers"] else None
        )
        if not match or not (served := self._context.models.cached(match[1])):
            await self._app(scope, receive, send)
            return
        first = await receive()
        sent = first.get("body", b"")
        if first.get("more_body") or len(sent) > self._most_bytes or not sent.startswith(b"{"):
            await self._app(scope, starting_with(first, receive), send)
            return
        scope["route"], context, loaded = _ROUTE, self._context, served.champion
        check_json(sent, context.settings.max_json_depth)
        content = rows.only_rows(parse_json(sent))
        given = scoring.from_json(context, loaded.model, content, NO_OPTIONS)
        body = rows.as_json(scoring.predict(loaded, given))
        headers = [_JSON, (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})
