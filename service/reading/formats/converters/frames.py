"""Writes a polars frame of typed columns as text."""

import sys
from contextlib import suppress

import polars as pl

from service.reading.formats.converters.output import (
    NO_VALUES,
    announce,
    refuse_column,
    write_rows,
)

_UUID_GROUPS = r"^(.{8})(.{4})(.{4})(.{4})"


def write_frame(frame: pl.LazyFrame, decimal: str) -> None:
    """Writes the header and the rows, or reports a column that has no form as text."""
    schema = frame.collect_schema()
    texts = [
        _as_text(frame, pl.nth(at), name, dtype, decimal).alias(str(at))
        for at, (name, dtype) in enumerate(schema.items())
    ]
    announce()
    write_rows([schema.names()])
    is_empty = pl.all_horizontal(pl.all().fill_null("") == "")
    first = pl.when(is_empty).then(pl.lit(NO_VALUES)).otherwise(pl.nth(0)).alias("0")
    frame.select(texts).with_columns(first).sink_csv(
        sys.stdout.buffer, include_header=False, separator="\t"
    )


def _as_text(
    frame: pl.LazyFrame, values: pl.Expr, name: str, dtype: pl.DataType, decimal: str
) -> pl.Expr:
    if dtype.is_nested() or dtype in (pl.Duration, pl.Object) or dtype.is_extension():
        refuse_column(name)
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        # polars cannot show a time in a zone such as +05:30, and dates are kept in UTC anyway.
        return values.dt.epoch("us").cast(pl.Datetime("us")).cast(pl.String) + "+00:00"
    if dtype == pl.Binary:  # Text that its writer did not mark as such, or else UUIDs.
        with suppress(pl.exceptions.ComputeError):
            frame.select(values.cast(pl.String).null_count()).collect()
            return values.cast(pl.String)
        if not frame.select((values.bin.size() == 16).all()).collect().item():
            refuse_column(name)
        return values.bin.encode("hex").str.replace(_UUID_GROUPS, "$1-$2-$3-$4-")
    text = values.cast(pl.String)
    if not (dtype.is_float() or dtype.is_decimal()):
        return text
    # This tests for THREE_DECIMALS in a third of the time that the pattern would take.
    is_small = values.cast(pl.Float64).abs().is_between(1, 1000, closed="left")
    text = pl.when(is_small & (text.str.slice(-4, 1) == ".")).then(text + "0").otherwise(text)
    return text if decimal == "." else text.str.replace(".", decimal, literal=True)
