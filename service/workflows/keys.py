"""Creates API keys, and caches them so that checking one needs no database query."""

import hashlib
import secrets
import time
from enum import StrEnum
from typing import NamedTuple

from service.settings import Settings
from service.store import keys
from service.store.database import Database

# How long the cached keys are trusted after their last refresh.
STALE_SECONDS = 30


class Role(StrEnum):
    """What an API key may do. Each route names the roles that it allows, and admin has them all."""

    ADMIN = "admin"
    READ = "read"
    SCORE = "score"


class Caller(NamedTuple):
    """Who made a request. `key_id` is None if no API key was needed."""

    key_id: str | None
    role: Role


ANYONE = Caller(None, Role.ADMIN)  # Every caller, for as long as the service has no API key.


def _hash(key: bytes) -> str:
    """Hashes a key. A fast hash is enough, since a key is 256 random bits and cannot be guessed."""
    return hashlib.sha256(key).hexdigest()


def create(db: Database, role: Role, name: str | None) -> tuple[str, str]:
    """Creates a key, and returns its id and the key itself, of which only a hash is stored."""
    key = f"wl_{secrets.token_hex(32)}"
    with db.write() as connection:
        return keys.add(connection, role, name, _hash(key.encode())), key


class Keyring:
    """The valid API keys, from the database and from WOODLOT_API_KEY, held in memory.

    `is_locked` says whether callers need a key. It is true once any key exists, even a revoked one.
    """

    def __init__(self, db: Database, settings: Settings) -> None:
        self._db, api_key = db, settings.api_key
        self._from_settings = {}
        if api_key is not None:
            self._from_settings[_hash(api_key.get_secret_value().encode())] = Caller(
                "key_environment", Role.ADMIN
            )
        self._callers, self._fresh_until = self._from_settings, 0.0
        self.is_locked = True

    @property
    def is_stale(self) -> bool:
        """Whether the keys are so old that one may have been revoked unnoticed."""
        return time.monotonic() > self._fresh_until

    def refresh(self) -> None:
        """Reloads the keys from the database."""
        began = time.monotonic()
        with self._db.read() as connection:
            stored = keys.every(connection)
        live = {key.sha256: Caller(key.id, Role(key.role)) for key in stored if not key.revoked_at}
        self._callers, self._fresh_until = live | self._from_settings, began + STALE_SECONDS
        self.is_locked = bool(stored or self._from_settings)

    def find(self, key: bytes) -> Caller | None:
        """The caller that a key belongs to, or None if the key is unknown or revoked."""
        return self._callers.get(_hash(key))

    def with_id(self, key_id: str) -> tuple[str, Caller] | None:
        """The hash and the caller of the valid key that has this id, if there is one."""
        return next((pair for pair in self._callers.items() if pair[1].key_id == key_id), None)
