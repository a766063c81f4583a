"""Describes a column whose type is known: its levels or range, and whether it is an identifier."""

import re
from typing import Any

import numpy as np
import polars as pl

from service.errors import Notice, listed, notice
from service.reading.columns import LevelCount, Notation, StoredColumn, Summary
from service.reading.options import TableOptions
from service.reading.values import dates
from service.reading.values.distinct import Cells
from service.reading.values.texts import (
    ACCOUNTING_ZERO,
    are_missing,
    merge_spellings,
    missing_markers,
)
from service.runtime.arrays import Array

SHORT_LIST = 20  # A column with at most this many distinct values may be a short list of levels.
NEARLY_UNIQUE = 0.9  # Distinct values per non-missing row, from which a column counts as free text.
NAMED_LIKE_AN_ID = re.compile(
    r"(?i:(^|[\W_])(id|key|no|nr|num|number|ref|reference|uuid|index|idx|row)\.?$|^id[\W_])"
    r"|[a-z](ID|Id|Key|No|Number)$|^(?i:(row|cust|customer|client|user|member|loan|account)id)$"
)

NAMED_LIKE_AN_AMOUNT = re.compile(
    r"(?i)amount|amn?t|income|salary|wage|balance|limit|price|value|debt|principal|exposure"
    r"|revenue|turnover|payment|saving|score|betrag|einkommen|saldo|montant|revenu|importe|ingreso"
    r"|valor|renda|monto|importo|bedrag|kwota|tutar|^(loan|ead|credit|mortgage)$|금액|소득|金額|年収|сумма|доход"
)


def levels_column(cells: Cells, options: TableOptions, notices: list[Notice]) -> StoredColumn:
    """Describes a column as categorical, or as free text if nearly every value is different.

    Variant spellings of a level are merged. Any warnings are appended to `notices`.
    """
    texts, counts = cells.texts, cells.counts
    present = ~are_missing(texts, missing_markers(options.missing))
    others, is_na = texts.filter(present), (texts == "NA").to_numpy()
    na_is_level = bool(
        is_na.any()
        and "NA" not in options.missing
        and len(others) > 1
        and others.str.contains("^[A-Z]{2}$").mean() >= 0.5  # type: ignore[operator]
    )
    if na_is_level:
        present |= is_na
        message = f"In {cells.name!r}, NA stands among two-letter codes and is kept as a level. "
        notices.append(notice("na_kept", message + "Give `missing=NA` if not.", cells.name))
    texts, counts = texts.filter(present), counts[present]
    n_present = int(counts.sum())
    is_text = len(texts) > SHORT_LIST and len(texts) >= NEARLY_UNIQUE * n_present
    is_text = is_text and cells.name not in options.categorical
    respelled: dict[str, str] = {}
    if not is_text:
        spellings = merge_spellings(texts.to_list(), counts.tolist())
        respelled = {text: level for text, level in spellings.items() if text != level}
    if variants := [text for text in respelled if text != ACCOUNTING_ZERO]:
        message = f"In {cells.name!r}, {listed(variants, 3)} differ from other levels "
        message += "only in case, spacing, a full stop or Unicode form, and count as those."
        notices.append(notice("levels_merged", message, cells.name))
    levels = pl.DataFrame({"level": texts.replace(respelled) if respelled else texts, "n": counts})
    if respelled:
        levels = levels.group_by("level").sum()
    top = levels.sort(["n", "level"], descending=[True, False]).head(0 if is_text else 10)
    is_key = 1 < len(levels) == n_present and bool(NAMED_LIKE_AN_ID.search(cells.name))
    return StoredColumn(
        name=cells.name,
        position=cells.position,
        type="text" if is_text else "categorical",
        missing=len(cells.lines) - n_present,
        distinct=len(levels),
        identifier=is_text or is_key,
        summary=Summary(top=[LevelCount(value=level, count=n) for level, n in top.rows()]),
        respelled=respelled,
        na_is_level=na_is_level,
    )


def numeric_or_date_column(
    name: str,
    position: int,
    kind: Any,
    values: Array,
    counts: Array,
    n_rows: int,
    notation: Notation,
) -> StoredColumn:
    """Describes a numeric or date column, and sets `notation.whole`.

    `values` has an entry for each cell or each distinct text, in the file's order, with NaN for a
    missing one. `counts` says how many rows have each.
    """
    present = ~np.isnan(values)
    values, counts = values[present], counts[present]
    n_present = int(counts.sum())
    middle_ranks = np.array([(n_present + 1) // 2, n_present // 2 + 1])
    if n_present == len(values):  # Sorting is ten times as quick as finding the order.
        middle = (ascending := np.sort(values))[middle_ranks - 1]
    else:
        ascending = values[order := np.argsort(values)]
        middle = ascending[np.searchsorted(np.cumsum(counts[order]), middle_ranks)]
    low, median, high = float(ascending[0]), float((middle / 2).sum()), float(ascending[-1])
    distinct = 1 + int(np.count_nonzero(ascending[1:] != ascending[:-1]))
    notation.whole = bool((values == np.floor(values)).all())
    if kind == "date":
        summary = Summary(
            min=dates.as_iso(low), median=dates.as_iso(median), max=dates.as_iso(high)
        )
    else:
        mean = float((values * (counts / n_present)).sum())
        summary = Summary(min=low, median=median, mean=mean, max=high)
    is_unique = kind == "numeric" and notation.whole and 1 < distinct == n_present
    # A file may be sorted by an amount, which then rises from row to row as a key does.
    is_amount = notation.unit or NAMED_LIKE_AN_AMOUNT.search(name)
    is_key = is_unique and (
        NAMED_LIKE_AN_ID.search(name) or (not is_amount and _in_row_order(values))
    )
    return StoredColumn(
        name=name,
        position=position,
        type=kind,
        missing=n_rows - n_present,
        distinct=distinct,
        identifier=bool(is_key),
        summary=summary,
        notation=notation,
    )


def _in_row_order(values: Array) -> bool:
    """Whether the values rise from row to row, as row numbers do.

    A few values can rise by chance, so a short column must rise in steps of exactly one.
    """
    steps = np.diff(values)
    return bool(
        (steps > 0).all() if len(values) > SHORT_LIST else len(values) >= 5 and (steps == 1).all()
    )
