"""Refuses a body as soon as it is known to be past its setting's size."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from fastapi import Request

from service.errors import TooLarge
from service.settings import Settings


class Limit(NamedTuple):
    """A size in bytes, with the setting that a refusal names."""

    bytes: int
    setting: str

    @classmethod
    def of(cls, settings: Settings, *names: str) -> "Limit":
        """The lowest of the named settings."""
        return min(cls(getattr(settings, name), name) for name in names)

    def check(self, size: int) -> None:
        if size > self.bytes:
            detail = f"The body is over {self.bytes:,} bytes (WOODLOT_{self.setting.upper()})."
            raise TooLarge("body_too_large", detail)


async def limited(request: Request, limit: Limit) -> AsyncIterator[bytes]:
    """The body's pieces. Refuses as soon as it is known to be past the limit."""
    limit.check(int(request.headers.get("content-length", 0)))
    received = 0
    async for piece in request.stream():
        limit.check(received := received + len(piece))
        yield piece
