"""Makes a table from values that are not in a file: stored applicants, or other tables."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from service.errors import Notice, notice
from service.reading.options import Decimal, ReadAs, TableOptions
from service.reading.parts import Parts, read_cells
from service.reading.table import Table, typed_table
from service.reading.values.column_types import ColumnTyper
from service.reading.values.distinct import Cells
from service.reading.values.strays import BAD_CELLS
from service.runtime.arrays import Array


def numbers_as_text(numbers: Array, decimal: Decimal, unit: str | None = None) -> pl.Series:
    """Numbers as cells, with a decimal mark and any unit. NaN is an empty cell."""
    texts = pl.Series(numbers, nan_to_null=True).cast(pl.String).str.strip_suffix(".0")
    return (texts.str.replace(".", decimal, literal=True) + (unit or "")).fill_null("")


def assemble(
    names: Sequence[str],
    chunks: Iterable[list[pl.Series]],
    options: TableOptions,
    read_as: ReadAs,
    warnings: list[Notice],
) -> Table:
    """Stores and types chunks of text cells, of which there must be at least one.

    There is no file that its owner could mend, so a column that an upload would refuse is kept, as
    levels.
    """
    parts, n_rows = Parts(), 0
    for columns in chunks:
        parts.append(columns, 1 + n_rows + np.arange(len(columns[0])))
        n_rows += len(columns[0])
    read_as.missing, lines = options.missing, parts.all_lines
    while True:
        typer, cells = (
            ColumnTyper(options, read_as),
            read_cells(parts.files, range(len(names)), n_rows),
        )
        typed = typer.type_all(Cells(names[at], at, texts, lines) for at, texts in enumerate(cells))
        mixed = [column.name for column in typer.strays if column.code == BAD_CELLS]
        mixed += [error.faults[0]["column"] or "" for error in typer.refusals + typer.undecided]
        if not mixed:
            return typed_table(parts, typer, typed, warnings)
        options = options.model_copy(update={"categorical": [*options.categorical, *mixed]})
        warnings = warnings + [
            notice(
                "mixed_column",
                f"Column {name!r} mixes kinds of value, so it is read as levels.",
                name,
            )
            for name in dict.fromkeys(mixed)
        ]
