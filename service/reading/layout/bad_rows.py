"""Finds the rows that do not fit the header, and counts them by kind for a refusal or a warning."""

from collections import Counter, defaultdict
from enum import IntEnum

import numpy as np

from service.errors import Fault, Invalid, Notice, counted, notice, remedy
from service.reading.formats.records import Records
from service.reading.layout.header import Layout
from service.runtime.arrays import Array

SKIPPED = "rows_skipped"  # The code of the warning.
MOST_LISTED = 20  # Rows of each kind.


class Kind(IntEnum):
    """What is wrong with a row."""

    NOTHING = 0
    UNCLOSED = 1
    SHORT = 2
    LONG = 3
    PAST_THE_END = 4
    # These are as wide as they should be, so only their values show them. See `values.misfits`.
    SHIFTED = 5
    FOREIGN = 6


_QUOTE_THEM = "put quotes round cells that hold the separator"
_ADVICE = {
    Kind.UNCLOSED: 'Close it, and write a quote inside a cell twice (""), with no backslash.',
    Kind.SHORT: "Mend the line, or give `separator`.",
    Kind.LONG: f"Mend the line, {_QUOTE_THEM}, or give `separator`.",
    Kind.PAST_THE_END: f"Mend the line, {_QUOTE_THEM}, or name that column.",
    Kind.SHIFTED: "Mend the line.",
    Kind.FOREIGN: "Remove it, if it holds units, a second header or a note.",
}
_CODES = {Kind.UNCLOSED: "unclosed_quote", Kind.FOREIGN: "stray_text"}


class BadRows:
    """The bad rows of one table. `last_position` is that of the last column that is read."""

    def __init__(self, layout: Layout, last_position: int, is_text: bool) -> None:
        self._layout, self._last_position, self._is_text = layout, last_position, is_text
        self._counts: Counter[Kind] = Counter()
        self._first: dict[Kind, list[tuple[int, int]]] = defaultdict(list)  # Lines and widths.

    def kinds(self, records: Records) -> Array:
        """int (records,): the `Kind` of each record, as far as its shape shows."""
        layout = self._layout
        min_width = max((at + 1 for at, name in layout.names.items() if name), default=layout.width)
        conditions = {
            Kind.UNCLOSED: records.unclosed,
            Kind.SHORT: records.widths < min_width,
            Kind.LONG: (records.widths > layout.widest) | (records.used > self._last_position + 1),
            Kind.PAST_THE_END: (records.used == layout.shifted_width) & self._is_text,
        }
        return np.select(list(conditions.values()), list(conditions))

    def error(self, kind: Kind, line: int, width: int) -> str:
        """What is wrong with one row, and how to mend it."""
        if kind == Kind.UNCLOSED:
            what = f"A quote opened on line {line} is not closed at the end of its cell."
        elif kind == Kind.PAST_THE_END:
            what = f"Line {line} is shifted: it has a cell after the last named column."
        elif kind == Kind.SHIFTED:
            what = f"Line {line} is shifted: its cells fit the columns beside them, not their own."
        elif kind == Kind.FOREIGN:
            what = f"Line {line} has text where other rows have numbers, and no cell like theirs."
        else:
            others = "the header has" if self._layout.header else "the other rows have"
            what = f"Line {line} has {counted(width, 'field')}, but {others} {self._layout.width}."
        return f"{what} {_ADVICE[kind]}"

    def clear(self) -> None:
        """Forgets what was counted, before another pass over the file."""
        self._counts.clear()
        self._first.clear()

    def count(self, kinds: Array, lines: Array, widths: Array) -> None:
        """Counts the bad ones among these rows, and remembers the first of each kind."""
        for kind in map(Kind, np.unique(kinds[kinds > 0]).tolist()):
            self._counts[kind] += len(at := np.flatnonzero(kinds == kind))
            at = at[: MOST_LISTED - len(self._first[kind])]
            self._first[kind] += zip(lines[at].tolist(), widths[at].tolist(), strict=True)

    def refusal(self) -> Invalid | None:
        """One refusal of every kind that was counted, or None if there were no bad rows."""
        refusals = []
        for kind, rows in sorted(self._first.items(), key=lambda item: item[1]):
            faults: list[Fault] = [
                {
                    "message": self.error(kind, line, width),
                    "column": None,
                    "row": None,
                    "line": line,
                }
                for line, width in rows
            ]
            detail = faults[0]["message"]
            if n_more := self._counts[kind] - 1:
                lines = _some_lines([line for line, _ in rows[1:]], n_more)
                detail += f" The same goes for {counted(n_more, 'more row')}: {lines}."
            refusals.append(Invalid(_CODES.get(kind, "ragged_rows"), detail, faults))
        if not refusals:
            return None
        advice = Invalid("", "`bad_rows=skip` leaves such rows out.")
        skipping = remedy("Leave these rows out", bad_rows="skip")
        return Invalid.of_all([*refusals, advice.offering(skipping)])

    def notices(self) -> list[Notice]:
        """The warning that the rows were left out, if there were any."""
        if not (n_rows := self._counts.total()):
            return []
        lines = sorted(line for rows in self._first.values() for line, _ in rows)
        message = f"Left out {counted(n_rows, 'row')} that did not fit the header: "
        return [notice(SKIPPED, f"{message}{_some_lines(lines, n_rows)}.")]


def _some_lines(lines: list[int], n_lines: int) -> str:
    shown = ", ".join(map(str, lines[:10]))
    return f"line{'s' * (n_lines > 1)} {shown}{' and others' * (n_lines > 10)}"
