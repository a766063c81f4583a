"""Connections to Postgres that give up on a server that has gone silent.

TCP's own timeouts would not notice a frozen server, nor a proxy that takes bytes and answers none.
"""

from functools import partial
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.pq import TransactionStatus

SECONDS_FOR_A_PING, SECONDS_FOR_A_STATEMENT, SECONDS_FOR_MAINTENANCE = 2, 60, 24 * 3600
# No `options`, which PgBouncer refuses and which would replace the URL's own; and no prepared
# statements, which do not survive its transaction pooling.
OPTIONS: dict[str, Any] = {
    "connect_timeout": 5,
    "client_encoding": "utf8",
    "prepare_threshold": None,
}
# A process that freezes in a transaction must not hold its locks for ever.
LIMIT_IDLING = "SET LOCAL idle_in_transaction_session_timeout = '30s'"


class ImpatientConnection(psycopg.Connection[Any]):
    seconds: float = SECONDS_FOR_A_STATEMENT

    def wait(self, *arguments: Any, **options: Any) -> Any:
        if "timeout" in options:  # As when DBOS listens for notifications.
            return super().wait(*arguments, **options)
        try:
            return super().wait(*arguments, **options, timeout=self.seconds)  # type: ignore[misc]
        except psycopg.OperationalError:
            if self.info.transaction_status == TransactionStatus.ACTIVE:
                self.pgconn.finish()  # The pool then drops its other old connections too.
            raise


def connect(engine: sa.Engine) -> ImpatientConnection:
    arguments, options = engine.dialect.create_connect_args(engine.url)
    return ImpatientConnection.connect(*arguments, **OPTIONS | dict(options))


def ping_briefly(engine: sa.Engine) -> None:
    """The pool pings a connection between these two events."""

    def allow(seconds: float, connection: ImpatientConnection | None, *_: object) -> None:
        if connection is not None:
            connection.seconds = seconds

    sa.event.listen(engine, "checkin", partial(allow, SECONDS_FOR_A_PING))
    sa.event.listen(engine, "checkout", partial(allow, SECONDS_FOR_A_STATEMENT))


def allow_maintenance(connection: sa.Connection) -> None:
    """Migrating and vacuuming take as long as the tables are large."""
    if isinstance(own := connection.connection.driver_connection, ImpatientConnection):
        own.seconds = SECONDS_FOR_MAINTENANCE
