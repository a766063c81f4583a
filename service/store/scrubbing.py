"""Removes the old copies that a database keeps of rows that were erased.

SQLite keeps them in its write-ahead log, and Postgres as dead rows. The transaction that erases
also asks for a scrub, so a kill, an outage or a long reader can delay one, but never lose it.
"""

import time
from collections.abc import Sequence
from contextlib import suppress

import sqlalchemy as sa

from service.errors import Unavailable
from service.store import postgres, sqlite
from service.store.database import Connection, Database
from service.store.lookup import new_id
from service.store.tables import scrubs

TRIES, PAUSE_SECONDS = 10, 0.02
# The longest that truncating SQLite's log may wait for readers while it blocks writers.
HOLD_UP_WRITERS_MILLISECONDS = 20
_CAN_VACUUM = sa.text(  # The erasure is older than every open transaction and snapshot.
    "age(scrubs.xmin) > (SELECT coalesce(max(greatest(age(backend_xmin), age(backend_xid))), -1) "
    "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid())"
)


def request(connection: Connection, *tables: sa.Table) -> None:
    """Records that these tables need a scrub. Call it in the transaction that erases their rows."""
    rows = [{"id": new_id("scrub"), "table_name": table.name} for table in tables]
    connection.execute(scrubs.insert(), rows)


def finish(db: Database, tries: int = TRIES) -> None:
    """Carries out the pending scrubs. Any that cannot be done yet are left for the next call."""
    with suppress(Unavailable):
        with db.read() as connection:
            scrub_ids = connection.scalars(sa.select(scrubs.c.id).limit(1_000)).all()
        if not scrub_ids:
            return
        if not db.is_sqlite:
            scrub_ids = _vacuum(db, tries)
        elif not empty_the_log(db, tries):
            return
        if scrub_ids:
            with db.write() as connection:
                connection.execute(scrubs.delete().where(scrubs.c.id.in_(scrub_ids)))


def _vacuum(db: Database, tries: int) -> Sequence[str]:
    """Vacuums the Postgres tables that are ready for it, and returns the ids of their scrubs.

    VACUUM silently keeps rows that an open snapshot can see, so a scrub must wait for those to end.
    """
    with db.read() as connection:
        connection.execution_options(isolation_level="AUTOCOMMIT")
        postgres.allow_maintenance(connection)
        for attempt in range(tries):
            time.sleep(PAUSE_SECONDS if attempt else 0)
            if due := connection.execute(sa.select(scrubs).where(_CAN_VACUUM).limit(1_000)).all():
                connection.exec_driver_sql(f"VACUUM {', '.join({s.table_name for s in due})}")
                return [scrub.id for scrub in due]
        return []


def empty_the_log(db: Database, tries: int = TRIES) -> bool:
    """Checkpoints and truncates SQLite's write-ahead log.

    Returns False if a reader still needs the log, since waiting for it would block every writer.
    """
    with db.read() as connection:
        run = connection.exec_driver_sql
        run(f"PRAGMA busy_timeout={HOLD_UP_WRITERS_MILLISECONDS}")
        try:
            for attempt in range(tries):
                time.sleep(PAUSE_SECONDS if attempt else 0)
                # A passive checkpoint blocks no writer, and does nearly all the copying.
                is_busy, frames, copied = run("PRAGMA wal_checkpoint(PASSIVE)").one()
                if not is_busy and frames == copied:
                    with db.write_lock:
                        if not run("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]:
                            return True
            return False
        finally:
            run(f"PRAGMA busy_timeout={sqlite.WAIT_MILLISECONDS}")
