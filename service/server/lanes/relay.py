"""Forwards a request to an application in another process, one ASGI message at a time.

The fast lane calls `forward`, and the slow lane calls `answer`. The slow lane asks for each piece
of the body, just as it would ask the server. So it can refuse an upload before it is sent, and
neither side ever holds a whole upload or download.
"""

import asyncio
import pickle
import secrets
from contextlib import closing, suppress
from typing import Any, NamedTuple

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.errors import Unavailable

LOOPBACK = "127.0.0.1"
SECONDS_TO_SHOW_SECRET = 60
_WANTS_BODY = "wants body"
_DISCONNECT = {"type": "http.disconnect"}
_RELAYED_SCOPE_KEYS = (
    *("type", "http_version", "method", "scheme", "server", "headers"),
    *("root_path", "path", "raw_path", "query_string", "caller", "rules", "request_id"),
)


class Address(NamedTuple):
    """The loopback port on which the slow lane listens, and the secret that it requires."""

    port: int
    secret: str  # Any local user can reach the port, so nothing is unpickled without this.


class _Channel:
    """Sends and receives pickled objects over a stream, each prefixed with its length."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def put(self, item: Any) -> None:
        data = pickle.dumps(item)
        self._writer.write(len(data).to_bytes(8) + data)
        await self._writer.drain()

    async def get(self) -> Any:
        """The next object, or None once the other side has disconnected."""
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            size = int.from_bytes(await self._reader.readexactly(8))
            return pickle.loads(await self._reader.readexactly(size))
        return None


async def forward(address: Address, scope: Scope, receive: Receive, send: Send) -> None:
    """Sends a request to the slow lane, and passes its response on to the client."""
    reader, writer = await asyncio.open_connection(LOOPBACK, address.port)
    channel, receiving = _Channel(reader, writer), None

    async def pass_on_body() -> None:
        with suppress(ConnectionError):
            await channel.put(await receive())

    with closing(writer):
        writer.write(address.secret.encode())
        await channel.put({name: scope[name] for name in _RELAYED_SCOPE_KEYS})
        try:
            while (message := await channel.get()) is not None:
                # A streaming response also asks, to learn whether the client has left.
                if message == _WANTS_BODY:
                    receiving = asyncio.create_task(pass_on_body())
                    continue
                await send(message)
                if "body" in message and not message.get("more_body"):
                    return
        finally:
            if receiving:
                receiving.cancel()
    detail = "The process that was doing this died, perhaps for lack of memory. Try again."
    raise Unavailable("interrupted", detail)


async def answer(
    app: ASGIApp, secret: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Serves one connection from `forward`: checks its secret, then runs `app` on its request."""
    channel, piece_bytes = _Channel(reader, writer), 2**18

    async def receive() -> Message:
        await channel.put(_WANTS_BODY)
        return await channel.get() or _DISCONNECT

    async def send(message: Message) -> None:
        body = message.get("body", b"")
        last_start = max(len(body) - 1, 0) // piece_bytes * piece_bytes
        # A large body is sent in pieces, since copying it whole would stall the event loop.
        for start in range(0, last_start, piece_bytes):
            piece = body[start : start + piece_bytes]
            await channel.put({**message, "body": piece, "more_body": True})
        await channel.put({**message, "body": body[last_start:]} if last_start else message)

    with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError, TimeoutError):
        presented = await asyncio.wait_for(reader.readexactly(len(secret)), SECONDS_TO_SHOW_SECRET)
        if secrets.compare_digest(presented, secret.encode()) and (scope := await channel.get()):
            await app(scope, receive, send)
