"""Reads a file of any supported format as named columns of text, one chunk of rows at a time.

Every route that takes a file uses this reader, through `open_table`.
"""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import accumulate, chain, pairwise
from typing import IO, Literal, NamedTuple

import numpy as np
import polars as pl

from service.errors import Invalid, Notice, TooLarge, notice
from service.reading.formats.delimited import DelimitedText
from service.reading.formats.records import Records
from service.reading.formats.unpacking import gunzip, to_tabbed_text
from service.reading.layout.asides import find_notes, find_subtotals, is_footer
from service.reading.layout.header import Expected, find_layout
from service.reading.options import FileOptions, Limits, ReadAs
from service.runtime.arrays import Array
from service.runtime.threads import blocks

# The magic bytes with which each kind of file begins.
GZIP, ZIP, PARQUET, OLD_EXCEL = b"\x1f\x8b", b"PK\3\4", b"PAR1", b"\xd0\xcf\x11\xe0"
MOST_FOOTER_LINES = 5
MOST_CELLS = 2**21  # In one chunk, which bounds the memory.
FOOTER = "footer_skipped"  # The code of the notice that totals or notes were left out.


class Chunk(NamedTuple):
    """Some consecutive rows of a table, stored by column."""

    columns: list[pl.Series]  # Text, stripped of padding. An empty cell is "".
    lines: Array  # int64 (rows,): each row's line number in the file
    malformed: dict[int, Invalid]  # The error of each malformed row, by its index in the chunk.

    @classmethod
    def joined(cls, chunks: list["Chunk"]) -> "Chunk":
        """Concatenates chunks into one."""
        offsets = accumulate((len(chunk.lines) for chunk in chunks[:-1]), initial=0)
        return cls(
            [pl.concat(parts) for parts in zip(*(chunk.columns for chunk in chunks), strict=True)],
            np.concatenate([chunk.lines for chunk in chunks]),
            {
                offset + row: refusal
                for offset, chunk in zip(offsets, chunks, strict=True)
                for row, refusal in chunk.malformed.items()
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
        header: bool | None,
        limits: Limits,
        expected: Expected | None,
    ) -> None:
        self._text = text
        if (head := next(self._blocks(), None)) is None:
            raise no_rows()
        if (width := int(head.used.max())) > limits.columns:
            detail = f"The file has {width:,} columns, and the limit is {limits.columns:,} "
            raise TooLarge("too_many_columns", detail + "(WOODLOT_MAX_COLUMNS).")
        self._layout = layout = find_layout(head, header, expected)
        self._header = head.row(layout.first_row - 1) if layout.header else None
        # Spreadsheets can write thousands of empty columns after the table.
        self._positions = [at for at in layout.names if at < limits.columns]
        self.names, self.unnamed = _fill_names([layout.names[at] for at in self._positions])
        self.read_as = read_as.model_copy(update={"header": layout.header})
        self.notices: list[Notice] = layout.notices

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

    def chunks(self) -> Iterator[Chunk]:
        """Yields every row, and marks the malformed ones. Each call starts from the first row."""
        for records in self._data_records():
            yield Chunk(records.columns(self._positions), records.lines, self._malformed(records))

    def valid_chunks(self) -> Iterator[Chunk]:
        """Like `chunks`, but raises `Invalid` at the first chunk that has malformed rows."""
        for records in self._data_records():
            if errors := list(self._malformed(records).values())[:20]:
                raise Invalid(
                    errors[0].code, errors[0].detail, [error.faults[0] for error in errors]
                )
            yield Chunk(records.columns(self._positions), records.lines, {})

    def _without_headers(self, records: Records) -> Records:
        """Drops repeats of the header, which appear when files have been concatenated."""
        if (header := self._header) is None or len(header) < 2 or not len(records.starts):
            return records
        longest_name_at = max(range(len(header)), key=lambda position: len(header[position]))
        repeats = (records.columns([longest_name_at])[0] == header[longest_name_at]).to_numpy(
            writable=True
        )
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
        records = records.only(~find_subtotals(records, width, is_first))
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
            skipped = notice(FOOTER, message)
            self.notices.extend([] if skipped in self.notices else [skipped])
        return records

    def _malformed(self, records: Records) -> dict[int, Invalid]:
        """An error for each record with too few or too many cells or an open quote, by index."""
        layout = self._layout
        min_width = max((at + 1 for at, name in layout.names.items() if name), default=layout.width)
        is_malformed = (
            (records.widths < min_width) | (records.widths > layout.widest) | records.unclosed
        )
        is_shifted = (records.used == layout.shifted_width) & (self.read_as.format == "text")
        is_malformed |= is_shifted | (records.used > self._positions[-1] + 1)
        compared_with = "the header has" if layout.header else "the other rows have"
        errors = {}
        for at in np.flatnonzero(is_malformed).tolist():
            line, width = int(records.lines[at]), int(records.widths[at])
            if records.unclosed[at]:
                code, detail = "unclosed_quote", (
                    f"A quote opened on line {line} is not closed at the end of its cell. "
                    'Close it, and write a quote inside a cell twice (""), with no backslash.'
                )  # fmt: skip
            elif is_shifted[at] and width <= layout.widest:
                code, detail = "ragged_rows", (
                    f"Line {line} is shifted: it has a cell after the last named column. Mend the "
                    "line, put quotes round cells that hold the separator, or name that column."
                )  # fmt: skip
            else:
                code, detail = "ragged_rows", (
                    f"Line {line} has {width} field{'s' * (width > 1)}, but {compared_with} "
                    f"{layout.width}. Mend the line, put quotes round cells that hold the "
                    "separator, or give `separator`."
                )  # fmt: skip
            errors[at] = Invalid.at(code, detail, line=line)
        return errors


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
        compression: Literal["gzip"] | None = None
        if _magic(file).startswith(GZIP):
            packed, file, compression = file, stack.enter_context(tempfile.TemporaryFile()), "gzip"
            gunzip(packed, file, limits)
        if (kind := _detect_format(file)) == "text":
            text = DelimitedText(file, options.encoding, options.separator, pages, known.separator)
            read_as = ReadAs(format=kind, encoding=text.encoding, separator=text.separator)
        else:
            converted = stack.enter_context(tempfile.TemporaryFile())
            sheet = to_tabbed_text(file, kind, converted, options, limits)
            text = DelimitedText(converted, "utf-8", "\t")
            read_as = ReadAs(format=kind, sheet=sheet)
        read_as.compression = compression
        reader = TableReader(
            text, read_as, True if kind == "parquet" else options.header, limits, expected
        )
        if options.encoding is None and len(pages) != 1 and not text.encoding.startswith("utf"):
            message = (
                f"The file is not Unicode throughout, so it was read as {text.encoding}. If its "
                "letters look wrong, save it as UTF-8, or name its encoding in `encoding`."
            )
            reader.notices.append(notice("encoding_guessed", message))
        yield reader


def is_packed(start: bytes) -> bool:
    """Whether a file that starts with these bytes is compressed, and so may expand greatly."""
    return start.startswith((GZIP, ZIP, PARQUET))


def _magic(file: IO[bytes]) -> bytes:
    file.seek(0)
    magic = file.read(4)
    file.seek(0)
    return magic


def _detect_format(file: IO[bytes]) -> Literal["text", "xlsx", "parquet"]:
    if (magic := _magic(file)) == OLD_EXCEL:
        detail = "The file is an old (.xls) or password-protected workbook. Save it as xlsx or CSV."
        raise Invalid("unreadable_file", detail)
    if magic == PARQUET:
        file.seek(-len(magic), 2)
        return "parquet" if file.read() == magic else "text"
    return "xlsx" if magic == ZIP else "text"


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
