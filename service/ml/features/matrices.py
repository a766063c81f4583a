"""Turns a dataset's columns into features, and a dataset's rows into a matrix."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from service.errors import Invalid
from service.ml.features.encoder import Encoder
from service.ml.features.schema import Feature, Schema
from service.reading.columns import StoredColumn
from service.reading.options import FileOptions
from service.reading.table import Table, TableInfo, missing_cells
from service.reading.values.packing import as_texts
from service.reading.values.texts import NONE_MARKER, merge_spellings, number_label
from service.runtime.arrays import Array
from service.runtime.progress import Progress, unobserved
from service.runtime.threads import read_ahead


def file_options(info: TableInfo) -> FileOptions:
    """The options of an upload that bear on the reading of its cells."""
    return FileOptions(**info.options.model_dump(include={"decimal", "missing", "date_format"}))


def factors_among(columns: list[StoredColumn], as_levels: list[str]) -> list[StoredColumn]:
    """The columns that are read as levels, whose cells `schema_of` needs."""
    return [c for c in columns if c.type in ("categorical", "text") or c.name in as_levels]


def schema_of(table: Table, columns: list[StoredColumn], as_levels: list[str]) -> Schema:
    """A schema for these columns, with every level that the table has.

    Columns named in `as_levels` become categorical whatever their type.
    """
    factors = factors_among(columns, as_levels)
    levels = {
        column.name: _levels(cells, column, table.info)
        for column, cells in zip(factors, table.cells(factors), strict=True)
    }
    features = [
        Feature(
            name=column.name,
            type="categorical",
            levels=levels[column.name],
            levels_decimal=column.notation.decimal if column.type == "numeric" else None,
        )
        if column.name in levels
        else Feature(
            name=column.name,
            type="date" if column.type == "date" else "numeric",
            notation=column.notation,
        )
        for column in columns
    ]
    encoding = table.info.read_as.encoding or "utf-8"
    return Schema(
        features=features,
        options=file_options(table.info),
        code_pages=[] if encoding.startswith("utf") else [encoding],
        separator=table.info.options.separator,
        header=table.info.read_as.header,
        widths=[len(table.info.columns)],
        identifiers=[column.name for column in table.info.columns if column.identifier],
    )


def _levels(cells: pl.Series, column: StoredColumn, info: TableInfo) -> list[str]:
    texts, counts = cells.rename("text").value_counts().get_columns()
    present = ~missing_cells(texts := as_texts(texts), column, info)
    if column.type != "numeric":
        merged = merge_spellings(texts.filter(present).to_list(), counts.filter(present).to_list())
        return sorted(set(merged.values()), key=_numbers_first)
    numbers = (text for text in texts.filter(present) if text.lower() != NONE_MARKER)
    levels = {number_label(text, column.notation.decimal) or text for text in numbers}
    return sorted(levels, key=_numbers_first)


def _numbers_first(level: str) -> tuple[float, str]:
    return float(number_label(level) or "inf"), level


def source_matrix(
    table: Table, schema: Schema, rows: Array | None = None, progress: Progress = unobserved
) -> Array:
    """Encodes the table that the schema was made from, or only these rows of it.

    Each column is read by the convention that was decided at upload.
    """
    columns = [table.info.by_name[name] for name in schema.names]
    # A single made-up proof for each column fixes its convention.
    proofs = {
        at: np.eye(3, dtype=np.int64)[column.notation.convention(column.type) or 0]
        for at, column in enumerate(columns)
    }

    def cells() -> Iterator[pl.Series]:
        for n_done, column_cells in enumerate(read_ahead(table.cells(columns))):
            progress(n_done / len(columns))
            yield column_cells if rows is None else column_cells.gather(rows)

    n_rows = table.info.rows if rows is None else len(rows)
    return Encoder(schema).from_cells(cells(), n_rows, proofs).checked()


def scoring_matrix(table: Table, schema: Schema) -> Array:
    """Encodes any other table by the schema, ignoring the column types decided at upload."""
    encoder = Encoder(schema, file_options(table.info))
    check_headerless(schema, table.info.read_as.header, len(table.info.columns))
    columns = [table.info.columns[at] for at in encoder.locate(list(table.info.by_name))]
    return encoder.from_cells(table.cells(columns), table.info.rows).checked()


def check_headerless(schema: Schema, has_header: bool, width: int) -> None:
    """Refuses a headerless file of the wrong width, since its columns are matched by position."""
    if not has_header and not schema.header and width not in schema.widths:
        raise Invalid(
            "wrong_width",
            f"The file has no header and {width} columns, but the training file had "
            f"{schema.widths[0]}. Send the same columns, or a header of V1, V2, ...",
        )
