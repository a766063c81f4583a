"""The connection to SQLite or Postgres, its transactions and its migrations."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy import Connection

from service.errors import Invalid, StorageFull, Unavailable

__all__ = ["Connection", "Database", "Record"]

Record = sa.Row[*tuple[Any, ...]]
DISK_FULL = ("SQLITE_FULL", "53100")
MIGRATION_LOCK = 0x776F6F64  # Any number that no other program on the database locks.

POSTGRES_OPTIONS = {
    "connect_timeout": 10,
    # A process that freezes in a transaction must not hold its locks for ever.
    "options": "-c idle_in_transaction_session_timeout=30000",
}


class Database:
    def __init__(self, url: str) -> None:
        self.url = _parse(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.engine = sa.create_engine(
            self.url,
            connect_args={"timeout": 30} if self.is_sqlite else POSTGRES_OPTIONS,
            pool_pre_ping=not self.is_sqlite,
            pool_size=10,
            max_overflow=10,
            hide_parameters=True,
            json_serializer=lambda value: orjson.dumps(value).decode(),
            json_deserializer=orjson.loads,
        )
        # SQLite's own lock is polled, so a busy process's writers would starve one another.
        self._writing: AbstractContextManager[Any] = (
            threading.Lock() if self.is_sqlite else nullcontext()
        )
        if self.is_sqlite:
            sa.event.listen(self.engine, "connect", _configure_sqlite)

    @property
    def location(self) -> str:
        """Where the data lives, without any password."""
        if self.is_sqlite:
            return str(self.url.database)
        return self.url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError) as error:
            cause = getattr(error, "orig", None)
            if getattr(cause, "sqlite_errorname", getattr(cause, "sqlstate", None)) in DISK_FULL:
                raise StorageFull from error
            detail = "The database cannot be reached or written just now. Try again shortly."
            raise Unavailable("database_unavailable", detail) from error

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction, committed on leaving."""
        with self._writing, self.read() as connection, connection.begin():
            if self.is_sqlite:  # Waiting for the lock works only if it is asked for at the start.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def scrub(self, table: str) -> None:
        """Removes the old copies of rows that were just deleted or overwritten."""
        command = "PRAGMA wal_checkpoint(TRUNCATE)" if self.is_sqlite else f"VACUUM {table}"
        with suppress(Unavailable), self._writing, self.read() as connection:
            if not self.is_sqlite:
                connection.execution_options(isolation_level="AUTOCOMMIT")
            connection.exec_driver_sql(command)

    def migrate(self) -> None:
        from alembic import command, config, util

        settings = config.Config()
        settings.set_main_option("script_location", "service.migrations:.")
        with self.write() as connection:
            if not self.is_sqlite:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK)))
            settings.attributes["connection"] = connection
            try:
                command.upgrade(settings, "head")
            except util.CommandError as error:
                detail = "The database was migrated by a newer Woodlot. Upgrade this program."
                raise Invalid("newer_database", detail) from error

    def close(self) -> None:
        self.engine.dispose()


def _parse(text: str) -> sa.URL:
    wrong = Invalid(
        "invalid_setting",
        "WOODLOT_DATABASE_URL must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE.",
    )
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise wrong from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise wrong
    return url.set(database=str(Path(str(url.database)).resolve()))


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # `write` begins transactions, and the driver does not.
    for pragma in ("synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")
    # Turning a new file to WAL does not wait for another process that is doing the same.
    for _ in range(100):
        with suppress(sqlite3.OperationalError):
            connection.execute("PRAGMA journal_mode=WAL")
            return
        time.sleep(0.05)
    connection.execute("PRAGMA journal_mode=WAL")
