"""Workers' heartbeats, on the database's clock, so that machines' clocks need not agree."""

from typing import Any

import sqlalchemy as sa

from service.store.database import Connection
from service.store.tables import workers

UNIX_EPOCH_AS_JULIAN_DAY = 2440587.5


def _seconds_now(connection: Connection) -> sa.ColumnElement[Any]:
    if connection.dialect.name == "sqlite":
        return (sa.func.julianday("now", type_=sa.Double) - UNIX_EPOCH_AS_JULIAN_DAY) * 86_400
    return sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)


def beat(connection: Connection, worker_id: str) -> None:
    """Records that a worker is alive now, registering it if necessary."""
    seconds = _seconds_now(connection)
    change = workers.update().where(workers.c.id == worker_id).values(heartbeat=seconds)
    if connection.execute(change).rowcount == 0:
        connection.execute(workers.insert().values(id=worker_id, heartbeat=seconds))


def retire(connection: Connection, worker_id: str) -> None:
    """Removes a worker that is stopping, so that another can take over its jobs without waiting."""
    connection.execute(workers.delete().where(workers.c.id == worker_id))


def forget_silent(connection: Connection, seconds: float) -> None:
    """Removes the workers that have sent no heartbeat for `seconds`."""
    connection.execute(
        workers.delete().where(workers.c.heartbeat < _seconds_now(connection) - seconds)
    )


def every(connection: Connection) -> set[str]:
    """The ids of all the registered workers."""
    return set(connection.scalars(sa.select(workers.c.id)))
