"""Decides who is calling and whether they may, before any route runs or any body is read."""

import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from service.api.route_rules import RouteRules
from service.errors import Forbidden, Unauthenticated
from service.workflows.keys import ANYONE, Caller, Keyring, Role

STRANGER = Caller(None, Role.SCORE)  # On a public path, where the role is never looked at.


@lru_cache(64)
def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def admit(keyring: Keyring, rules: RouteRules, headers: dict[bytes, bytes]) -> Caller:
    """Who is calling. Refuses them unless the route's rules let them in."""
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
    """Without a key, a web page elsewhere must not reach the service through a browser."""
    try:
        name = urlsplit(f"//{host.decode('latin-1')}").hostname or ""
    except ValueError:
        name = ""
    if not is_loopback(name):
        detail = "With no key, the service answers only as localhost. Set WOODLOT_API_KEY."
        raise Forbidden("foreign_host", detail)
    if origin is not None and origin.partition(b"://")[2] != host:
        raise Forbidden("cross_site", "With no key, the service refuses other sites' pages.")
