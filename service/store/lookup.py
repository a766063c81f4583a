"""How every resource is identified, found and listed."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import sqlalchemy as sa
from pydantic import BaseModel

from service.errors import Conflict, NotFound
from service.store.database import Connection
from service.store.paging import Page, Paging

Query = sa.Select[*tuple[Any, ...]]
Record = TypeVar("Record", bound=BaseModel)


def new_id(prefix: str) -> str:
    """A unique id. Those with the same prefix sort by creation time, to the microsecond."""
    return f"{prefix}_{time.time_ns() // 1000:014x}{secrets.token_hex(5)}"


def as_stored(text: str) -> str:
    """A class or a column's name without NUL characters, which Postgres cannot store."""
    return text.replace("\0", "")


def new_ids(prefix: str, count: int) -> list[str]:
    """Unique ids that sort in the order given, and otherwise as those of `new_id` do."""
    first = int(new_id(prefix).partition("_")[2], 16)
    return [f"{prefix}_{first + number:024x}" for number in range(count)]


def can_be_stored(text: str) -> bool:
    """False for text that contains a NUL, which Postgres rejects even in a WHERE clause."""
    return "\0" not in text


def matches_reference(table: sa.Table, reference: str) -> sa.ColumnElement[bool]:
    """The condition that a row's id, or its name if the table has names, equals `reference`."""
    if not can_be_stored(reference):
        return sa.false()
    if "name" in table.c:
        return (table.c.id == reference) | (table.c.name == reference)
    return table.c.id == reference


def every(connection: Connection, query: Query, record: type[Record]) -> list[Record]:
    """The query's rows, as records of that class."""
    return [record.model_validate(row._asdict()) for row in connection.execute(query)]


def one(
    connection: Connection, query: Query, record: type[Record], kind: str, reference: str
) -> Record:
    """The query's first record. If there is none, raises `NotFound` for `kind` and `reference`."""
    if not (records := every(connection, query, record)):
        raise NotFound(f"{kind}_not_found", f"There is no {kind} {reference[:100]!r}.")
    return records[0]


def newest_first(
    connection: Connection, query: Query, record: type[Record], table: sa.Table, paging: Paging
) -> Page[Record]:
    """One page of a query, in descending order of the table's ids. The cursor is the last id."""
    if paging.cursor:
        query = query.where(table.c.id < paging.cursor)
    rows = connection.execute(query.order_by(table.c.id.desc()).limit(paging.limit + 1)).all()
    return Page(
        data=[record.model_validate(row._asdict()) for row in rows[: paging.limit]],
        next_cursor=rows[paging.limit - 1].id if len(rows) > paging.limit else None,
    )


def filter_by(query: Query, table: sa.Table, **values: str | None) -> Query:
    """Filters a query by `column == value` for each keyword whose value is not None."""
    for name, value in values.items():
        if value is not None:
            query = query.where(table.c[name] == value if can_be_stored(value) else sa.false())
    return query


def search(query: Query, table: sa.Table, text: str | None) -> Query:
    """Keeps the rows whose name or id contains the text, if there is any, in either letter case."""
    if not text:
        return query
    matches = (column.icontains(text, autoescape=True) for column in table.c["name", "id"])
    return query.where(sa.or_(*matches) if can_be_stored(text) else sa.false())


def name_taken(kind: str, name: str | None) -> Conflict:
    """The refusal for a name that another resource of this kind already has."""
    return Conflict("name_taken", f"A {kind} is named {name!r} already. Choose another name.")


@contextmanager
def on_conflict(refusal: Conflict) -> Iterator[None]:
    """Raises `refusal` if the block violates a constraint, as in a race that no check could see."""
    try:
        yield
    except sa.exc.IntegrityError:
        raise refusal from None
