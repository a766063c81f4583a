"""The one reader behind every route that takes a file: named columns of text, chunk by chunk."""

import gzip
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from service.errors import Fault, Invalid, Notice, TooLarge, notice
from service.ml.arrays import Array
from service.ml.data.delimited import DelimitedText
from service.ml.data.layout import (
    INDEX_NAMES,
    Expected,
    Layout,
    check_names,
    ends_with_totals,
    find_layout,
)
from service.ml.data.numbers import unmistakable
from service.ml.data.options import FileOptions, Limits, ReadAs
from service.ml.data.records import Records
from service.ml.data.texts import PADDING
from service.ml.data.workbook import Workbook

PARQUET_CELLS_AT_ONCE = 500_000
BYTES_PER_CELL = 8
OLD_EXCEL = b"\xd0\xcf\x11\xe0"


class Chunk(NamedTuple):
    columns: list[pl.Series]  # Text, stripped of padding. An empty cell is "".
    lines: Array  # int64 (rows,): where each row stands in the file
    ragged: dict[int, Fault]  # By position in the chunk: the rows of the wrong width.


@dataclass
class Grid:
    names: list[str]
    unnamed: set[int]  # The columns that got their name from us.
    read_as: ReadAs
    notices: list[Notice]
    chunks: Callable[[], Iterator[Chunk]]  # Each call starts again from the first row.

    def sound_chunks(self) -> Iterator[Chunk]:
        """Refuses the file at its first rows of the wrong width."""
        for chunk in self.chunks():
            if faults := list(chunk.ragged.values())[:20]:
                raise Invalid("ragged_rows", faults[0]["message"], faults)
            yield chunk


@contextmanager
def open_grid(
    file: IO[bytes], options: FileOptions, limits: Limits, expected: Expected | None = None
) -> Iterator[Grid]:
    with ExitStack() as stack:
        is_packed = _magic(file).startswith(b"\x1f\x8b")
        if is_packed:
            file = _unpack(file, stack.enter_context(tempfile.TemporaryFile()), limits)
        magic = _magic(file)
        if magic == OLD_EXCEL:
            raise Invalid(
                "unreadable_file",
                "The file is an old (.xls) or password-protected workbook. Save it as xlsx or CSV.",
            )
        if magic == b"PAR1" and _ends_with(file, b"PAR1"):
            grid = _parquet_grid(file, limits)
        else:
            source = (Workbook if magic == b"PK\3\4" else DelimitedText)(file, options, limits)
            grid = _records_grid(source, options, limits, expected)
        grid.read_as.compression = "gzip" if is_packed else None
        yield grid


def _magic(file: IO[bytes]) -> bytes:
    file.seek(0)
    magic = file.read(4)
    file.seek(0)
    return magic


def _ends_with(file: IO[bytes], magic: bytes) -> bool:
    file.seek(-len(magic), 2)
    return file.read() == magic


def _unpack(packed: IO[bytes], unpacked: IO[bytes], limits: Limits) -> IO[bytes]:
    try:
        with gzip.open(packed) as source:
            while block := source.read(2**20):
                unpacked.write(block)
                _check_expanded(unpacked.tell(), limits)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise Invalid("unreadable_file", "The gzip file is damaged or cut short.") from None
    return unpacked


def _check_expanded(size: int, limits: Limits) -> None:
    if size > limits.expanded_bytes:
        raise TooLarge(
            "expanded_too_large",
            f"The file unpacks to over {limits.expanded_bytes:,} bytes "
            "(WOODLOT_MAX_EXPANDED_BYTES). Send fewer rows or columns.",
        )


def _check_width(width: int, limits: Limits) -> None:
    if width > limits.columns:
        raise TooLarge(
            "too_many_columns",
            f"The file has {width:,} columns, and the limit is {limits.columns:,} "
            "(WOODLOT_MAX_COLUMNS).",
        )


def no_rows() -> Invalid:
    return Invalid("empty_file", "The file is empty: it has no rows of data.")


