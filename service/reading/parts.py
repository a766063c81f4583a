"""Keeps a table's cells as text in Parquet files, one for each chunk of rows."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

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
        frame = pl.DataFrame({str(at): cells for at, cells in enumerate(columns)})
        frame.write_parquet(file, compression_level=1, statistics=False)
        self.files.append(file.getvalue())
        self.lines.append(lines)

    def without(self, dropped_lines: Array) -> "Parts":
        """A copy that lacks the rows on these lines."""
        copy = Parts()
        for file, lines in zip(self.files, self.lines, strict=True):
            if (is_kept := ~np.isin(lines, dropped_lines)).any():
                copy.append(pl.read_parquet(file).filter(is_kept).get_columns(), lines[is_kept])
        return copy

    def blanked(self, cells: list[tuple[int, Array]]) -> "Parts":
        """A copy in which cells are empty. Each entry is a position, and its rows in order."""
        copy, first = Parts(), 0
        for file, lines in zip(self.files, self.lines, strict=True):
            columns = pl.read_parquet(file).get_columns()
            for position, rows in cells:
                start, end = np.searchsorted(rows, [first, first + len(lines)])
                columns[position].scatter(rows[start:end] - first, "")
            copy.append(columns, lines)
            first += len(lines)
        return copy


def with_only(part: bytes, positions: Sequence[int]) -> bytes:
    """A part without any of its other columns."""
    file = io.BytesIO()
    frame = pl.read_parquet(part, columns=[str(position) for position in positions])
    frame.write_parquet(file, compression="lz4", statistics=False)
    return file.getvalue()


def read_cells(parts: list[bytes], positions: Sequence[int], n_rows: int) -> Iterator[pl.Series]:
    """Loads a few columns at a time, since as text in memory a table is many times its file."""
    at_once = max(CELLS_AT_ONCE // n_rows, 1)
    for first in range(0, len(positions), at_once):
        names = [str(position) for position in positions[first : first + at_once]]
        frame = pl.scan_parquet(parts).select(list(dict.fromkeys(names))).collect()
        yield from (frame[name] for name in names)
