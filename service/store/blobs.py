"""Stores large binary objects in chunks, so that writing one never blocks other writers for long.

A blob starts out *unpublished*, and is written one chunk per transaction. The dataset, model or
batch that owns it then publishes it, in the same small transaction that makes the owner refer to
it. A blob that stays unpublished is garbage, and is removed.
"""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import repeat
from typing import NamedTuple

import sqlalchemy as sa

from service.errors import Conflict, NotFound, Unavailable
from service.store import scrubbing
from service.store.database import Connection, Database
from service.store.lookup import new_id
from service.store.tables import blobs, chunks, now

CHUNK_BYTES = 2**20
# `sweep` removes an unpublished blob that has not been written to for this long.
ABANDONED_AFTER = timedelta(hours=1)
_ADD_CHUNK, _UPDATE = chunks.insert(), blobs.update().where(blobs.c.id == sa.bindparam("blob_id"))


class _Blob(NamedTuple):
    size: int
    sha256: str


@contextmanager
def staged(db: Database, pieces: Iterable[bytes]) -> Iterator[str]:
    """Writes the pieces as one blob and yields its id. Removes it unless the block publishes it."""
    blob_id, digest, size = new_id("blob"), hashlib.sha256(), 0
    with db.write() as connection:
        connection.execute(blobs.insert().values(id=blob_id))
    try:
        for number, data in enumerate(regrouped(pieces, repeat(CHUNK_BYTES))):
            digest.update(data)
            size += len(data)
            with db.write_step() as connection:
                connection.execute(_ADD_CHUNK, {"blob_id": blob_id, "number": number, "data": data})
                written = {"size": size, "sha256": digest.hexdigest(), "touched_at": now()}
                connection.execute(_UPDATE, {"blob_id": blob_id, **written})
        yield blob_id
    finally:
        remove_unpublished(db, blob_id)


def write_and_remove(db: Database, data: bytes) -> None:
    """Tests for free space by writing `data` and deleting it. Raises if it does not fit."""
    blob_id = new_id("blob")
    with db.write() as connection:
        connection.execute(blobs.insert().values(id=blob_id))
        connection.execute(chunks.insert().values(blob_id=blob_id, number=0, data=data))
        connection.execute(blobs.delete().where(blobs.c.id == blob_id))


def regrouped(pieces: Iterable[bytes], sizes: Iterable[int]) -> Iterator[bytes]:
    """The same bytes in parts of these sizes, and then whatever is left, which may be nothing."""
    pending, n_pending, wanted = list[memoryview](), 0, iter(sizes)
    size = next(wanted, None)
    for piece in pieces:
        rest = memoryview(piece)  # So that each byte is copied only once.
        while size is not None and n_pending + len(rest) >= size:
            yield b"".join([*pending, rest[: size - n_pending]])
            rest, pending, n_pending, size = rest[size - n_pending :], [], 0, next(wanted, None)
        pending.append(rest)
        n_pending += len(rest)
    yield b"".join(pending)


def publish(connection: Connection, blob_id: str) -> None:
    """Makes a blob readable and permanent."""
    connection.execute(blobs.update().where(blobs.c.id == blob_id).values(published=True))


def abandon(connection: Connection, blob_id: str | None) -> None:
    """Makes a blob unreadable, and leaves it for the next `sweep` to remove."""
    abandoned = {"published": False, "touched_at": now() - 2 * ABANDONED_AFTER}
    connection.execute(blobs.update().where(blobs.c.id == blob_id).values(abandoned))


def remove_unpublished(db: Database, blob_id: str | None) -> None:
    """Deletes a blob, one chunk per transaction. Does nothing if it is published or gone."""
    is_its_chunk = chunks.c.blob_id == blob_id
    first_left = sa.select(sa.func.min(chunks.c.number)).where(is_its_chunk).scalar_subquery()
    with suppress(Unavailable):  # If the database is down, `sweep` removes it later.
        with db.read() as connection:
            query = sa.select(blobs.c.id).where(blobs.c.id == blob_id, ~blobs.c.published)
            if connection.scalar(query) is None:
                return
        # Each step takes whichever chunk is left, so that a sweep at the same time shares the work.
        while True:
            with db.write_step() as connection:
                connection.execute(
                    chunks.delete().where(is_its_chunk, chunks.c.number == first_left)
                )
                if connection.scalar(sa.select(first_left)) is None:
                    connection.execute(blobs.delete().where(blobs.c.id == blob_id))
                    scrubbing.request(connection, chunks)
                    return


def sweep(db: Database) -> None:
    """Removes the blobs that were abandoned, or that a crash or an outage has left unfinished."""
    abandoned = ~blobs.c.published & (blobs.c.touched_at < now() - ABANDONED_AFTER)
    with suppress(Unavailable):
        with db.read() as connection:
            blob_ids = connection.scalars(sa.select(blobs.c.id).where(abandoned)).all()
        for blob_id in blob_ids:
            remove_unpublished(db, blob_id)


def size_of(db: Database, blob_id: str | None) -> int:
    """The size of a published blob, in bytes."""
    return _published(db, blob_id).size


def stream(db: Database, blob_id: str | None) -> Iterator[bytes]:
    """Yields a blob's chunks.

    If the checksum does not match, raises instead of yielding the last.
    """
    blob, digest = _published(db, blob_id), hashlib.sha256()
    last = blob.size // CHUNK_BYTES
    for number in range(last + 1):
        digest.update(data := _chunk(db, blob_id, number))
        if number == last and digest.hexdigest() != blob.sha256:
            raise _damaged()
        yield data


def read(db: Database, blob_id: str | None) -> bytes:
    """The whole blob, verified against its checksum."""
    return b"".join(stream(db, blob_id))


def read_range(db: Database, blob_id: str | None, start: int, end: int) -> bytes:
    """The bytes from `start` up to `end`. They are not verified against the checksum."""
    numbers = range(start // CHUNK_BYTES, (end - 1) // CHUNK_BYTES + 1)
    data = b"".join(_chunk(db, blob_id, number) for number in numbers)
    return data[start % CHUNK_BYTES :][: end - start]


def _published(db: Database, blob_id: str | None) -> _Blob:
    with db.read() as connection:
        is_wanted = (blobs.c.id == blob_id) & blobs.c.published
        query = sa.select(blobs.c.size, blobs.c.sha256).where(is_wanted)
        if (blob := connection.execute(query).first()) is None:
            raise NotFound("deleted", "It was deleted while it was being read.")
    return _Blob(*blob)


def _chunk(db: Database, blob_id: str | None, number: int) -> bytes:
    query = sa.select(chunks.c.data).where(chunks.c.blob_id == blob_id, chunks.c.number == number)
    with db.read() as connection:
        data: bytes | None = connection.scalar(query)
    if data is None:
        _published(db, blob_id)
        raise _damaged()
    return data


def _damaged() -> Conflict:
    return Conflict(
        "damaged",
        "The stored bytes are damaged: they do not match their checksum, so they were not used. "
        "Restore a backup, or make it again.",
    )