def _records_grid(
    source: DelimitedText | Workbook,
    options: FileOptions,
    limits: Limits,
    expected: Expected | None,
) -> Grid:
    def blocks() -> Iterator[Records]:
        return (records for records in source.blocks() if len(records.starts))

    if (head := next(blocks(), None)) is None:
        raise no_rows()
    _check_width(int(head.used.max()), limits)
    layout = find_layout(head, options.header, expected)
    # Spreadsheets can write thousands of empty columns after the table.
    last_used = max(int(head.used.max()), limits.columns)
    layout = layout._replace(
        names={at: name for at, name in layout.names.items() if at < last_used}
    )

    def chunks() -> Iterator[Chunk]:
        for number, (records, following) in enumerate(pairwise(chain(blocks(), [None]))):
            assert records is not None
            records = records.only(slice(0 if number else layout.first_row, None))
            if following is None and len(records.starts) and ends_with_totals(records):
                skipped = notice("totals_skipped", f"Line {records.lines[-1]} holds totals.")
                layout.notices.extend([] if skipped in layout.notices else [skipped])
                records = records.only(slice(-1))
            if len(records.starts):
                columns = records.columns(list(layout.names))
                yield Chunk(columns, records.lines, _ragged(records, layout))

    names, unnamed = _fill_names(list(layout.names.values()))
    read_as = source.read_as.model_copy(update={"header": layout.header})
    return Grid(names, unnamed, read_as, layout.notices, chunks)


def _fill_names(given: list[str]) -> tuple[list[str], set[int]]:
    names, taken = list(given), set(given)
    unnamed = {at for at, name in enumerate(given) if not name}
    for at in unnamed:
        names[at] = f"V{at + 1}"
        while names[at] in taken:
            names[at] += "_"
    return names, unnamed


def _ragged(records: Records, layout: Layout) -> dict[int, Fault]:
    """Empty cells past the last column do no harm. Any other misfit could shift the values."""
    named = max((at + 1 for at, name in layout.names.items() if name), default=layout.width)
    wrong = (records.widths < named) | (records.used > max(layout.names) + 1)
    standard = "the header has" if layout.header else "the other rows have"
    faults: dict[int, Fault] = {}
    for at in np.flatnonzero(wrong).tolist():
        line, width = int(records.lines[at]), int(records.widths[at])
        message = (
            f"Line {line} has {width} field{'s' * (width > 1)}, but {standard} {layout.width}. "
            "Mend the line, put quotes round cells that hold the separator, or give `separator`."
        )
        faults[at] = {"message": message, "line": line}
    return faults


@contextmanager
def _parquet_faults() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise Invalid("unreadable_file", "The Parquet file is damaged.") from None


def _parquet_grid(file: IO[bytes], limits: Limits) -> Grid:
    with _parquet_faults():
        file.seek(0)
        frame = pl.scan_parquet(file)
        types, n_rows = frame.collect_schema(), frame.select(pl.len()).collect().item()
    _check_width(len(types), limits)
    _check_expanded(n_rows * len(types) * BYTES_PER_CELL, limits)
    names, texts = [], []
    for at, (name, dtype) in enumerate(types.items()):
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration, pl.Object):
            detail = f"Column {name!r} holds {dtype}, not numbers, text or dates. Drop it."
            raise Invalid.at("unreadable_column", detail, column=name)
        if name not in INDEX_NAMES:
            text = pl.nth(at).cast(pl.String).fill_null("").str.strip_chars(PADDING)
            texts.append((unmistakable(text) if dtype.is_numeric() else text).alias(str(at)))
            names.append(" ".join(name.split()))
    if not names:
        raise no_rows()
    check_names(names, None)

    def chunks() -> Iterator[Chunk]:
        at_once, size = max(PARQUET_CELLS_AT_ONCE // len(names), 1), 0
        for first in range(0, n_rows, at_once):
            with _parquet_faults():
                cells = frame.slice(first, at_once).select(texts).collect()
            lengths = cells.select(pl.sum_horizontal(pl.all().str.len_bytes().cast(pl.Int64)))
            row_bytes = lengths.to_series().to_numpy()
            _check_expanded(size := size + int(row_bytes.sum()), limits)
            if len(kept := np.flatnonzero(row_bytes)):
                yield Chunk(cells[kept].get_columns(), first + 1 + kept, {})

    return Grid(*_fill_names(names), ReadAs(format="parquet"), [], chunks)
