"""Reads a file of any supported format as named columns of text, one chunk of rows at a time.

Every route that takes a file uses this reader, through `open_table`.
"""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import accumulate, chain, pairwise
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from service.errors import Invalid, Notice, notice
from service.reading.formats.conversion import to_tabbed_text
from service.reading.formats.delimited import DelimitedText
from service.reading.formats.records import Records
from service.reading.formats.signatures import JSON
from service.reading.formats.unpacking import unpack
from service.reading.layout.asides import find_notes, find_subtotals, is_footer
from service.reading.layout.bad_rows import BadRows, Kind
from service.reading.layout.header import Expected, find_layout
from service.reading.options import FileOptions, Limits, ReadAs
from service.reading.values.packing import are_equal, as_texts, end_to_end, pack_columns
from service.runtime.arrays import Array
from service.runtime.threads import blocks

MOST_FOOTER_LINES = 5
MOST_CELLS = 2**22  # In one chunk, which bounds the memory.
FEWEST_ROWS_TO_PACK = 20
GUESSED = "encoding_guessed"
FOOTER = "footer_skipped"  # The code of the notice that totals or notes were left out.


class Chunk(NamedTuple):
    """Some consecutive rows of a table, stored by column."""

    columns: list[pl.Series]  # Stripped of padding, as text or packed. See `values.packing`.
    lines: Array  # int64 (rows,): each row's line number in the file
    malformed: dict[int, str]  # The error of each malformed row, by its index in the chunk.

    def texts(self, position: int) -> pl.Series:
        """The text of one column's cells."""
        return as_texts(self.columns[position])

    def only(self, rows: Array) -> "Chunk":
        """The rows at these indices, none of which is malformed."""
        return Chunk([cells.gather(rows) for cells in self.columns], self.lines[rows], {})

    @classmethod
    def joined(cls, chunks: list["Chunk"]) -> "Chunk":
        """Concatenates chunks into one."""
        offsets = accumulate((len(chunk.lines) for chunk in chunks[:-1]), initial=0)
        return cls(
            [
                end_to_end(list(parts))
                for parts in zip(*(chunk.columns for chunk in chunks), strict=True)
            ],
            np.concatenate([chunk.lines for chunk in chunks]),
            {
                offset + row: error
                for offset, chunk in zip(offsets, chunks, strict=True)
                for row, error in chunk.malformed.items()
            },
        )


