"""Keeps scores and decisions of a few rows in this process, and sends all else to the slow lane.

Threads would not do: one call that parses or writes a large JSON holds the GIL for seconds.
"""

import resource

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.api import pools
from service.api.route_rules import Lane
from service.errors import Overloaded
from service.reading.formats.signatures import is_packed
from service.server.lanes import relay
from service.workflows.context import Context

# The largest body that a `FAST_IF_SMALL` route handles in the fast lane.
FEW_ROWS_BYTES = 64 * 1024


class LaneDispatcher:
    """Passes a request to this process's application or to the slow lane, as its route says."""

    def __init__(self, app: ASGIApp, context: Context, slow_lane: relay.Address) -> None:
        self._app, self._context, self._slow_lane = app, context, slow_lane
        self._n_forwarded = 0
        # A forwarded request takes two file descriptors. Half of the process's descriptors are kept
        # for decisions.
        self._most_forwarded = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        lane = scope["rules"].lane
        is_fast = lane is Lane.FAST
        if lane is Lane.FAST_IF_SMALL:
            headers = dict(scope["headers"])
            start = await _start_of_body(headers, receive)
            is_fast, receive = _is_few_rows(headers, start), starting_with(start, receive)
        await (self._app if is_fast else self._forward)(scope, receive, send)

    async def _forward(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_after_changes(message: Message) -> None:
            if message["type"] == "http.response.start":
                # Update this process's model cache first, so that the caller's next request sees
                # the change.
                if changed := message.pop("changed"):
                    await pools.FOLLOWING.run(self._context.models.apply_remote_change, changed)
            await send(message)

        if self._n_forwarded >= self._most_forwarded:
            raise Overloaded("busy", "Too many requests are under way. Try again shortly.")
        self._n_forwarded += 1
        try:
            await relay.forward(self._slow_lane, scope, receive, send_after_changes)
        finally:
            self._n_forwarded -= 1


async def _start_of_body(headers: dict[bytes, bytes], receive: Receive) -> Message | None:
    """Reads the body until it ends or exceeds `FEW_ROWS_BYTES`, and returns it as one message.

    If the body is declared to be larger, returns None without reading, so that it can still be
    refused before the client sends it.
    """
    if int(headers.get(b"content-length", 0)) > FEW_ROWS_BYTES:
        return None
    body = b""
    while (message := await receive())["type"] == "http.request":
        body += message["body"]
        if not message["more_body"] or len(body) > FEW_ROWS_BYTES:
            return {**message, "body": body}
    return message


def _is_few_rows(headers: dict[bytes, bytes], start: Message | None) -> bool:
    """Whether the body is certain to be small once it is parsed.

    A compressed file can expand a thousandfold, and a multipart form may contain one.
    """
    return (
        start is not None
        and len(body := start.get("body", b"")) <= FEW_ROWS_BYTES
        and not is_packed(body)
        and b"content-encoding" not in headers
        and not headers.get(b"content-type", b"").lower().startswith(b"multipart/")
    )


def starting_with(first: Message | None, receive: Receive) -> Receive:
    """Wraps `receive` so that it first replays a message that has already been read."""
    to_replay = [first] if first else []

    async def receive_again() -> Message:
        return to_replay.pop() if to_replay else await receive()

    return receive_again
