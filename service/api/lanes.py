"""Keeps scores and decisions of a few rows in this process, and sends all else to the slow lane.

Threads would not do: one call that parses or writes a large JSON holds the GIL for seconds.
"""

import resource
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any, TypeVar

from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.api import relay, turns
from service.errors import Overloaded
from service.ml.data.grid import is_packed
from service.workflows.context import Context

FEW_ROWS_BYTES = 64 * 1024
Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])
_only_if_small: dict[Callable[..., Any], bool] = {}


def fast(endpoint: Endpoint) -> Endpoint:
    """Marks a route whose work is always small."""
    _only_if_small[endpoint] = False
    return endpoint


def fast_if_small(endpoint: Endpoint) -> Endpoint:
    """Marks a route whose work is small if its body is."""
    _only_if_small[endpoint] = True
    return endpoint


class Lanes:
    def __init__(
        self, app: ASGIApp, routes: Iterable[Any], context: Context, slow_lane: relay.Address
    ) -> None:
        self._app, self._context, self._slow_lane = app, context, slow_lane
        self._fast: list[APIRoute] = [r for r in routes if r.endpoint in _only_if_small]
        # Each takes two descriptors, and half of them are left for decisions.
        self._n_forwarded, self._most_forwarded = (
            0,
            resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        route = self._fast_route(scope)
        is_fast = route is not None
        if route and _only_if_small[route.endpoint]:
            start = await _start_of_body(scope, receive)
            is_fast, receive = _is_few_rows(scope, start), starting_with(start, receive)
        await (self._app if is_fast else self._forward)(scope, receive, send)

    async def _forward(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_once_known(message: Message) -> None:
            if message["type"] == "http.response.start":
                scope["route"] = SimpleNamespace(path=message.pop("route"))
                if changed := message.pop("changed"):  # The caller's next request must see it.
                    await turns.FOLLOWING.run(self._context.models.follow, changed)
            await send(message)

        if self._n_forwarded >= self._most_forwarded:
            raise Overloaded("busy", "Too many requests are under way. Try again shortly.")
        self._n_forwarded += 1
        try:
            await relay.forward(self._slow_lane, scope, receive, send_once_known)
        finally:
            self._n_forwarded -= 1

    def _fast_route(self, scope: Scope) -> APIRoute | None:
        method, path = scope["method"], scope["path"].removeprefix(scope["root_path"])
        return next(
            (r for r in self._fast if method in (r.methods or ()) and r.path_regex.match(path)),
            None,
        )


async def _start_of_body(scope: Scope, receive: Receive) -> Message | None:
    """All of a small body. None if it is declared to be large, so that it can be refused unsent."""
    if int(dict(scope["headers"]).get(b"content-length", 0)) > FEW_ROWS_BYTES:
        return None
    body = b""
    while (message := await receive())["type"] == "http.request":
        body += message["body"]
        if not message["more_body"] or len(body) > FEW_ROWS_BYTES:
            return {**message, "body": body}
    return message


def _is_few_rows(scope: Scope, start: Message | None) -> bool:
    """A packed file can be a thousand times its size, and a form can hold one."""
    headers = dict(scope["headers"])
    return (
        start is not None
        and len(body := start.get("body", b"")) <= FEW_ROWS_BYTES
        and not is_packed(body)
        and b"content-encoding" not in headers
        and not headers.get(b"content-type", b"").lower().startswith(b"multipart/")
    )


def starting_with(first: Message | None, receive: Receive) -> Receive:
    waiting = [first] if first else []

    async def receive_again() -> Message:
        return waiting.pop() if waiting else await receive()

    return receive_again
