"""Keeps SQLite able to delete data when its disk is full.

A deletion is first written to the write-ahead log, so it needs free space. A reserve file beside
the database holds some space back, and is removed when a deletion needs it.
"""

import random
import shutil
from contextlib import suppress
from pathlib import Path

from service.errors import Unavailable
from service.store import blobs, scrubbing
from service.store.database import Database

RESERVE_BYTES = 8 * 2**20  # SQLite checkpoints its log at about half this size.
PROBE_BYTES = 64 * 1024  # The size of the test write: enough for a few decisions.
PAGES_AT_ONCE = 128


def is_short(db: Database) -> bool:
    """Whether the database is SQLite and its disk is nearly full."""
    return db.is_sqlite and shutil.disk_usage(Path(db.location).parent).free < 2 * RESERVE_BYTES


def _reserve(db: Database) -> Path:
    return Path(f"{db.location}-reserve")


def keep_reserve(db: Database) -> None:
    """Shrinks the database while space is short, and creates the reserve once there is room."""
    if not db.is_sqlite:
        return
    with suppress(OSError, Unavailable):
        while is_short(db) and _shrink(db):
            pass
        if not is_short(db) and not (reserve := _reserve(db)).exists():
            reserve.touch(0o600)
            # Random bytes, since a file system may store zeros without using space.
            reserve.write_bytes(random.randbytes(RESERVE_BYTES))


def _shrink(db: Database) -> bool:
    """Returns some free pages to the file system. False means that no more can be returned now.

    A database created by 0.1.0 has no auto-vacuum, so it can reuse its free pages but never
    shrinks.
    """
    with db.read() as connection:
        run = connection.exec_driver_sql
        if not run("PRAGMA auto_vacuum").scalar() or not run("PRAGMA freelist_count").scalar():
            return False
    with db.write_step() as connection:
        # One page at a time, since Python's driver runs only the first step of a larger vacuum.
        for _ in range(PAGES_AT_ONCE):
            connection.exec_driver_sql("PRAGMA incremental_vacuum(1)").close()
    return scrubbing.empty_the_log(db)


def make_room_to_delete(db: Database) -> None:
    """Frees the reserve and empties the log if space is short. Call it before a deletion."""
    if is_short(db):
        _reserve(db).unlink(missing_ok=True)
        with suppress(Unavailable):
            scrubbing.empty_the_log(db)


def check_room(db: Database) -> None:
    """Raises `StorageFull` if a small write does not fit.

    Only a real write can tell: a little space may be enough, and the database may have free pages.
    """
    if is_short(db):
        blobs.write_and_remove(db, bytes(PROBE_BYTES))
