"""Decides who gets in, before any route runs or any body is read."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.types import ASGIApp, Receive, Scope, Send

from service.api.problems import refusal_response
from service.errors import Forbidden, Refusal, Unauthenticated
from service.settings import Settings

PUBLIC_PATHS = frozenset({"/", "/healthz", "/readyz", "/docs", "/openapi.json"})
STATIC_FILES = "/static"


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Access:
    """Plain ASGI: a middleware class or a dependency would cost more than scoring a row."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._key = settings.api_key.get_secret_value().encode() if settings.api_key else None
        self._local_hosts: set[bytes] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal_response(refusal) if refusal else self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Refusal | None:
        headers = dict(scope["headers"])
        if self._key is None:
            return self._refuse_other_sites(headers.get(b"host", b""), headers.get(b"origin"))
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer" and hmac.compare_digest(key.strip(), self._key):
            return None
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if path in PUBLIC_PATHS or path.startswith(STATIC_FILES + "/"):
            return None
        return Unauthenticated(
            "unauthenticated", "Send a valid key as `Authorization: Bearer KEY`."
        )

    def _refuse_other_sites(self, host: bytes, origin: bytes | None) -> Refusal | None:
        """Without a key, a web page elsewhere must not reach the service through a browser."""
        if host not in self._local_hosts:
            try:
                name = urlsplit(f"//{host.decode('latin-1')}").hostname or ""
            except ValueError:
                name = ""
            if not is_loopback(name):
                return Forbidden(
                    "foreign_host",
                    "With no key, the service answers only as localhost. Set WOODLOT_API_KEY.",
                )
            self._local_hosts = {host}
        if origin is not None and origin.partition(b"://")[2] != host:
            return Forbidden("cross_site", "With no key, the service refuses other sites' pages.")
        return None
