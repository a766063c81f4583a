"""Reads what monitoring needs of a great many decisions, as arrays.

A Python row for each decision would take most of the time. So the database joins each column of a
block of decisions into one value, which is then split in one call.
"""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa

from service.credit.policy import VERDICTS
from service.runtime.arrays import Array
from service.store.database import Database
from service.store.decisions import BUSINESS_DATE, Selection
from service.store.tables import decisions

BYTES_AT_ONCE, MOST_ROWS_AT_ONCE = 8 * 2**20, 100_000
# A probability travels as a whole number of these steps, since SQLite prints only 15 digits.
STEPS = 2.0**62
_MARK = "\x1f"  # Between a column's values.
NONE = -1  # Stands for a null override or probability.


class Figures(NamedTuple):
    """A block of decisions. Every field but `bins` has an entry for each."""

    revision: Array
    verdict: Array  # An index into VERDICTS, as is `override` unless it is NONE.
    override: Array
    probability: Array
    challenger_probability: Array  # NaN where there is none.
    day: Array  # datetime64[D]: the business date
    outcome: pl.Series  # "" where it is not known.
    bins: bytes  # Those of the chosen revisions' decisions that are not erased, end to end.


def scan(
    db: Database, selection: Selection, binned: Collection[int], n_features: int
) -> Iterator[Figures]:
    """Yields the selected decisions in blocks. `binned` has the revisions whose bins are wanted."""
    column = decisions.c

    def verdict(name: sa.ColumnElement[Any]) -> Any:
        return sa.case({v: at for at, v in enumerate(VERDICTS)}, value=name, else_=NONE)

    def in_steps(probability: sa.ColumnElement[Any]) -> Any:
        return sa.func.coalesce(sa.cast(probability * STEPS, sa.BigInteger), NONE)

    fields = {
        # One number, since each field costs the database a conversion to text.
        "state": column.revision * 16 + verdict(column.decision) * 4 + verdict(column.override) + 1,
        "probability": in_steps(column.probability),
        "challenger": in_steps(column.challenger_probability),
        "day": sa.func.substr(BUSINESS_DATE, 1, 10)
        if db.is_sqlite
        else sa.func.to_char(BUSINESS_DATE, "YYYY-MM-DD"),
        "outcome": sa.func.coalesce(sa.func.replace(column.outcome, _MARK, " "), ""),
        "bins": sa.case((column.revision.in_(list(binned)), column.bins)),
    }
    rows = selection.narrow(sa.select(column.id, *(f.label(name) for name, f in fields.items())))
    size, last_id = min(BYTES_AT_ONCE // n_features, MOST_ROWS_AT_ONCE), ""
    while True:
        block = rows.where(column.id > last_id).order_by(column.id).limit(size).subquery()
        if db.is_sqlite:
            texts = [sa.func.group_concat(values, _MARK) for values in block.c[1:-1]]
            bins: Any = sa.cast(sa.func.group_concat(block.c.bins, ""), sa.LargeBinary)
        else:
            texts = [sa.func.string_agg(sa.cast(v, sa.Text), _MARK) for v in block.c[1:-1]]
            bins = sa.func.string_agg(block.c.bins, b"", type_=sa.LargeBinary)
        with db.read() as connection:
            query = sa.select(sa.func.max(block.c.id), bins, *texts)
            last_id, all_bins, *joined = connection.execute(query).one()
        if last_id is None:
            return
        yield _split([text or "" for text in joined], all_bins or b"")


def _split(joined: list[str], bins: bytes) -> Figures:
    *numbers, days, outcomes = pl.Series(joined).str.split(_MARK)
    state, champion, challenger = (texts.cast(pl.Int64).to_numpy() for texts in numbers)
    return Figures(
        revision=(state // 16).astype(np.int32),
        verdict=(state // 4 % 4).astype(np.int8),
        override=(state % 4 - 1).astype(np.int8),
        probability=champion / STEPS,
        challenger_probability=np.where(challenger == NONE, np.nan, challenger / STEPS),
        day=days.str.to_date("%Y-%m-%d").to_numpy(),
        outcome=outcomes,
        bins=bins,
    )
