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
HOLD_UP_WRITERS_MILLISECONDS = 20
_UNSEEN = sa.text(  # The erasure is older than every open transaction and snapshot.
    "age(scrubs.xmin) > (SELECT coalesce(max(greatest(age(backend_xmin), age(backend_xid))), -1) "
    "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid())"
)


def request(connection: Connection, *tables: sa.Table) -> None:
    asked = [{"id": new_id("scrub"), "table_name": table.name} for table in tables]
    connection.execute(scrubs.insert(), asked)


def finish(db: Database, tries: int = TRIES) -> None:
    """Does the scrubs that are waiting. If it cannot just now, they wait for the next call."""
    with suppress(Unavailable):
        with db.read() as connection:
            waiting = connection.scalars(sa.select(scrubs.c.id).limit(1_000)).all()
        if not waiting:
            return
        if not db.is_sqlite:
            waiting = _vacuum(db, tries)
        elif not empty_the_log(db, tries):
            return
        if waiting:
            with db.write() as connection:
                connection.execute(scrubs.delete().where(scrubs.c.id.in_(waiting)))


def _vacuum(db: Database, tries: int) -> Sequence[str]:
    """The ids of the scrubs done. VACUUM silently keeps rows that an open snapshot can see."""
    with db.read() as connection:
        connection.execution_options(isolation_level="AUTOCOMMIT")
        postgres.allow_maintenance(connection)
        for attempt in range(tries):
            time.sleep(PAUSE_SECONDS if attempt else 0)
            if due := connection.execute(sa.select(scrubs).where(_UNSEEN).limit(1_000)).all():
                connection.exec_driver_sql(f"VACUUM {', '.join({s.table_name for s in due})}")
                return [scrub.id for scrub in due]
        return []


def empty_the_log(db: Database, tries: int = TRIES) -> bool:
    """False while a reader still needs the log. Waiting for it would hold up every writer."""
    with db.read() as connection:
        run = connection.exec_driver_sql
        run(f"PRAGMA busy_timeout={HOLD_UP_WRITERS_MILLISECONDS}")
        try:
            for attempt in range(tries):
                time.sleep(PAUSE_SECONDS if attempt else 0)
                # This kind takes no lock, and does nearly all the copying.
                is_busy, frames, copied = run("PRAGMA wal_checkpoint(PASSIVE)").one()
                if not is_busy and frames == copied:
                    with db.write_lock:
                        if not run("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]:
                            return True
            return False
        finally:
            run(f"PRAGMA busy_timeout={sqlite.WAIT_MILLISECONDS}")
