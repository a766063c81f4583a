"""Authenticates and authorises a request before any route runs or any body is read."""

import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.requests import cookie_parser

from service.api.route_rules import RouteRules
from service.console.visit import SESSION_COOKIE
from service.errors import Forbidden, Unauthenticated
from service.workflows.keys import ANYONE, Caller, Keyring, Role

# The caller on a public route, where the role is never checked.
STRANGER = Caller(None, Role.SCORE)
READING = ("GET", "HEAD")


@lru_cache(64)
def is_loopback(host: str) -> bool:
    """Whether a host name or IP address can only refer to this machine."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def session_token(rules: RouteRules, method: str, headers: dict[bytes, bytes]) -> str | None:
    """The console's cookie, where it counts: on its pages, and on whatever else only reads."""
    if rules.is_public or not (rules.error_page or method in READING):
        return None
    return cookie_parser(headers[b"cookie"].decode("latin-1")).get(SESSION_COOKIE)


def admit(
    keyring: Keyring,
    rules: RouteRules,
    method: str,
    headers: dict[bytes, bytes],
    signed_in: Caller | None,
) -> Caller:
    """Identifies the caller, and raises unless the route's rules allow them in."""
    if rules.error_page and method not in READING:
        _refuse_other_sites_forms(headers)
    if not keyring.is_locked:
        _refuse_other_sites(headers.get(b"host", b""), headers.get(b"origin"))
    if rules.is_public:
        return STRANGER
    if not keyring.is_locked:
        return ANYONE
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    caller = keyring.find(key.strip()) if scheme.lower() == b"bearer" else signed_in
    if caller is None:
        raise Unauthenticated("unauthenticated", "Send a valid key as `Authorization: Bearer KEY`.")
    if not rules.allows(caller.role):
        raise Forbidden("wrong_role", f"A `{caller.role}` key may not do that.")
    return caller


def _refuse_other_sites(host: bytes, origin: bytes | None) -> None:
    """Protects a service that has no API key from other sites' pages in the user's browser.

    Checking `Host` stops DNS rebinding, and checking `Origin` stops cross-site requests.
    """
    try:
        hostname = urlsplit(f"//{host.decode('latin-1')}").hostname or ""
    except ValueError:
        hostname = ""
    if not is_loopback(hostname):
        detail = "With no key, the service answers only as localhost. Set WOODLOT_API_KEY."
        raise Forbidden("foreign_host", detail)
    if origin is not None and origin.partition(b"://")[2] != host:
        raise Forbidden("cross_site", "With no key, the service refuses other sites' pages.")


def _refuse_other_sites_forms(headers: dict[bytes, bytes]) -> None:
    """Refuses a form that a browser sent from any page but ours.

    `Sec-Fetch-Site` holds even behind a proxy that changes `Host`, but browsers send it only over
    HTTPS or to localhost. They always send `Origin`, so a request with neither is no browser's.
    """
    if (site := headers.get(b"sec-fetch-site")) is not None:
        is_ours = site == b"same-origin"
    else:
        origin = headers.get(b"origin")
        is_ours = origin is None or origin.partition(b"://")[2] == headers.get(b"host")
    if not is_ours:
        raise Forbidden("cross_site", "The console takes forms from its own pages only.")


def is_navigation(method: str, headers: dict[bytes, bytes]) -> bool:
    """Whether a person is opening the address in a browser. No other client sends this header."""
    return method == "GET" and b"upgrade-insecure-requests" in headers
