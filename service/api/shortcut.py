"""Takes the busiest route straight to its function.

FastAPI's routing and parameter handling cost twice as much as scoring a row. The route is still
declared as usual, which is what OpenAPI describes.
"""

import re
from types import SimpleNamespace

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from service.api.routes.scoring import predict_proba

_ROUTE = SimpleNamespace(path="/v1/models/{model}/predict_proba")


class Shortcut:
    def __init__(self, app: ASGIApp, root_path: str) -> None:
        self._app = app
        self._path = re.compile(re.escape(root_path) + _ROUTE.path.format(model="([^/]+)"))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or not (match := self._path.fullmatch(scope["path"])):
            await self._app(scope, receive, send)
            return
        scope["route"] = _ROUTE
        response = await predict_proba(Request(scope, receive), match[1])
        await response(scope, receive, send)
