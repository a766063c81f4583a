"""API keys: making and revoking them, and knowing them without asking the database each time."""

import hashlib
import secrets
import time
from enum import StrEnum
from typing import NamedTuple

from service.settings import Settings
from service.store import keys
from service.store.database import Database

STALE_SECONDS = 30


class Role(StrEnum):
    ADMIN = "admin"
    READ = "read"
    SCORE = "score"


class Caller(NamedTuple):
    key_id: str | None
    role: Role


ANYONE = Caller(None, Role.ADMIN)  # While the service has no key.


def _hash(key: bytes) -> str:
    """A key is 256 random bits, so there is nothing for a slow hash to protect."""
    return hashlib.sha256(key).hexdigest()


def create(db: Database, role: Role, name: str | None) -> tuple[str, str]:
    """The key's id, and the key, which is never shown again."""
    key = f"wl_{secrets.token_hex(32)}"
    with db.write() as connection:
        return keys.add(connection, role, name, _hash(key.encode())), key


class Keyring:
    def __init__(self, db: Database, settings: Settings) -> None:
        self._db, given = db, settings.api_key
        self._given = {}
        if given is not None:
            self._given[_hash(given.get_secret_value().encode())] = Caller(
                "key_environment", Role.ADMIN
            )
        self._callers, self._fresh_until = self._given, 0.0
        self.is_locked = True

    @property
    def is_stale(self) -> bool:
        """Then a key may have been revoked without this process knowing."""
        return time.monotonic() > self._fresh_until

    def refresh(self) -> None:
        began = time.monotonic()
        with self._db.read() as connection:
            stored = keys.every(connection)
        live = {key.sha256: Caller(key.id, Role(key.role)) for key in stored if not key.revoked_at}
        self._callers, self._fresh_until = live | self._given, began + STALE_SECONDS
        self.is_locked = bool(stored or self._given)

    def find(self, key: bytes) -> Caller | None:
        return self._callers.get(_hash(key))
