"""The connection to SQLite or Postgres, its transactions and its migrations."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sa
from pydantic import BaseModel
from sqlalchemy import Connection

from service.errors import Invalid, StorageFull, Unavailable
from service.store import migrating, postgres, sqlite

__all__ = ["Connection", "Database"]

# SQLite's error names and Postgres's SQLSTATE codes.
DISK_FULL = ("SQLITE_FULL", "53100")
READ_ONLY = ("SQLITE_READONLY", "25006")
# The message for each SQLSTATE that means Postgres was set up wrongly for Woodlot.
UNSUITABLE = {
    "42501": "The database user lacks a right that Woodlot needs, such as CREATE.",
    "3F000": "The database has no schema that this user may create tables in.",
    "42P07": "Another application has a table of one of Woodlot's names. Give it its own schema.",
}


class Database:
    """A pool of connections to the database at a URL. Use it through `read` and `write`."""

    def __init__(self, url: str) -> None:
        self.url = _parse(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.connecting: dict[str, Any] = (
            {"connect_args": {"timeout": sqlite.WAIT_MILLISECONDS / 1000}}
            if self.is_sqlite
            else {"creator": lambda: postgres.connect(self.engine)}
        )
        self.engine: sa.Engine = sa.create_engine(
            self.url,
            **self.connecting,
            pool_pre_ping=not self.is_sqlite,
            pool_size=10,
            max_overflow=10,
            hide_parameters=True,
            json_serializer=_as_json,
            json_deserializer=orjson.loads,
        )
        # Threads queue on this lock. SQLite's own lock is polled, so the writers of a busy process
        # would otherwise starve one another.
        self.write_lock: AbstractContextManager[Any] = (
            threading.RLock() if self.is_sqlite else nullcontext()
        )
        self._next_step_at = 0.0
        if self.is_sqlite:
            # The file will hold applicants' data, so only its owner may read it. SQLite gives the
            # write-ahead log the same permissions.
            with suppress(OSError):
                Path(self.location).touch(0o600, exist_ok=False)
            sa.event.listen(self.engine, "connect", sqlite.configure)
        else:
            postgres.ping_briefly(self.engine)

    @property
    def location(self) -> str:
        """Where the data lives, without any password."""
        if self.is_sqlite:
            return str(self.url.database)
        return self.url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Lends a connection, and turns outages and a full disk into `Unavailable` refusals."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            if _code_of(error) in DISK_FULL:
                raise StorageFull from error
            if _code_of(error) in READ_ONLY:
                raise _read_only() from error
            transient = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError)
            if not isinstance(error, transient):
                raise
            raise unreachable() from error

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Runs the block as one transaction, which commits unless the block raises."""
        with self.write_lock, self.read() as connection, connection.begin():
            if self.is_sqlite:
                sqlite.begin(connection)
            else:
                connection.exec_driver_sql(postgres.LIMIT_IDLING)
            yield connection

    @contextmanager
    def write_step(self) -> Iterator[Connection]:
        """Like `write`, for one short step of a long series of writes.

        On SQLite the steps keep apart, so that another process can record a decision between them.
        """
        with self.write_lock:
            if self.is_sqlite:
                time.sleep(max(self._next_step_at - time.monotonic(), 0))
            with self.write() as connection:
                yield connection
            self._next_step_at = time.monotonic() + sqlite.SECONDS_OF_GIVING_WAY

    def block_writes(self) -> AbstractContextManager[Any]:
        """Keeps this process's other threads out of SQLite write transactions during a block.

        Use it around a call that holds the GIL for long. A thread that was stopped in the middle of
        a write would keep the database locked, and so delay another process's decisions.
        """
        return self.write_lock

    def check_takes_writes(self) -> None:
        """Raises on a read-only Postgres, such as a standby, which could record no decision."""
        if not self.is_sqlite:
            with self.read() as connection:
                if connection.exec_driver_sql("SHOW transaction_read_only").scalar() == "on":
                    raise _read_only()

    def migrate(self) -> None:
        """Creates Woodlot's tables, or brings them up to date."""
        if self.is_sqlite:
            sqlite.restrict_permissions(self.location)
        with explaining_setup(), self.write() as connection:
            postgres.allow_maintenance(connection)
            migrating.upgrade(connection)

    def close(self) -> None:
        """Closes the pool's connections."""
        self.engine.dispose()


@contextmanager
def explaining_setup() -> Iterator[None]:
    """Turns an error caused by the database's setup into a refusal that explains it."""
    try:
        yield
    except sa.exc.DBAPIError as error:
        if (detail := UNSUITABLE.get(_code_of(error))) is None:
            raise
        raise Invalid("unsuitable_database", detail) from error


def _as_json(value: Any) -> str:
    """Serialises the value of a JSON column, which may contain pydantic models."""
    return orjson.dumps(value, default=partial(BaseModel.model_dump, mode="json")).decode()


def _code_of(error: Exception) -> str:
    cause = getattr(error, "orig", None)
    return str(getattr(cause, "sqlite_errorname", getattr(cause, "sqlstate", None)))


def unreachable() -> Unavailable:
    """The refusal for a database that is down or is not answering."""
    detail = "The database cannot be reached or written just now. Try again shortly."
    return Unavailable("database_unavailable", detail)


def _read_only() -> Unavailable:
    return Unavailable("database_unavailable", "The database is read-only just now.")


def _parse(text: str) -> sa.URL:
    invalid_url = Invalid(
        "invalid_setting",
        "WOODLOT_DATABASE_URL must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE.",
    )
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise invalid_url from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise invalid_url
    return url.set(database=str(Path(str(url.database)).resolve()))
