"""Refuses a request body as soon as it is known to exceed its size limit."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from fastapi import Request

from service.errors import TooLarge
from service.settings import Settings


class Limit(NamedTuple):
    """A size limit in bytes, with the name of its setting for the error message."""

    bytes: int
    setting: str

    @classmethod
    def of(cls, settings: Settings, *names: str) -> "Limit":
        """The lowest of the named settings."""
        return min(cls(getattr(settings, name), name) for name in names)

    def check(self, size: int) -> None:
        """Raises `TooLarge` if `size` is over the limit."""
        if size > self.bytes:
            detail = f"The body is over {self.bytes:,} bytes (WOODLOT_{self.setting.upper()})."
            raise TooLarge("body_too_large", detail)


async def limited(request: Request, limit: Limit) -> AsyncIterator[bytes]:
    """Streams the body, raising as soon as its declared or received size is over the limit."""
    limit.check(int(request.headers.get("content-length", 0)))
    received = 0
    async for piece in request.stream():
        limit.check(received := received + len(piece))
        yield piece
