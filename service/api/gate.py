"""What every request passes through: its id, its admission, its log line and its timing.

It is plain ASGI, since a middleware class or a dependency would cost more than scoring a row.
"""

import logging
import re
import secrets
import time
from collections.abc import Awaitable
from functools import cache
from itertools import count

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service import logs
from service.api import access, instruments, problems
from service.api.turns import SharedCheck
from service.workflows.context import Context

log = logging.getLogger(__name__)

_SAFE_ID = re.compile(rb"[\w.-]{1,64}")
_QUIET = re.compile(
    r".*/(predict_proba|invocations|infer|healthz|readyz|ping|health|live|ready)|/metrics"
)


class Gate:
    def __init__(self, app: ASGIApp, context: Context) -> None:
        self._app, self._context = app, context
        self._prefix, self._numbers = secrets.token_hex(6).encode(), count()
        self._rereading_keys = SharedCheck()
        self._is_verbose = log.isEnabledFor(logging.DEBUG)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, headers, status = time.perf_counter(), dict(scope["headers"]), 0
        request_id = headers.get(b"x-request-id")
        if request_id is None or not _SAFE_ID.fullmatch(request_id):
            request_id = b"%s-%x" % (self._prefix, next(self._numbers))
        scope["request_id"] = request_id.decode()
        logs.request_id.set(scope["request_id"])

        def send_with_id(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            return send(message)

        try:
            path = scope["path"].removeprefix(scope.get("root_path", ""))
            scope["context"] = self._context
            keyring = self._context.keyring
            if keyring.is_stale and not access.is_public(path):
                # This process may only have been frozen, so the database gets a chance to answer.
                await self._rereading_keys.run(keyring.refresh)
            scope["caller"] = access.admit(keyring, scope["method"], path, headers)
            await self._app(scope, receive, send_with_id)
        except Exception as error:
            if status:  # Too late for an answer: the server cuts the connection.
                raise
            await problems.response_to(Request(scope), error)(scope, receive, send_with_id)
        finally:
            self._observe(scope, status, time.perf_counter() - began)

    def _observe(self, scope: Scope, status: int, seconds: float) -> None:
        # The route's pattern, never the path or the query: those hold users' names and references.
        route = getattr(scope.get("route"), "path", "other")
        instruments.latency(
            scope["method"] if route != "other" else "other", route, status
        ).observe(seconds)
        if self._is_verbose or status >= 400 or not _is_quiet(route):
            key_id = scope["caller"].key_id if "caller" in scope else None
            facts = {"method": scope["method"], "route": route, "status": status, "key": key_id}
            log.info("request", extra=facts | {"ms": round(seconds * 1000, 1)})


_is_quiet = cache(_QUIET.fullmatch)
