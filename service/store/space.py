"""Keeps SQLite able to delete when its disk is full.

Deleting writes to the log first, so it needs room. A file beside the database holds some back.
"""

import random
import shutil
from contextlib import suppress
from pathlib import Path

from service.errors import Unavailable
from service.store import blobs, scrubbing
from service.store.database import Database

RESERVE_BYTES = 8 * 2**20  # The log is copied into the database at about half of this.
PROBE_BYTES = 64 * 1024  # A few decisions
PAGES_AT_ONCE = 128


def is_short(db: Database) -> bool:
    return db.is_sqlite and shutil.disk_usage(Path(db.location).parent).free < 2 * RESERVE_BYTES


def _reserve(db: Database) -> Path:
    return Path(f"{db.location}-reserve")


def keep_reserve(db: Database) -> None:
    """When space is short, gives the disk what deletions have freed inside the database."""
    if not db.is_sqlite:
        return
    with suppress(OSError, Unavailable):
        while is_short(db) and _shrink(db):
            pass
        if not is_short(db) and not (reserve := _reserve(db)).exists():
            reserve.touch(0o600)
            reserve.write_bytes(random.randbytes(RESERVE_BYTES))  # Zeros may take no space.


def _shrink(db: Database) -> bool:
    """False if there is nothing to give. A file made by 0.1.0 can only use its pages again."""
    with db.read() as connection:
        run = connection.exec_driver_sql
        if not run("PRAGMA auto_vacuum").scalar() or not run("PRAGMA freelist_count").scalar():
            return False
    with db.write_step() as connection:
        for _ in range(PAGES_AT_ONCE):  # Python's driver runs only the first step of a larger one.
            connection.exec_driver_sql("PRAGMA incremental_vacuum(1)").close()
    return scrubbing.empty_the_log(db)


def make_room_to_delete(db: Database) -> None:
    if is_short(db):
        _reserve(db).unlink(missing_ok=True)
        with suppress(Unavailable):
            scrubbing.empty_the_log(db)


def check_room(db: Database) -> None:
    """Little free space is not yet none, and the database may have free pages. So it tries."""
    if is_short(db):
        blobs.write_and_remove(db, bytes(PROBE_BYTES))
