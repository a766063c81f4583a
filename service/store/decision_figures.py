"""Reads what monitoring needs of a great many decisions, as arrays.

A Python row for each decision would take most of the time. So the database joins each column of a
block of decisions into one value, which is then split in one call. Blocks can be read side by side.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa

from service.credit.policy import VERDICTS
from service.runtime.arrays import Array
from service.store.database import Database
from service.store.decisions import BUSINESS_DATE, Selection
from service.store.tables import decisions

BYTES_AT_ONCE, MOST_ROWS_AT_ONCE = 8 * 2**20, 50_000
# A probability travels as a whole number of these steps, since SQLite prints only 15 digits.
STEPS = 2.0**62
Block = tuple[str, str | None]  # The ids after the first, up to the second or else to the end.


class Figures(NamedTuple):
    """A block of decisions. Every field but `bins` has an entry for each."""

    revision: Array
    verdict: Array  # An index into VERDICTS, as is `override`, which is -1 if there is none.
    override: Array
    outcome: Array  # An index into the labels that were asked for, or -1.
    probability: Array
    # NaN where there is none. It is needed only beside an outcome, and is 0 elsewhere.
    challenger_probability: Array
    day: Array  # datetime64[D]: the business date, if it was asked for
    bins: bytes  # Those of the chosen revisions' decisions that are not erased, end to end.


def blocks_of(db: Database, deployment: str, n_features: int) -> list[Block]:
    """Divides a deployment's decisions into blocks of bounded size, by the index alone."""
    size, ends = min(BYTES_AT_ONCE // n_features, MOST_ROWS_AT_ONCE), [""]
    ids = Selection(deployment).narrow(sa.select(decisions.c.id)).order_by(decisions.c.id)
    with db.read() as connection:
        while end := connection.scalar(ids.where(decisions.c.id > ends[-1]).offset(size).limit(1)):
            ends.append(end)
    return list(zip(ends, [*ends[1:], None], strict=True))


def read(
    db: Database,
    selection: Selection,
    block: Block,
    binned: Collection[int],
    labels: Sequence[str],
    dated: bool,
) -> Figures:
    """Reads the selected decisions of a block. `binned` has the revisions whose bins are wanted."""
    column, n_states = decisions.c, (4, 4, len(labels) + 1, 2)

    def number_of(name: sa.ColumnElement[Any], among: Sequence[str]) -> Any:
        return sa.case({text: at for at, text in enumerate(among, 1)}, value=name, else_=0)

    def in_steps(probability: sa.ColumnElement[Any]) -> Any:
        return sa.cast(probability * STEPS, sa.BigInteger)

    # The small fields travel as one number, since each costs the database a conversion to text.
    small = [number_of(column[name], VERDICTS) for name in ("decision", "override")]
    small += [number_of(column.outcome, labels)]
    small += [sa.case((column.challenger_probability.is_(None), 0), else_=1)]
    state: Any = sa.cast(column.revision, sa.BigInteger)
    for field, size in zip(small, n_states, strict=True):
        state = state * size + field
    has_outcome = column.outcome.in_(labels)
    fields = [state, in_steps(column.probability)]
    fields += [sa.case((has_outcome, in_steps(column.challenger_probability)))]
    bins: Any = sa.case((column.revision.in_(list(binned)), column.bins))
    day = (
        sa.func.substr(BUSINESS_DATE, 1, 10)
        if db.is_sqlite
        else sa.func.to_char(BUSINESS_DATE, "YYYY-MM-DD")
    )
    fields.append(day if dated else sa.null())
    if db.is_sqlite:
        texts = [sa.func.group_concat(field) for field in fields]
        bins = sa.cast(sa.func.group_concat(bins, ""), sa.LargeBinary)
    else:
        texts = [sa.func.string_agg(sa.cast(field, sa.Text), ",") for field in fields]
        bins = sa.func.string_agg(bins, b"", type_=sa.LargeBinary)
    query = selection.narrow(sa.select(bins, *texts)).where(column.id > block[0])
    with db.read() as connection:
        query = query.where(column.id <= block[1]) if block[1] else query
        all_bins, *joined, days = connection.execute(query).one()
    return _split(joined, days, all_bins or b"", n_states)


def _split(
    joined: list[str | None], days: str | None, bins: bytes, n_states: tuple[int, ...]
) -> Figures:
    state, champion, shadow = (np.fromstring(text or "", np.int64, sep=",") for text in joined)
    revision, verdict, override, outcome, is_shadowed = np.unravel_index(state, (2**31, *n_states))
    challenger = np.where(is_shadowed, 0.0, np.nan)
    challenger[(is_shadowed > 0) & (outcome > 0)] = shadow / STEPS
    day = np.full(len(state), "NaT", "datetime64[D]")
    if days:
        day = pl.Series([days]).str.split(",").explode().str.to_date("%Y-%m-%d").to_numpy()
    return Figures(
        revision=revision,
        verdict=(verdict - 1).astype(np.int8),
        override=(override - 1).astype(np.int8),
        outcome=outcome - 1,
        probability=champion / STEPS,
        challenger_probability=challenger,
        day=day,
        bins=bins,
    )
