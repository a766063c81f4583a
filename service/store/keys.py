"""Queries on API keys. Only a key's hash is stored, and a revoked key's row stays."""

import sqlalchemy as sa

from service.store import lookup
from service.store.database import Connection
from service.store.records import StoredKey
from service.store.tables import keys, now


def add(connection: Connection, role: str, name: str | None, sha256: str) -> str:
    """Stores the hash of a new key, and returns the key's id."""
    key_id = lookup.new_id("key")
    connection.execute(keys.insert().values(id=key_id, role=role, name=name, sha256=sha256))
    return key_id


def every(connection: Connection) -> list[StoredKey]:
    """All the keys, oldest first, including revoked ones."""
    return lookup.every(connection, sa.select(keys).order_by(keys.c.id), StoredKey)


def revoke(connection: Connection, key_id: str) -> None:
    """Revokes a key, unless it is revoked already. Raises `NotFound` for an unknown id."""
    lookup.one(connection, sa.select(keys).where(keys.c.id == key_id), StoredKey, "key", key_id)
    is_live = (keys.c.id == key_id) & keys.c.revoked_at.is_(None)
    connection.execute(keys.update().where(is_live).values(revoked_at=now()))


def name_of(connection: Connection, key_id: str | None) -> str | None:
    """The name of a stored key, if it has one."""
    name: str | None = connection.scalar(sa.select(keys.c.name).where(keys.c.id == key_id))
    return name