class TableReader:
    """Yields a table's data rows, without its title, headers, notes or totals. See `open_table`.

    `names` holds the column names, and `unnamed` the indices of those that had to be made up.
    Notices of notes and totals are added to `notices` as their rows are read.
    """

    def __init__(
        self,
        text: DelimitedText,
        read_as: ReadAs,
        options: FileOptions,
        limits: Limits,
        expected: Expected | None,
    ) -> None:
        self._text = text
        if (head := next(self._blocks(), None)) is None:
            raise no_rows()
        if (width := int(head.used.max())) > limits.columns:
            raise limits.too_many_columns(width)
        self._layout = layout = find_layout(head, options.header, expected)
        self._header = head.row(layout.first_row - 1) if layout.header else None
        # Spreadsheets can write thousands of empty columns after the table.
        self._positions = [at for at in layout.names if at < limits.columns]
        self.names, self.unnamed = _fill_names([layout.names[at] for at in self._positions])
        self.read_as = read_as.model_copy(update={"header": layout.header})
        self.notices: list[Notice] = layout.notices
        self.bad_rows = BadRows(layout, self._positions[-1], read_as.format == "text")
        self._skips = options.bad_rows == "skip"

    @property
    def share_read(self) -> float:
        """How far through the file the present pass has come."""
        return self._text.share_read

    def _blocks(self) -> Iterator[Records]:
        return (records for records in self._text.blocks() if len(records.starts))

    def _data_records(self) -> Iterator[Records]:
        """The records that hold data, in blocks small enough to become chunks."""
        # Short rows are padded to the table's width, so without this limit a chunk could be
        # thousands of times larger than the text that it came from.
        max_rows = max(MOST_CELLS // len(self._positions), 1)
        for block_index, (records, next_block) in enumerate(
            pairwise(chain(self._blocks(), [None]))
        ):
            assert records is not None
            records = self._without_headers(
                records.only(slice(0 if block_index else self._layout.first_row, None))
            )
            records = self._without_asides(records, block_index == 0, next_block is None)
            yield from map(records.only, blocks(len(records.starts), max_rows))

    def _columns(self, records: Records) -> list[pl.Series]:
        columns = records.columns(self._positions)
        return pack_columns(columns) if len(records.lines) >= FEWEST_ROWS_TO_PACK else columns

    def chunks(self) -> Iterator[Chunk]:
        """Yields every row, and marks the bad ones. Each call starts from the first row."""
        if self._skips:
            yield from self.valid_chunks()
            return
        for records in self._data_records():
            kinds = self.bad_rows.kinds(records)
            errors = {
                at: self.bad_rows.error(Kind(kinds[at]), records.lines[at], records.widths[at])
                for at in np.flatnonzero(kinds).tolist()
            }
            yield Chunk(self._columns(records), records.lines, errors)

    def fitting_chunks(self) -> Iterator[Chunk]:
        """Yields the rows that fit the header, and counts the others in `bad_rows`."""
        self.bad_rows.clear()
        for records in self._data_records():
            if (kinds := self.bad_rows.kinds(records)).any():
                self.bad_rows.count(kinds, records.lines, records.widths)
                records = records.only(kinds == Kind.NOTHING)
            if len(records.lines):
                yield Chunk(self._columns(records), records.lines, {})

    def valid_chunks(self) -> Iterator[Chunk]:
        """Like `fitting_chunks`, but ends with the refusal of bad rows, or their warning."""
        is_empty = True
        for chunk in self.fitting_chunks():
            is_empty = False
            yield chunk
        if (is_empty or not self._skips) and (refusal := self.bad_rows.refusal()):
            raise refusal
        self._warn(self.bad_rows.notices())

    def _warn(self, notices: list[Notice]) -> None:
        """Adds warnings once, however often the file is gone through."""
        self.notices += [warning for warning in notices if warning not in self.notices]

    def _without_headers(self, records: Records) -> Records:
        """Drops repeats of the header, which appear when files have been concatenated."""
        if (header := self._header) is None or len(header) < 2 or not len(records.starts):
            return records
        longest_name_at = max(range(len(header)), key=lambda position: len(header[position]))
        repeats = are_equal(records.columns([longest_name_at])[0], header[longest_name_at])
        repeats[repeats] = [
            records.row(number) == header for number in np.flatnonzero(repeats).tolist()
        ]
        return records.only(~repeats) if repeats.any() else records

    def _without_asides(self, records: Records, is_first: bool, is_last: bool) -> Records:
        """Drops notes and totals from one block of the file, and says which lines they were."""
        lines, width = records.lines, self._layout.width
        if len(lines) < 2 and is_first:
            return records
        records = records.only(~find_notes(records, width))
        records = records.only(~find_subtotals(records, width, is_first, is_last))
        for _ in range(MOST_FOOTER_LINES * is_last):
            if len(records.starts) < 2 or not is_footer(records, width, is_first):
                break
            records = records.only(slice(-1))
        if len(records.lines) < len(lines):
            first, *others = np.setdiff1d(lines, records.lines).tolist()
            message = f"Line {first} holds totals or a note, not a row."
            if others:
                more = f" and {len(others) - 10:,} more" * (len(others) > 10)
                message += f" The same goes for: {', '.join(map(str, others[:10]))}{more}."
            self._warn([notice(FOOTER, message)])
        return records


@contextmanager
def open_table(
    file: IO[bytes], options: FileOptions, limits: Limits, expected: Expected | None = None
) -> Iterator[TableReader]:
    """Detects a file's format, encoding and layout, and yields a reader of its rows.

    `options` overrides what would be detected. Pass `expected` when the column names are known in
    advance, as in scoring, to help find the header.
    """
    known = expected or Expected((), True)
    pages = known.code_pages if len(known.code_pages) == 1 else limits.encodings or known.code_pages
    with ExitStack() as stack:
        file, kind, compression, member = unpack(file, options.member, limits, stack)
        if kind is None:
            text = DelimitedText(file, options.encoding, options.separator, pages, known.separator)
            read_as = ReadAs(format="text", encoding=text.encoding, separator=text.separator)
        else:
            converted = stack.enter_context(tempfile.TemporaryFile())
            sheet = to_tabbed_text(file, kind, converted, options, limits)
            # JSON has no line of names, so its first record is on line 1.
            text = DelimitedText(converted, "utf-8", "\t", first_line=int(kind != JSON))
            read_as = ReadAs(format=kind.name, sheet=sheet)
            if sheet is None:  # Only a sheet may lack names for its columns.
                options = options.model_copy(update={"header": True})
        read_as.compression, read_as.member = compression, member
        reader = TableReader(text, read_as, options, limits, expected)
        if options.encoding is None and len(pages) != 1 and not text.encoding.startswith("utf"):
            message = (
                f"The file is not Unicode throughout, so it was read as {text.encoding}. If its "
                "letters look wrong, save it as UTF-8, or name its encoding in `encoding`."
            )
            reader.notices.append(notice(GUESSED, message))
        yield reader


def no_rows() -> Invalid:
    """The error to raise for a file that has no rows of data."""
    return Invalid("empty_file", "The file is empty: it has no rows of data.")


def _fill_names(header_names: list[str]) -> tuple[list[str], set[int]]:
    """Calls unnamed columns V1, V2, ... by position. Returns all names, and those positions."""
    names, taken = list(header_names), set(header_names)
    unnamed = {at for at, name in enumerate(header_names) if not name}
    for at in unnamed:
        names[at] = f"V{at + 1}"
        while names[at] in taken:
            names[at] += "_"
    return names, unnamed
