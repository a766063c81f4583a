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
                connection.execute(
                    chunks.insert().values(blob_id=blob_id, number=number, data=data)
                )
                written = {"size": size, "sha256": digest.hexdigest(), "touched_at": now()}
                connection.execute(blobs.update().where(blobs.c.id == blob_id).values(written))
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
    pending, wanted = bytearray(), iter(sizes)
    size = next(wanted, None)
    for piece in pieces:
        # In steps, so that a large piece is never copied whole.
        for start in range(0, len(piece), CHUNK_BYTES):
            pending += piece[start : start + CHUNK_BYTES]
            while size is not None and len(pending) >= size:
                yield bytes(pending[:size])
                del pending[:size]
                size = next(wanted, None)
    yield bytes(pending)


def set_published(connection: Connection, blob_id: str | None, published: bool) -> None:
    """Makes a blob readable and permanent or, with False, marks it for removal."""
    connection.execute(blobs.update().where(blobs.c.id == blob_id).values(published=published))


def remove_unpublished(db: Database, blob_id: str | None) -> None:
    """Deletes a blob, one chunk per transaction. Does nothing if it is published or gone."""
    with suppress(Unavailable):  # If the database is down, `sweep` removes it later.
        with db.read() as connection:
            query = sa.select(blobs.c.size).where(blobs.c.id == blob_id, ~blobs.c.published)
            if (blob := connection.execute(query).first()) is None:
                return
        for number in range(blob.size // CHUNK_BYTES + 1):
            with db.write_step() as connection:
                is_chunk = (chunks.c.blob_id == blob_id) & (chunks.c.number == number)
                connection.execute(chunks.delete().where(is_chunk))
        with db.write() as connection:
            connection.execute(blobs.delete().where(blobs.c.id == blob_id))
            scrubbing.request(connection, chunks)


def sweep(db: Database) -> None:
    """Removes the unpublished blobs that a crash or an outage has left behind."""
    abandoned = ~blobs.c.published & (blobs.c.touched_at < now() - ABANDONED_AFTER)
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
