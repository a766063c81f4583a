"""Converts a Parquet file."""

import sys

import polars as pl

from service.reading.formats.converters.frames import write_frame
from service.reading.formats.converters.output import Job

PANDAS_INDEX = "__index_level_0__"


def convert(job: Job) -> None:
    """Converts every column but pandas' unnamed index."""
    # Spark's timestamps would be read as nanoseconds, which end in 2262, and 9999-12-31 is common.
    schema = {
        name: pl.Datetime("us", dtype.time_zone)
        if isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns"
        else dtype
        for name, dtype in pl.scan_parquet(sys.stdin.buffer).collect_schema().items()
    }
    downcast = pl.ScanCastOptions(datetime_cast="nanosecond-downcast")
    frame = pl.scan_parquet(sys.stdin.buffer, schema=schema, cast_options=downcast)
    write_frame(frame.drop(PANDAS_INDEX, strict=False), job.decimal)
