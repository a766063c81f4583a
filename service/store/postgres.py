"""Connections to Postgres that give up on a server that has gone silent.

TCP's own timeouts would not notice a frozen server, nor a proxy that takes bytes and answers none.
"""

from functools import partial
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.pq import TransactionStatus

SECONDS_FOR_A_PING, SECONDS_FOR_A_STATEMENT, SECONDS_FOR_MAINTENANCE = 2, 60, 24 * 3600
# `options` is not set, because PgBouncer refuses it and it would replace any in the URL. Prepared
# statements are off, because they do not survive PgBouncer's transaction pooling.
OPTIONS: dict[str, Any] = {
    "connect_timeout": 5,
    "client_encoding": "utf8",
    "prepare_threshold": None,
}
# A process that freezes in a transaction must not hold its locks for ever.
LIMIT_IDLING = "SET LOCAL idle_in_transaction_session_timeout = '30s'"


class TimeoutConnection(psycopg.Connection[Any]):
    """A connection that waits at most `seconds` for the server to answer."""

    seconds: float = SECONDS_FOR_A_STATEMENT

    def wait(self, *arguments: Any, **options: Any) -> Any:
        """Adds the timeout to psycopg's wait, and closes the connection if it expires."""
        if "timeout" in options:  # The caller has its own, as when DBOS listens for notifications.
            return super().wait(*arguments, **options)
        try:
            return super().wait(*arguments, **options, timeout=self.seconds)  # type: ignore[misc]
        except psycopg.OperationalError:
            if self.info.transaction_status == TransactionStatus.ACTIVE:
                self.pgconn.finish()  # The pool then drops its other old connections too.
            raise


def connect(engine: sa.Engine) -> TimeoutConnection:
    """Opens a connection to the engine's URL, whose own parameters override `OPTIONS`."""
    arguments, options = engine.dialect.create_connect_args(engine.url)
    return TimeoutConnection.connect(*arguments, **OPTIONS | dict(options))


def ping_briefly(engine: sa.Engine) -> None:
    """Gives the pool's liveness ping a much shorter timeout than ordinary statements have.

    The pool pings a connection after its `checkin` event and before its next `checkout` event.
    """

    def allow(seconds: float, connection: TimeoutConnection | None, *_: object) -> None:
        if connection is not None:
            connection.seconds = seconds

    sa.event.listen(engine, "checkin", partial(allow, SECONDS_FOR_A_PING))
    sa.event.listen(engine, "checkout", partial(allow, SECONDS_FOR_A_STATEMENT))


def allow_maintenance(connection: sa.Connection) -> None:
    """Extends a Postgres connection's timeout, since migrating or vacuuming can take hours."""
    if isinstance(driver_connection := connection.connection.driver_connection, TimeoutConnection):
        driver_connection.seconds = SECONDS_FOR_MAINTENANCE
