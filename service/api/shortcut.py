"""Answers the busiest request, a few JSON rows for a model in memory, before FastAPI sees it.

FastAPI's layers cost three times as much as scoring a row. Every other request for the same route
goes the usual way, to the same workflow.
"""

import re
from types import SimpleNamespace

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.api import rows
from service.api.json_text import parse_json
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
        if first.get("more_body") or not 0 < len(first.get("body", b"")) <= self._most_bytes:
            await self._app(scope, _starting_with(first, receive), send)
            return
        scope["route"], context, loaded = _ROUTE, self._context, served.champion
        content = rows.only_rows(parse_json(first["body"], context.settings.max_json_depth))
        given = scoring.from_json(context, loaded.model, content, NO_OPTIONS)
        body = rows.as_json(scoring.predict(loaded, given))
        headers = [_JSON, (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})


def _starting_with(first: Message, receive: Receive) -> Receive:
    waiting = [first]

    async def receive_again() -> Message:
        return waiting.pop() if waiting else await receive()

    return receive_again
