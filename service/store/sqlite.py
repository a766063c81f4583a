"""How SQLite is set up, and how its one lock for writing is taken."""

import sqlite3
import stat
import time
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

WAIT_MILLISECONDS = 30_000
SECONDS_BETWEEN_TRIES = 0.001
SECONDS_OF_GIVING_WAY = 3 * SECONDS_BETWEEN_TRIES


def configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # `begin` begins transactions, and the driver does not.
    for pragma in ("synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")
    # Turning a new file to WAL does not wait for another process that is doing the same.
    for _ in range(100):
        with suppress(sqlite3.OperationalError):
            _set_up_file(connection)
            return
        time.sleep(0.05)
    _set_up_file(connection)


def _set_up_file(connection: sqlite3.Connection) -> None:
    if not connection.execute("PRAGMA page_count").fetchone()[0]:
        connection.execute("PRAGMA auto_vacuum=INCREMENTAL")  # So that it can give space back.
    connection.execute("PRAGMA journal_mode=WAL")


def begin(connection: sa.Connection) -> None:
    """Takes the lock at the start, since waiting for it does not work later.

    SQLite's own waiting sleeps for longer and longer, and so misses a long writer's short pauses.
    """
    own, deadline = connection.connection.cursor(), time.monotonic() + WAIT_MILLISECONDS / 1000
    own.execute("PRAGMA busy_timeout=0")
    try:
        while time.monotonic() < deadline:
            try:
                own.execute("BEGIN IMMEDIATE")
                return
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                    break
            time.sleep(SECONDS_BETWEEN_TRIES)
        connection.exec_driver_sql("BEGIN IMMEDIATE")  # Raises as any other statement would.
    finally:
        own.execute(f"PRAGMA busy_timeout={WAIT_MILLISECONDS}")


def close_to_others(database: str) -> None:
    """0.1.0 left its files readable by everyone. One that is open only to a group stays so."""
    for file in (Path(database + ending) for ending in ("", "-wal", "-shm")):
        with suppress(OSError):
            if file.stat().st_mode & stat.S_IROTH:
                file.chmod(0o600)
