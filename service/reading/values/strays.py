"""Describes the cells of numeric and date columns that hold no number or date."""

from typing import NamedTuple

import numpy as np
import polars as pl

from service.errors import Fault, Invalid, Notice, counted, notice, remedy
from service.reading.values.distinct import Cells
from service.reading.values.packing import as_texts
from service.runtime.arrays import Array

BAD_CELLS, INFINITE = "bad_cells", "infinite"  # The codes of the two warnings.
MOST_TEXTS, MOST_IN_ALL = 20, 500  # Listed for one column, and in one refusal.


class Strays(NamedTuple):
    """One column's cells that are stray text, or else infinite."""

    name: str
    position: int
    among: str  # "numbers" or "dates"
    code: str  # BAD_CELLS or INFINITE
    # A row for each distinct `text`, commonest first, with its `count`, first `row` and `line`.
    texts: pl.DataFrame
    rows: Array  # The indices of all the cells.

    @classmethod
    def of(cls, cells: Cells, is_stray: Array, among: str, code: str = BAD_CELLS) -> "Strays":
        """The cells of a column whose distinct texts are marked in `is_stray`."""
        column = as_texts(cells.column)
        rows = np.flatnonzero(column.is_in(cells.texts.filter(is_stray).implode()).to_numpy())
        texts = (
            pl.DataFrame({"text": column.gather(rows), "row": rows + 1, "line": cells.lines[rows]})
            .group_by("text")
            .agg(pl.len().alias("count"), pl.min("row"), pl.min("line"))
            .sort("count", "row", descending=[True, False])
        )
        return cls(cells.name, cells.position, among, code, texts, rows)

    def notice(self) -> Notice:
        """The warning that they are read as missing. It quotes none, as it outlives the rows."""
        what = "an infinite value" if self.code == INFINITE else f"stray text among {self.among}"
        message = (
            f"Column {self.name!r} has {what} in {counted(len(self.rows), 'cell')}, first on line "
            f"{self.texts['line'].min()!s}. It is read as missing."
        )
        return notice(self.code, message, self.name)


def refusal_of(columns: list[Strays]) -> Invalid:
    """One refusal that lists each column's commonest stray texts, with counts and first lines."""
    most = int(np.clip(MOST_IN_ALL // len(columns), 1, MOST_TEXTS))
    sentences = []
    faults: list[Fault] = []
    for column in columns:
        found = []
        for text, count, row, line in column.texts.head(most).sort("row").rows():
            where = f"on line {line}" if count == 1 else f"{count:,} times from line {line}"
            found.append(f"{text[:40]!r} {where}")
            message = f"Column {column.name!r} has {found[-1]}, among {column.among}."
            faults.append({"message": message, "column": column.name, "row": row, "line": line})
        if (n_more := len(column.texts) - most) > 0:
            found.append(f"and {counted(n_more, 'more text')} ({len(column.rows):,} cells in all)")
        sentences.append(f"Column {column.name!r} has, among {column.among}, {', '.join(found)}.")
    if any("-" in column.texts["text"] for column in columns):
        sentences.append("If a dash stands for zero, write 0 in its place.")
    advice = (
        "Mend the cells (or remove a line that holds units or totals), or give `bad_cells=missing` "
        "to read them all as missing. `missing` does that for one text, and `categorical` reads a "
        "column as levels."
    )
    return Invalid("stray_text", " ".join([*sentences, advice]), faults).offering(
        remedy("Read these cells as missing", bad_cells="missing")
    )
