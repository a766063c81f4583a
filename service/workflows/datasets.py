"""Uploading, reading and deleting datasets."""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import IO, Any

import numpy as np

from service.errors import Conflict, Notice
from service.reading.options import TableOptions
from service.reading.parts import with_only
from service.reading.table import Table, TableInfo, read_table, typed_rows
from service.runtime.progress import Progress, in_two_parts, reporting, unobserved
from service.store import blobs, datasets, scrubbing, space
from service.store.paging import Page, Paging
from service.store.records import StoredDataset
from service.workflows.context import Context
from service.workflows.idempotency import IdempotencyKey, Remember, create_once

SHARE_OF_READING = 0.85  # Of an upload's time. The rest is storing.


class RowsErased(Conflict):
    """The operation needs the rows of a dataset, and they have been erased."""

    def __init__(self) -> None:
        super().__init__("rows_erased", "The dataset's rows have been erased, and this needs them.")


def info_of(dataset: StoredDataset) -> TableInfo:
    """All that is needed to read a dataset's rows. Raises `RowsErased` if they are gone."""
    if dataset.erased_at:
        raise RowsErased
    return TableInfo.model_validate(dict(dataset.info))


def upload(
    context: Context,
    file: IO[bytes],
    name: str | None,
    options: TableOptions,
    key: IdempotencyKey | None,
    *notices: Notice,
    progress: Progress = unobserved,
) -> StoredDataset:
    """Reads a file and stores its table. Any `notices` are added to its warnings."""

    def create(remember: Remember) -> StoredDataset:
        with context.db.read() as connection:
            datasets.check_name_is_free(connection, name)
        reading, storing = in_two_parts(progress, SHARE_OF_READING)
        table = read_table(file, options, context.limits, reading)
        parts = reporting(table.parts, len(table.parts), storing)
        table.info.warnings += notices
        with ThreadPoolExecutor(1) as thread:  # The file is hashed while its table goes to disk.
            hashing = thread.submit(_sha256_and_size, file)
            with blobs.staged(context.db, parts) as blob_id:
                sha256, size = hashing.result()
                with context.db.write() as connection:
                    record = datasets.add(connection, name, blob_id, sha256, size, table.info)
                    remember(connection, record.id)
                    return record

    return create_once(context, key, create, partial(get, context))


def _sha256_and_size(file: IO[bytes]) -> tuple[str, int]:
    file.seek(0)
    return hashlib.file_digest(file, "sha256").hexdigest(), file.seek(0, 2)  # type: ignore[call-overload]


def get(context: Context, reference: str) -> StoredDataset:
    """Finds a dataset by its id or name, or raises `NotFound`."""
    with context.db.read() as connection:
        return datasets.get(connection, reference)


def page(
    context: Context, paging: Paging, name: str | None = None, search: str | None = None
) -> Page[StoredDataset]:
    """One page of datasets, newest first, optionally filtered by their name or a part of it."""
    with context.db.read() as connection:
        return datasets.page(connection, paging, name, search)


def load_table(context: Context, dataset: StoredDataset) -> Table:
    """Loads a whole dataset into memory. Raises `RowsErased` if its rows are gone."""
    info = info_of(dataset)
    return Table(info, list(_split(blobs.stream(context.db, dataset.blob_id), info.part_bytes)))


def load_columns(context: Context, dataset: StoredDataset, names: Collection[str | None]) -> Table:
    """Like `load_table`, with the cells of only those of its columns that are named."""
    info = info_of(dataset)
    positions = [column.position for column in info.columns if column.name in names]
    parts = _split(blobs.stream(context.db, dataset.blob_id), info.part_bytes)
    return Table(info, [with_only(part, positions) for part in parts] if positions else [])


def rows(context: Context, dataset: StoredDataset, first: int, count: int) -> list[dict[str, Any]]:
    """Up to `count` rows from the index `first`, reading only the stored parts that hold them."""
    info = info_of(dataset)
    if first >= info.rows:
        return []
    rows_before, bytes_before = np.cumsum([0, *info.part_rows]), np.cumsum([0, *info.part_bytes])
    start = int(np.searchsorted(rows_before, first, side="right")) - 1
    end = int(np.searchsorted(rows_before, min(first + count, info.rows)))
    span = int(bytes_before[start]), int(bytes_before[end])
    stored = blobs.read_range(context.db, dataset.blob_id, *span)
    parts = list(_split([stored], info.part_bytes[start:end]))
    return typed_rows(info, parts, first - int(rows_before[start]), count)


def rows_page(context: Context, reference: str, first: int, count: int) -> Page[dict[str, Any]]:
    """One page of a dataset's rows. The cursor is the index of the next row, counted from 0."""
    dataset, end = get(context, reference), first + count
    next_cursor = str(end) if end < dataset.info.rows else None
    return Page(data=rows(context, dataset, first, count), next_cursor=next_cursor)


def _split(pieces: Iterable[bytes], sizes: list[int]) -> Iterator[bytes]:
    return islice(blobs.regrouped(pieces, sizes), len(sizes))


def delete(context: Context, reference: str) -> None:
    """Deletes a dataset and its rows. Refuses if a model or an open job uses it."""
    space.make_room_to_delete(context.db)
    with context.db.write() as connection:
        dataset = datasets.get(connection, reference)
        datasets.delete(connection, dataset)
    blobs.remove_unpublished(context.db, dataset.blob_id)
    scrubbing.finish(context.db)


def erase_rows(context: Context, reference: str) -> None:
    """Permanently removes the rows and everything that quotes them. Models can still score."""
    space.make_room_to_delete(context.db)
    with context.db.write() as connection:
        dataset = datasets.get(connection, reference)
        datasets.erase(connection, dataset)
    blobs.remove_unpublished(context.db, dataset.blob_id)
    scrubbing.finish(context.db)
