"""Gives every request an id, checks its access, and logs and times it.

This is plain ASGI, since a Starlette middleware class or a FastAPI dependency would cost more than
scoring a row.
"""

import logging
import re
import secrets
import time
from collections.abc import Awaitable
from itertools import count

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service import logs
from service.api import pools, problems, prometheus
from service.api.pools import SharedCheck
from service.api.route_rules import NO_ROUTE, Route, RouteTable
from service.console.visit import error_page
from service.server import access
from service.workflows import sessions
from service.workflows.context import Context

log = logging.getLogger(__name__)

_SAFE_ID = re.compile(rb"[\w.-]{1,64}")


class RequestMiddleware:
    """Authorises a request, and puts its `context`, `caller` and `rules` in the ASGI scope.

    For the fast path it also adds `declared_route`, and `route_path`, which is the path without the
    root path.
    """

    def __init__(self, app: ASGIApp, context: Context, routes: RouteTable) -> None:
        self._app, self._context, self._routes = app, context, routes
        self._prefix, self._numbers = secrets.token_hex(6).encode(), count()
        self._rereading_keys = SharedCheck()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, headers, status = time.perf_counter(), dict(scope["headers"]), 0
        method, request_id, signed_in = scope["method"], headers.get(b"x-request-id"), None
        if request_id is None or not _SAFE_ID.fullmatch(request_id):
            request_id = b"%s-%x" % (self._prefix, next(self._numbers))
        scope["request_id"] = request_id.decode()
        logs.request_id.set(scope["request_id"])

        def send_with_id(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
                if signed_in:  # A shared cache knows to leave alone only what a key has opened.
                    message["headers"].append((b"cache-control", b"private"))
            return send(message)

        path = scope["route_path"] = scope["path"].removeprefix(scope.get("root_path", ""))
        route = scope["declared_route"] = self._routes.find(method, path)
        scope["context"], scope["rules"] = self._context, route.rules
        if access.is_navigation(method, headers):  # A link to a report or a download, perhaps.
            scope["rules"] = route.rules._replace(error_page=error_page)
        try:
            keyring = self._context.keyring
            if keyring.is_stale and not route.rules.is_public:
                # The keys may be stale only because this process was suspended, so try the database
                # before refusing the request.
                await self._rereading_keys.run(keyring.refresh)
            if b"cookie" in headers and (
                token := access.session_token(route.rules, method, headers)
            ):
                signed_in = await pools.SESSIONS.run(sessions.caller_of, self._context, token)
            scope["caller"] = access.admit(keyring, route.rules, method, headers, signed_in)
            if route.pattern is NO_ROUTE.pattern:
                raise self._routes.refusal(path)
            await self._app(scope, receive, send_with_id)
        except Exception as error:
            if status:  # The response has started, so the server can only cut the connection.
                raise
            await problems.response_to(error, scope)(scope, receive, send_with_id)
        finally:
            self._observe(scope, route, status, time.perf_counter() - began)

    def _observe(self, scope: Scope, route: Route, status: int, seconds: float) -> None:
        # Record the route's pattern, never the path or query, which hold users' names and
        # references.
        method = scope["method"]
        # Prometheus keeps every label for ever, so a caller must not be able to invent new ones.
        method_label = method if route.methods else "other"
        prometheus.latency(method_label, route.path, status).observe(seconds)
        if status >= 400 or log.isEnabledFor(route.rules.log_level):
            key_id = scope["caller"].key_id if "caller" in scope else None
            fields = {"method": method, "route": route.path, "status": status, "key": key_id}
            log.info("request", extra=fields | {"ms": round(seconds * 1000, 1)})
