"""Reduces each column to its distinct texts and their counts, so that each text is parsed once.

The first checks, for missing values and plain numbers, are also made here, because they are quicker
for many columns at once. A long column of clean numbers that seldom repeat is not reduced, since
finding its distinct texts would cost several times as much as parsing them all.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from service.errors import Invalid
from service.reading.values.batching import in_groups, joined
from service.reading.values.numbers import Numbers, read_numbers
from service.reading.values.packing import are_equal, as_texts, is_packed
from service.reading.values.texts import NONE_MARKER, are_missing
from service.runtime.arrays import Array
from service.runtime.threads import read_ahead

TEXTS_TO_TRY = 200  # How many of a column's distinct texts are sampled to guess its type.
CELLS_TO_TRY = 1_000  # How many of its first cells show whether it repeats itself.


@dataclass
class Cells:
    """One column's cells, and the line of the file on which each stands.

    `with_distinct_texts` fills in `entries` and on. They have one entry for each distinct text, in
    order of first appearance, or for each cell if the column is not `reduced`.
    """

    name: str
    position: int
    column: pl.Series  # Text, or packed.
    lines: Array
    entries: pl.Series = field(init=False)  # Packed only if the column is not `reduced`.
    counts: Array = field(init=False)
    present: Array = field(init=False)  # False where the text means missing among numbers or dates.
    # The texts as numbers, set only if all the sampled ones parse as plain floats.
    plain_numbers: Numbers | None = None
    reduced: bool = True

    @property
    def texts(self) -> pl.Series:
        """The text of each entry."""
        return as_texts(self.entries)

    @property
    def to_try(self) -> Array:
        """The sample: indices into `texts` of the first few that are not missing."""
        return np.flatnonzero(self.present)[:TEXTS_TO_TRY]

    def refusal(self, code: str, is_faulty: Array, complaint: str) -> Invalid:
        """An error that quotes the first distinct text marked in `is_faulty`, with its line."""
        text = self.texts[int(is_faulty.argmax())]
        row = int(are_equal(self.column, text).argmax())
        line = int(self.lines[row])
        detail = f"Column {self.name!r} has {text[:40]!r} on line {line}, {complaint}"
        return Invalid.at(code, detail, self.name, row + 1, line)


def with_distinct_texts(
    columns: Iterable[Cells], markers: Collection[str], may_skip: bool = True
) -> Iterator[Cells]:
    """Yields each column with its remaining fields filled in. `markers` are the missing texts.

    Without `may_skip`, every column is reduced.
    """

    def prepared(group: list[Cells]) -> list[Cells]:
        for alike in ([c for c in group if is_packed(c.column) == kind] for kind in (True, False)):
            if alike and may_skip and len(group[0].lines) >= CELLS_TO_TRY:
                _as_clean_numbers(alike, markers)
            if others := [cells for cells in alike if cells.reduced]:
                _try_as_numbers(_count_distinct(others), markers)
        return group

    for group in read_ahead(map(prepared, in_groups(columns, lambda cells: len(cells.lines)))):
        yield from group


def _as_clean_numbers(group: list[Cells], markers: Collection[str]) -> None:
    """Fills in, unreduced, the columns that hold only numbers and gaps, and seldom repeat."""
    if any(marker[-1:].isdigit() for marker in markers):  # Then a number can be a gap too.
        return
    heads, _ = joined([cells.column.slice(0, CELLS_TO_TRY) for cells in group])
    firsts = heads if is_packed(heads) else heads.cast(pl.Float64, strict=False)
    ascending = np.sort(firsts.to_numpy().reshape(len(group), -1))
    n_numbers = (ascending[:, 1:] > ascending[:, :-1]).sum(axis=1)
    varied = [cells for cells, n in zip(group, n_numbers, strict=True) if 2 * n > CELLS_TO_TRY]
    if not varied:
        return
    texts, parts = joined([cells.column for cells in varied])
    numbers = read_numbers(texts)
    is_stray = ~(present := numbers.readings.readable) & (not is_packed(texts))
    if is_stray.any():
        is_stray[is_stray] = ~are_missing(texts.filter(is_stray), {*markers, NONE_MARKER})
    for cells, part in zip(varied, parts, strict=True):
        if not is_stray[part].any():
            cells.entries, cells.counts = cells.column, np.ones(len(cells.lines), np.int64)
            cells.present, cells.plain_numbers = present[part], numbers.only(part)
            cells.reduced = False


def _try_as_numbers(group: list[Cells], markers: Collection[str]) -> None:
    """Sets `present` on columns that have their distinct texts, and `plain_numbers` if it can."""
    texts, parts = joined([cells.texts for cells in group])
    present, samples = ~are_missing(texts, {*markers, NONE_MARKER}), []
    for cells, part in zip(group, parts, strict=True):
        cells.present = present[part]
        samples.append(part.start + cells.to_try)
    is_text = np.zeros(len(texts), bool)
    at = np.concatenate(samples)
    is_text[at] = texts.gather(at).cast(pl.Float64, strict=False).is_null().to_numpy()
    plain = [cells for cells, at in zip(group, samples, strict=True) if not is_text[at].any()]
    if plain:
        texts, parts = joined([cells.texts for cells in plain])
        numbers = read_numbers(texts)
        for cells, part in zip(plain, parts, strict=True):
            cells.plain_numbers = numbers.only(part)


def reduced(cells: Cells) -> Cells:
    """The column with its distinct `texts` and their `counts`, which levels need."""
    return cells if cells.reduced else _count_distinct([cells])[0]


def _count_distinct(group: list[Cells]) -> list[Cells]:
    """Sets `entries` and `counts` on a group of columns, with a single group-by for them all."""
    frame = pl.DataFrame({"text": joined([cells.column for cells in group])[0]})
    if len(group) > 1:
        frame = frame.with_columns(column=np.arange(len(group)).repeat(len(group[0].lines)))
    counted = frame.group_by(frame.columns, maintain_order=True).len()
    texts, counts = as_texts(counted["text"]), counted["len"].to_numpy().astype(np.int64)
    starts: Any = np.searchsorted(counted["column"], range(1, len(group))) if len(group) > 1 else []
    for cells, (start, end) in zip(group, pairwise([0, *starts, len(texts)]), strict=True):
        cells.entries, cells.counts = texts.slice(start, end - start), counts[start:end]
    return group
