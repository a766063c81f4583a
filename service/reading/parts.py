"""Keeps a table's cells in Parquet files, one for each chunk of rows.

Within a part, a column is text or packed. See `values.packing`.
"""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter

import numpy as np
import polars as pl

from service.reading.values.packing import as_texts, end_to_end, is_packed, pack_columns
from service.runtime.arrays import Array

CELLS_AT_ONCE = 2_000_000  # How many cells are loaded from Parquet at a time.


@dataclass
class Parts:
    """The parts of a table that is being read, and the line of the file on which each row stood."""

    files: list[bytes] = field(default_factory=list)
    lines: list[Array] = field(default_factory=list)

    @property
    def all_lines(self) -> Array:
        return np.concatenate(self.lines)

    def append(self, columns: list[pl.Series], lines: Array) -> None:
        """Adds a part. Its columns are named by their positions."""
        file = io.BytesIO()
        frame = pl.DataFrame({str(at): cells for at, cells in enumerate(pack_columns(columns))})
        _narrowed(frame).write_parquet(file, compression_level=1, statistics=False)
        self.files.append(file.getvalue())
        self.lines.append(lines)

    def without(self, dropped_lines: Array) -> "Parts":
        """A copy that lacks the rows on these lines."""
        copy = Parts()
        for file, lines in zip(self.files, self.lines, strict=True):
            if (is_kept := ~np.isin(lines, dropped_lines)).any():
                copy.append([cells.filter(is_kept) for cells in columns_of(file)], lines[is_kept])
        return copy

    def blanked(self, cells: list[tuple[int, Array]]) -> "Parts":
        """A copy in which cells are empty. Each entry is a position, and its rows in order."""
        copy, first = Parts(), 0
        for file, lines in zip(self.files, self.lines, strict=True):
            columns = columns_of(file)
            for position, rows in cells:
                start, end = np.searchsorted(rows, [first, first + len(lines)])
                columns[position] = as_texts(columns[position]).scatter(rows[start:end] - first, "")
            copy.append(columns, lines)
            first += len(lines)
        return copy


def _narrowed(frame: pl.DataFrame) -> pl.DataFrame:
    """With 32-bit integers where they suffice, which are written in two thirds of the time."""
    packed = [cells for cells in frame.iter_columns() if is_packed(cells)]
    return frame.cast({cells.name: pl.Int32 for cells in packed if cells.max() < 2**31})  # type: ignore[operator]


def columns_of(part: bytes) -> list[pl.Series]:
    """All the columns of one part."""
    return pl.read_parquet(part).cast({pl.Int32: pl.Int64}).get_columns()


def with_only(part: bytes, positions: Sequence[int]) -> bytes:
    """A part without any of its other columns."""
    file = io.BytesIO()
    frame = pl.read_parquet(part, columns=[str(position) for position in positions])
    frame.write_parquet(file, compression="lz4", statistics=False)
    return file.getvalue()


def read_cells(parts: list[bytes], positions: Sequence[int], n_rows: int) -> Iterator[pl.Series]:
    """Loads a few columns at a time, since in memory a table is many times its file."""
    at_once, schemas = max(CELLS_AT_ONCE // n_rows, 1), list(map(_text_columns, parts))
    for first in range(0, len(positions), at_once):
        names = [str(position) for position in positions[first : first + at_once]]
        # One scan takes only parts in which the same columns are text.
        texts = [schema.intersection(names) for schema in schemas]
        runs = groupby(zip(texts, parts, strict=True), itemgetter(0))
        frames = [_scan([part for _, part in run], names, alike) for alike, run in runs]
        yield from (end_to_end([frame[name] for frame in frames]) for name in names)


def _text_columns(part: bytes) -> set[str]:
    return {name for name, dtype in pl.read_parquet_schema(part).items() if dtype == pl.String}


def _scan(parts: list[bytes], names: list[str], texts: set[str]) -> pl.DataFrame:
    return pl.scan_parquet(
        parts,
        schema={name: pl.String() if name in texts else pl.Int64() for name in names},
        extra_columns="ignore",
        cast_options=pl.ScanCastOptions(integer_cast="upcast"),
    ).collect()
