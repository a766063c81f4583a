"""Passes a request to an application in another process, one ASGI message at a time.

The far side asks for each piece of the body, as it would ask the server. So it can refuse an upload
before it is sent, and neither side ever holds a whole upload or download.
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
_LEFT = {"type": "http.disconnect"}
_RELAYED = (
    *("type", "http_version", "method", "scheme", "server", "headers"),
    *("root_path", "path", "raw_path", "query_string", "caller", "rules", "request_id"),
)


class Address(NamedTuple):
    port: int
    secret: str  # Any local user can reach the port, so nothing is read without this.


class _Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def put(self, item: Any) -> None:
        data = pickle.dumps(item)
        self._writer.write(len(data).to_bytes(8) + data)
        await self._writer.drain()

    async def get(self) -> Any:
        """None once the other side has gone."""
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            size = int.from_bytes(await self._reader.readexactly(8))
            return pickle.loads(await self._reader.readexactly(size))
        return None


async def forward(address: Address, scope: Scope, receive: Receive, send: Send) -> None:
    reader, writer = await asyncio.open_connection(LOOPBACK, address.port)
    channel, listening = _Channel(reader, writer), None

    async def pass_on_body() -> None:
        with suppress(ConnectionError):
            await channel.put(await receive())

    with closing(writer):
        writer.write(address.secret.encode())
        await channel.put({name: scope[name] for name in _RELAYED})
        try:
            while (message := await channel.get()) is not None:
                if message == _WANTS_BODY:  # A download asks too, to hear if the client leaves.
                    listening = asyncio.create_task(pass_on_body())
                    continue
                await send(message)
                if "body" in message and not message.get("more_body"):
                    return
        finally:
            if listening:
                listening.cancel()
    detail = "The process that was doing this died, perhaps for lack of memory. Try again."
    raise Unavailable("interrupted", detail)


async def answer(
    app: ASGIApp, secret: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    channel, piece_bytes = _Channel(reader, writer), 2**18

    async def receive() -> Message:
        await channel.put(_WANTS_BODY)
        return await channel.get() or _LEFT

    async def send(message: Message) -> None:
        body = message.get("body", b"")
        last = max(len(body) - 1, 0) // piece_bytes * piece_bytes
        for start in range(0, last, piece_bytes):  # Copying a large one whole would stall the loop.
            piece = body[start : start + piece_bytes]
            await channel.put({**message, "body": piece, "more_body": True})
        await channel.put({**message, "body": body[last:]} if last else message)

    with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError, TimeoutError):
        shown = await asyncio.wait_for(reader.readexactly(len(secret)), SECONDS_TO_SHOW_SECRET)
        if secrets.compare_digest(shown, secret.encode()) and (scope := await channel.get()):
            await app(scope, receive, send)
