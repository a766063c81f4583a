"""Writes CSV that is safe to open in a spreadsheet: no user's text can run as a formula."""

import polars as pl

# The characters that start a formula, with their full-width forms.
FORMULA = r"^\s*[=+\-@\t\r\uff1d\uff0b\uff0d\uff20]"
HARMLESS = r"^[+-]?([0-9]+([.,][0-9]+)?)?$"  # A number, or a sign alone, as in the labels + and -.


def _escape_formulas(cells: pl.Expr) -> pl.Expr:
    is_formula = cells.str.contains(FORMULA) & ~cells.str.contains(HARMLESS)
    return pl.when(is_formula).then("'" + cells).otherwise(cells).name.keep()


def csv_lines(columns: list[pl.Series]) -> bytes:
    """Writes columns as CSV rows, with an apostrophe before any text that looks like a formula."""
    frame = pl.DataFrame({str(at): column for at, column in enumerate(columns)})
    texts = [name for name, dtype in frame.schema.items() if dtype == pl.String]
    frame = frame.with_columns(_escape_formulas(pl.col(name)) for name in texts)
    # Texts are always quoted. Otherwise a spreadsheet that splits at semicolons could start a new
    # cell, and so a formula, in the middle of one.
    return frame.write_csv(include_header=False, quote_style="non_numeric").encode()


def csv_header(names: list[str]) -> bytes:
    """Writes a header line, with the names escaped as in `csv_lines`."""
    return csv_lines([pl.Series([name]) for name in names])
