"""The one reader behind every route that takes a file: named columns of text, chunk by chunk."""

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
from service.reading.layout.footer import is_footer
from service.reading.layout.header import Expected, find_layout
from service.reading.options import FileOptions, Limits, ReadAs
from service.runtime.arrays import Array
from service.runtime.threads import blocks

GZIP, ZIP, PARQUET, OLD_EXCEL = b"\x1f\x8b", b"PK\3\4", b"PAR1", b"\xd0\xcf\x11\xe0"
MOST_FOOTER_LINES = 5
MOST_CELLS = 2**21  # Of a chunk
FOOTER = "footer_skipped"


class Chunk(NamedTuple):
    columns: list[pl.Series]  # Text, stripped of padding. An empty cell is "".
    lines: Array  # int64 (rows,): where each row stands in the file
    malformed: dict[int, Invalid]  # By position: the rows whose cells are not to be trusted.

    @classmethod
    def joined(cls, chunks: list["Chunk"]) -> "Chunk":
        firsts = accumulate((len(chunk.lines) for chunk in chunks[:-1]), initial=0)
        return cls(
            [pl.concat(parts) for parts in zip(*(chunk.columns for chunk in chunks), strict=True)],
            np.concatenate([chunk.lines for chunk in chunks]),
            {
                first + at: refusal
                for first, chunk in zip(firsts, chunks, strict=True)
                for at, refusal in chunk.malformed.items()
            },
        )


class TableReader:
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

    def _rows(self) -> Iterator[Records]:
        # Short rows are filled up, so a block of them could otherwise be thousands of times larger.
        most = max(MOST_CELLS // len(self._positions), 1)
        for number, (records, following) in enumerate(pairwise(chain(self._blocks(), [None]))):
            assert records is not None
            records = self._without_headers(
                records.only(slice(0 if number else self._layout.first_row, None))
            )
            if following is None:
                records = self._without_footer(records)
            yield from map(records.only, blocks(len(records.starts), most))

    def chunks(self) -> Iterator[Chunk]:
        """Each call starts again from the first row."""
        for records in self._rows():
            yield Chunk(records.columns(self._positions), records.lines, self._malformed(records))

    def valid_chunks(self) -> Iterator[Chunk]:
        """Refuses the file at its first malformed rows."""
        for records in self._rows():
            if found := list(self._malformed(records).values())[:20]:
                raise Invalid(found[0].code, found[0].detail, [row.faults[0] for row in found])
            yield Chunk(records.columns(self._positions), records.lines, {})

    def _without_headers(self, records: Records) -> Records:
        """Files that have been joined end to end repeat their header."""
        if (header := self._header) is None or len(header) < 2 or not len(records.starts):
            return records
        at = max(range(len(header)), key=lambda position: len(header[position]))
        repeats = (records.columns([at])[0] == header[at]).to_numpy(writable=True)
        repeats[repeats] = [
            records.row(number) == header for number in np.flatnonzero(repeats).tolist()
        ]
        return records.only(~repeats) if repeats.any() else records

    def _without_footer(self, records: Records) -> Records:
        for _ in range(MOST_FOOTER_LINES):
            if len(records.starts) < 2 or not is_footer(records, self._layout.width):
                break
            skipped = notice(FOOTER, f"Line {records.lines[-1]} holds totals or a note, not a row.")
            self.notices.extend([] if skipped in self.notices else [skipped])
            records = records.only(slice(-1))
        return records

    def _malformed(self, records: Records) -> dict[int, Invalid]:
        layout = self._layout
        named = max((at + 1 for at, name in layout.names.items() if name), default=layout.width)
        wrong = (records.widths < named) | (records.widths > layout.widest) | records.unclosed
        wrong |= records.used > self._positions[-1] + 1
        standard = "the header has" if layout.header else "the other rows have"
        found = {}
        for at in np.flatnonzero(wrong).tolist():
            line, width = int(records.lines[at]), int(records.widths[at])
            if records.unclosed[at]:
                code, detail = "unclosed_quote", (
                    f"A quote opened on line {line} is not closed at the end of its cell. "
                    'Close it, and write a quote inside a cell twice ("").'
                )  # fmt: skip
            else:
                code, detail = "ragged_rows", (
                    f"Line {line} has {width} field{'s' * (width > 1)}, but {standard} "
                    f"{layout.width}. Mend the line, put quotes round cells that hold the "
                    "separator, or give `separator`."
                )  # fmt: skip
            found[at] = Invalid.at(code, detail, line=line)
        return found


@contextmanager
def open_table(
    file: IO[bytes], options: FileOptions, limits: Limits, expected: Expected | None = None
) -> Iterator[TableReader]:
    with ExitStack() as stack:
        compression: Literal["gzip"] | None = None
        if _magic(file).startswith(GZIP):
            packed, file, compression = file, stack.enter_context(tempfile.TemporaryFile()), "gzip"
            gunzip(packed, file, limits)
        if (kind := _kind(file)) == "text":
            text = DelimitedText(file, options.encoding, options.separator, limits)
            read_as = ReadAs(format=kind, encoding=text.encoding, separator=text.separator)
        else:
            converted = stack.enter_context(tempfile.TemporaryFile())
            sheet = to_tabbed_text(file, kind, converted, options, limits)
            text = DelimitedText(converted, "utf-8", "\t", limits)
            read_as = ReadAs(format=kind, sheet=sheet)
        read_as.compression = compression
        reader = TableReader(
            text, read_as, True if kind == "parquet" else options.header, limits, expected
        )
        if options.encoding is None and not text.encoding.startswith("utf"):
            message = (
                f"The file is not Unicode throughout, so it was read as {text.encoding}. If its "
                "letters look wrong, save it as UTF-8, or name its encoding in `encoding`."
            )
            reader.notices.append(notice("encoding_guessed", message))
        yield reader


def is_packed(start: bytes) -> bool:
    """Whether a file that starts so can hold far more than its size."""
    return start.startswith((GZIP, ZIP, PARQUET))


def _magic(file: IO[bytes]) -> bytes:
    file.seek(0)
    magic = file.read(4)
    file.seek(0)
    return magic


def _kind(file: IO[bytes]) -> Literal["text", "xlsx", "parquet"]:
    if (magic := _magic(file)) == OLD_EXCEL:
        detail = "The file is an old (.xls) or password-protected workbook. Save it as xlsx or CSV."
        raise Invalid("unreadable_file", detail)
    if magic == PARQUET:
        file.seek(-len(magic), 2)
        return "parquet" if file.read() == magic else "text"
    return "xlsx" if magic == ZIP else "text"


def no_rows() -> Invalid:
    return Invalid("empty_file", "The file is empty: it has no rows of data.")


def _fill_names(given: list[str]) -> tuple[list[str], set[int]]:
    """The names with V1, V2, ... where there were none, and where that was."""
    names, taken = list(given), set(given)
    unnamed = {at for at, name in enumerate(given) if not name}
    for at in unnamed:
        names[at] = f"V{at + 1}"
        while names[at] in taken:
            names[at] += "_"
    return names, unnamed
