"""Uploading, reading and deleting datasets."""

import hashlib
from itertools import accumulate, pairwise
from typing import IO, Any

import numpy as np

from service.errors import Conflict, Notice
from service.ml.data.options import TableOptions
from service.ml.data.table import Table, TableInfo, read_table, typed_rows
from service.store import blobs, datasets, scrubbing, space, tickets
from service.store.database import Record
from service.store.lookup import Page, Paging
from service.store.tickets import Ticket
from service.workflows.context import Context


class RowsErased(Conflict):
    def __init__(self) -> None:
        super().__init__("rows_erased", "The dataset's rows have been erased, and this needs them.")


def _info(dataset: Record) -> TableInfo:
    if dataset.erased_at:
        raise RowsErased
    return TableInfo.model_validate(dataset.info)


def check_name(context: Context, name: str | None) -> None:
    with context.db.read() as connection:
        datasets.check_name_is_free(connection, name)


def upload(
    context: Context,
    file: IO[bytes],
    name: str | None,
    options: TableOptions,
    ticket: Ticket | None,
    *notices: Notice,
) -> Record:
    check_name(context, name)
    file.seek(0)
    sha256 = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    size = file.seek(0, 2)
    table = read_table(file, options, context.limits)
    table.info.warnings += notices
    info = table.info.model_dump(mode="json")
    with blobs.staged(context.db, table.parts) as blob_id, context.db.write() as connection:
        record = datasets.add(connection, name, blob_id, sha256=sha256, size=size, info=info)
        tickets.record(connection, ticket, record.id)
        return record


def get(context: Context, reference: str) -> Record:
    with context.db.read() as connection:
        return datasets.get(connection, reference)


def page(context: Context, paging: Paging, name: str | None) -> Page:
    with context.db.read() as connection:
        return datasets.page(connection, paging, name)


def load_table(context: Context, dataset: Record) -> Table:
    info = _info(dataset)
    return Table(info, _split(blobs.read(context.db, dataset.blob_id), info.part_bytes))


def rows(context: Context, dataset: Record, first: int, count: int) -> list[dict[str, Any]]:
    """Reads only the stored parts that hold these rows."""
    info = _info(dataset)
    if first >= info.rows:
        return []
    rows_before, bytes_before = np.cumsum([0, *info.part_rows]), np.cumsum([0, *info.part_bytes])
    start = int(np.searchsorted(rows_before, first, side="right")) - 1
    end = int(np.searchsorted(rows_before, min(first + count, info.rows)))
    span = int(bytes_before[start]), int(bytes_before[end])
    parts = _split(blobs.read_range(context.db, dataset.blob_id, *span), info.part_bytes[start:end])
    return typed_rows(info, parts, first - int(rows_before[start]), count)


def _split(data: bytes, sizes: list[int]) -> list[bytes]:
    return [data[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]


def delete(context: Context, reference: str) -> None:
    space.make_room_to_delete(context.db)
    with context.db.write() as connection:
        dataset = datasets.get(connection, reference)
        datasets.delete(connection, dataset)
    blobs.remove_unpublished(context.db, dataset.blob_id)
    scrubbing.finish(context.db)


def erase_rows(context: Context, reference: str) -> None:
    """Leaves the names, types and counts of the columns, so that its models keep their origin."""
    space.make_room_to_delete(context.db)
    with context.db.write() as connection:
        dataset = datasets.get(connection, reference)
        columns = [column | {"summary": {}, "respelled": {}} for column in dataset.info["columns"]]
        datasets.erase(connection, dataset, dataset.info | {"columns": columns, "warnings": []})
    blobs.remove_unpublished(context.db, dataset.blob_id)
    scrubbing.finish(context.db)
