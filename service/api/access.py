"""Authenticates and authorises a request before any route runs or any body is read."""

import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from service.api.route_rules import RouteRules
from service.errors import Forbidden, Unauthenticated
from service.workflows.keys import ANYONE, Caller, Keyring, Role

# The caller on a public route, where the role is never checked.
STRANGER = Caller(None, Role.SCORE)


@lru_cache(64)
def is_loopback(host: str) -> bool:
    """Whether a host name or IP address can only refer to this machine."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def admit(keyring: Keyring, rules: RouteRules, headers: dict[bytes, bytes]) -> Caller:
    """Identifies the caller, and raises unless the route's rules allow them in."""
    if not keyring.is_locked:
        _refuse_other_sites(headers.get(b"host", b""), headers.get(b"origin"))
    if rules.is_public:
        return STRANGER
    if not keyring.is_locked:
        return ANYONE
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"bearer" or (caller := keyring.find(key.strip())) is None:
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
