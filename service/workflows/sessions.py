"""Signing in to the console. A session's token stands in for a key, so no browser stores the key.

A token is the key's id and a random secret. What is stored is a digest of the token together with
the key's hash. So a copy of the database opens no session, and a session ends as soon as its key is
revoked, or WOODLOT_API_KEY is changed.
"""

import hashlib
import secrets
from datetime import timedelta

from service.errors import Unauthenticated
from service.store import sessions
from service.store.tables import now
from service.workflows.context import Context
from service.workflows.keys import Caller

LIFETIME = timedelta(hours=12)


def _digest(context: Context, token: str) -> tuple[str, Caller] | None:
    if (found := context.keyring.with_id(token.partition(".")[0])) is None:
        return None
    key_hash, caller = found
    return hashlib.sha256(f"{token} {key_hash}".encode()).hexdigest(), caller


def sign_in(context: Context, key: str) -> str:
    """Starts a session, and returns its token. Raises `Unauthenticated` for a wrong key."""
    context.keyring.refresh()
    caller = context.keyring.find(key.strip().encode())
    token = f"{caller and caller.key_id}.{secrets.token_hex(32)}"
    if caller is None or (found := _digest(context, token)) is None:
        raise Unauthenticated("unauthenticated", "That is not a valid key, or it has been revoked.")
    with context.db.write() as connection:
        sessions.add(connection, found[0], now() + LIFETIME)
    return token


def caller_of(context: Context, token: str) -> Caller | None:
    """Who is signed in with this token, if anyone."""
    if (found := _digest(context, token)) is None:
        return None
    with context.db.read() as connection:
        return found[1] if sessions.is_live(connection, found[0]) else None


def sign_out(context: Context, token: str) -> None:
    """Ends a session, so that a copy of its token is of no use either."""
    context.keyring.refresh()
    if found := _digest(context, token):
        with context.db.write() as connection:
            sessions.delete(connection, found[0])
