"""Makes a creating request safe to repeat. Every use of an `Idempotency-Key` comes through here."""

import hashlib
import json
from collections.abc import Callable
from functools import partial
from typing import IO, Any, NamedTuple, TypeVar

from service.errors import Conflict, NotFound
from service.store import idempotency
from service.store.database import Connection
from service.store.idempotency import KeyUse
from service.workflows.context import Context

Created = TypeVar("Created")
Remember = Callable[[Connection, str], None]
"""Stores the id of what a request has made. Call it in the transaction that makes the thing."""


class IdempotencyKey(NamedTuple):
    """A caller's key, with everything that a retry must match to count as the same request."""

    key: str
    api_key_id: str | None
    # The request as JSON values. Their hash is stored, so their form must never change.
    request: Any
    file: IO[bytes] | None = None


def create_once(
    context: Context,
    key: IdempotencyKey | None,
    create: Callable[[Remember], Created],
    fetch: Callable[[str], Created],
) -> Created:
    """Creates a resource or, if the key has been used before, returns the one created then.

    `create` must call the `Remember` function that it is given. `fetch` finds a resource by the id
    that was remembered.
    """
    if key is None:
        return create(remembering(None))
    use = _use_of(key)

    def earlier_id() -> str | None:
        with context.db.read() as connection:
            return idempotency.created_by(connection, use)

    if (created_id := earlier_id()) is not None:
        try:
            return fetch(created_id)
        except NotFound:  # What it made has been deleted, so the key is free again.
            with context.db.write() as connection:
                idempotency.release(connection, use, created_id)
    try:
        return create(partial(idempotency.record, use))
    except Conflict:  # A concurrent copy of this request may have taken the key or the name first.
        if (created_id := earlier_id()) is None:
            raise
    return fetch(created_id)


def remembering(key: IdempotencyKey | None) -> Remember:
    """For a request that is taken to be new. It raises `Conflict` if the key has been used."""
    if key is None:
        return lambda connection, created_id: None
    return partial(idempotency.record, _use_of(key))


def _use_of(key: IdempotencyKey) -> KeyUse:
    return KeyUse(key.api_key_id or "", key.key, _fingerprint(key))


def _fingerprint(key: IdempotencyKey) -> str:
    digest = hashlib.sha256(json.dumps(key.request, sort_keys=True).encode())
    if key.file is not None:
        key.file.seek(0)
        hashlib.file_digest(key.file, lambda: digest)  # type: ignore[call-overload]
    return digest.hexdigest()
