"""Uploading clean CSV files: time, memory, growth, and scoring meanwhile."""

import io
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import polars as pl

from benchmarks import data, services
from benchmarks.report import duration, peak_memory, show, timed
from service.workflows.demo_data import EXAMPLE_ROW, generate_loans

MB = 10**6


def first_megabytes(content, size):
    return content[: content.rindex(b"\n", 0, size * MB) + 1]


def measure(name, content):
    small, large = first_megabytes(content, 10), first_megabytes(content, 100)
    with services.woodlot("--demo") as server:
        (process,) = server.slow_lanes()
        before = process.memory_info().rss
        with peak_memory(process) as peak:
            server.api.upload(large)
        added = peak[0] - before
        seconds, _ = timed(lambda: server.api.upload(large), 2)
        tenth, _ = timed(lambda: server.api.upload(small))
        url, body = f"{server.url}/v1/models/demo/predict_proba", {"rows": [EXAMPLE_ROW]}
        idle = services.load(url, body, 1, seconds=2)
        with ThreadPoolExecutor(1) as background:
            background.submit(server.api.upload, large)
            busy = services.load(url, body, 1, seconds=max(int(seconds), 1))
    pandas, _ = timed(lambda: pd.read_csv(io.BytesIO(large)))
    work = f"100 MB, {name}"
    show(
        work, duration(seconds), f"pandas.read_csv {duration(pandas)}", seconds / pandas, at_most=8
    )
    show(f"{work}: memory", f"+{added / MB:.0f} MB", "the file", added / len(large), at_most=6)
    show(
        f"{work}: growth",
        duration(seconds),
        f"10 MB {duration(tenth)}",
        seconds / tenth,
        at_most=13,
    )
    ours = f"median {duration(busy.median)}, p99 {duration(busy.p99)}"
    show(f"{work}: one row meanwhile", ours, f"idle {duration(idle.median)}, {duration(idle.p99)}")


def run():
    loans = generate_loans(1_500_000)
    measure("loans", loans.write_csv().encode())
    measure("loans, quoted", loans.write_csv(quote_style="non_numeric").encode())
    streets = loans.with_columns(pl.format("{}, {}", "purpose", "housing").alias("purpose"))
    measure("loans, a comma in a cell of each row", streets.write_csv().encode())
    measure("40 decimals", pl.DataFrame(data.generated(360_000)[0]).write_csv().encode())
