"""Queries on the console's sessions, of which only a digest and an end are stored."""

from datetime import datetime

import sqlalchemy as sa

from service.store.database import Connection
from service.store.tables import now, sessions


def add(connection: Connection, digest: str, expires_at: datetime) -> None:
    """Stores a new session, and removes those that have ended."""
    connection.execute(sessions.delete().where(sessions.c.expires_at <= now()))
    connection.execute(sessions.insert().values(digest=digest, expires_at=expires_at))


def is_live(connection: Connection, digest: str) -> bool:
    """Whether there is such a session, and it has not ended."""
    is_it = (sessions.c.digest == digest) & (sessions.c.expires_at > now())
    return connection.scalar(sa.select(sessions.c.digest).where(is_it)) is not None


def delete(connection: Connection, digest: str) -> None:
    """Ends a session."""
    connection.execute(sessions.delete().where(sessions.c.digest == digest))
