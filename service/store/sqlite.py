"""Configures SQLite connections, and acquires the database's single write lock."""

import sqlite3
import stat
import time
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

# How long to wait for a lock before giving up.
WAIT_MILLISECONDS = 30_000
SECONDS_BETWEEN_TRIES = 0.001
# The pause between the steps of a long write, in which a waiting writer can take the lock.
SECONDS_OF_GIVING_WAY = 3 * SECONDS_BETWEEN_TRIES


def configure(connection: sqlite3.Connection, _: object) -> None:
    """Sets up a new connection for durable writes, foreign keys, secure deletion and WAL mode."""
    connection.isolation_level = None  # Transactions are started by `begin`, not by the driver.
    for pragma in ("synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")
    # Switching a new file to WAL fails at once if another process is doing the same, so retry.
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
    """Starts a transaction with the write lock held, since a later upgrade could not wait for it.

    It polls for the lock itself. SQLite's busy handler sleeps for longer and longer, and so would
    miss the short pauses that a long write leaves between its steps.
    """
    cursor, deadline = connection.connection.cursor(), time.monotonic() + WAIT_MILLISECONDS / 1000
    cursor.execute("PRAGMA busy_timeout=0")
    try:
        while time.monotonic() < deadline:
            try:
                cursor.execute("BEGIN IMMEDIATE")
                return
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                    break
            time.sleep(SECONDS_BETWEEN_TRIES)
        # One last try through SQLAlchemy, so that a failure raises the usual exception.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    finally:
        cursor.execute(f"PRAGMA busy_timeout={WAIT_MILLISECONDS}")


def restrict_permissions(database: str) -> None:
    """Makes world-readable database files, as 0.1.0 created them, private to their owner.

    A file that is open only to a group is left as it is.
    """
    for file in (Path(database + ending) for ending in ("", "-wal", "-shm")):
        with suppress(OSError):
            if file.stat().st_mode & stat.S_IROTH:
                file.chmod(0o600)
