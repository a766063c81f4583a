"""Converts a data file of SAS, SPSS or Stata."""

import re
import sys
from datetime import datetime
from typing import Any

import polars as pl
import pyreadstat

from service.reading.formats.converters.frames import write_frame
from service.reading.formats.converters.output import Job, refuse

CELLS_AT_ONCE = 20_000_000  # pyreadstat holds each as a Python object until it makes a frame.
SECOND, DAY = 10**6, 86_400 * 10**6  # In microseconds.
SAS_EPOCH, SPSS_EPOCH = datetime(1960, 1, 1), datetime(1582, 10, 14)
# A date is a number with a display format, and pyreadstat knows only some of those. Here each has
# its epoch and unit.
_SAS_DATES = (
    (r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY)|NLDATM|EURDFDT|\w+8601D[TNZ]", SAS_EPOCH, SECOND),
    (
        r"(NL)?DATE|DDMM|MMDD|MMYY|MONYY|YYM|YYQ|JULIAN|(WEEK|WORD)DAT|EURDF[DM]|\w+8601DA",
        SAS_EPOCH,
        DAY,
    ),
)
_SPSS_DATES = ((r"[AEJS]?DATE|YMDHMS|MOYR|QYR|WKYR", SPSS_EPOCH, SECOND),)
_STATA_DATES = ((r"%-?tc", SAS_EPOCH, SECOND // 1000), (r"%-?t?d", SAS_EPOCH, DAY))
_STATA_MONTHS = {"%tm": 1, "%tq": 3, "%th": 6}  # These count months, quarters or half years.
DATE_FORMATS = {
    "read_sas7bdat": _SAS_DATES,
    "read_xport": _SAS_DATES,
    "read_sav": _SPSS_DATES,
    "read_por": _SPSS_DATES,
    "read_dta": _STATA_DATES,
}


def convert(job: Job) -> None:
    """Converts every variable. A value that the file declares to be missing is an empty cell."""
    assert job.function is not None
    try:
        frame, metadata = _read(job.function, job.encoding)
    except (UnicodeError, pyreadstat.ReadstatError) as error:
        if not re.search("decode|encoding|character set", str(error)):
            raise
        detail = "The file's text is not in the encoding that it states, or that `encoding` gives. "
        refuse("wrong_encoding", detail + "Name the right one with the option `encoding`.")
    columns = [_as_shown(column, metadata, job.function) for column in frame]
    write_frame(pl.DataFrame(columns).lazy(), job.decimal)


def _read(function: str, encoding: str | None) -> tuple[pl.DataFrame, Any]:
    options: dict[str, Any] = {"output_format": "polars", "disable_datetime_conversion": True}
    if encoding and function != "read_por":
        options["encoding"] = encoding.replace("_", "-")  # As iconv spells it.

    def read(**part: Any) -> Any:
        sys.stdin.buffer.seek(0)
        return getattr(pyreadstat, function)(sys.stdin.buffer, **options, **part)

    _, metadata = read(metadataonly=True)
    n_rows = max(CELLS_AT_ONCE // metadata.number_columns, 1)
    parts = [read(row_limit=n_rows)[0]]
    while len(parts[-1]) == n_rows:
        parts.append(read(row_offset=len(parts) * n_rows, row_limit=n_rows)[0])
    return pl.concat(parts, how="vertical_relaxed"), metadata


def _as_shown(column: pl.Series, metadata: Any, function: str) -> pl.Series:
    """A variable as its package shows it: as dates, as the labels of its codes, or as it is."""
    display_format = metadata.original_variable_types.get(column.name) or ""
    if (months := _STATA_MONTHS.get(display_format[:3])) and column.dtype.is_numeric():
        count = pl.lit(column.cast(pl.Int64)) * months
        return pl.select(pl.date(1960 + count // 12, count % 12 + 1, 1).alias(column.name))[:, 0]
    for pattern, epoch, unit in DATE_FORMATS[function] if column.dtype.is_numeric() else ():
        if re.match(pattern, display_format, re.IGNORECASE):
            since = (column.cast(pl.Float64) * unit).round().cast(pl.Duration("us"), strict=False)
            dates = pl.select((epoch + pl.lit(since)).alias(column.name)).to_series()
            return dates.dt.date() if unit == DAY else dates
    labels = metadata.variable_value_labels.get(column.name, {})
    if metadata.readstat_variable_types[column.name] == "float":
        column = column.cast(pl.Float32)  # Otherwise 0.1 would be 0.10000000149.
    if column.dtype.is_float() and (((column % 1) == 0) & (column.abs() < 2**53)).all():
        column = column.cast(pl.Int64)
    # Labels on a few values only, such as 99 for "refused", leave a variable its numbers.
    if len(labels) > 1:
        codes = column.drop_nulls().unique().to_list()
        if 2 * sum(code in labels for code in codes) > len(codes):
            shown = [str(labels.get(code, code)) for code in codes]
            return column.replace_strict(codes, shown, default=None, return_dtype=pl.String)
    return column
