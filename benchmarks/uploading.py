"""Clean files of 100 MB: uploading them beside pandas, and scoring them beside LightGBM."""

import io
from concurrent.futures import ThreadPoolExecutor

import lightgbm
import pandas as pd
import polars as pl

from benchmarks import files, services
from benchmarks.report import duration, peak_memory, show, timed
from service.workflows.demo_data import EXAMPLE_ROW

MB = 10**6
TREES = 100


def first_megabytes(content, size):
    return content[: content.rindex(b"\n", 0, size * MB) + 1]


def shapes():
    loans = files.loans()
    streets = loans.with_columns(pl.format("{}, {}", "purpose", "housing").alias("purpose"))
    yield "Loans, 12 columns", files.as_csv(loans)
    yield "Loans, with quoted commas", files.as_csv(streets)
    yield "Short numbers, 11 columns", files.as_csv(files.short_numbers(2_500_000), null_value="NA")
    yield "Decimals, 40 columns", files.as_csv(files.decimals())
    yield "Decimals, 2,000 columns", files.as_csv(files.decimals(6_800, 2_000))
    yield "Unrounded floats, 40 columns", files.as_csv(files.unrounded())
    yield "A lending book, 150 columns", files.as_csv(files.lending_book(130_000))


def read_csv(content):
    return pd.read_csv(io.BytesIO(content), low_memory=False)


def upload(api, name, content):
    seconds, _ = timed(lambda: api.upload(content), 2)
    pandas, _ = timed(lambda: read_csv(content), 2)
    against = f"pandas.read_csv {duration(pandas)}"
    show(f"{name}: upload", duration(seconds), against, seconds / pandas, at_most=3)
    return seconds


def as_parquet(api, name, content, as_csv):
    pl.read_csv(content, null_values="NA", infer_schema_length=None).write_parquet(
        file := io.BytesIO()
    )
    seconds, _ = timed(lambda: api.upload(file.getvalue()), 1)
    show(
        f"{name}: as Parquet",
        duration(seconds),
        f"CSV {duration(as_csv)}",
        seconds / as_csv,
        at_most=1,
    )


def batch(api, name, content):
    sample = first_megabytes(content, 10)
    params = {"n_estimators": TREES, "early_stopping": False}
    model = api.train(api.upload(sample)["id"], "y", algorithm="gradient_boosting", params=params)
    names, training = [feature["name"] for feature in model["features"]], read_csv(sample)

    def features(frame):
        texts = frame[names].select_dtypes(exclude="number")
        return frame[names].astype(dict.fromkeys(texts, "category"))

    rival = lightgbm.LGBMClassifier(n_estimators=TREES, verbose=-1).fit(
        features(training), training["y"]
    )

    def by_hand():
        return pd.DataFrame(rival.predict_proba(features(read_csv(content)))).to_csv()

    seconds, (done, _) = timed(lambda: api.batch(model["id"], content), 1)
    assert done["scored"] == done["rows"]
    theirs, _ = timed(by_hand, 1)
    show(
        f"{name}: batch",
        duration(seconds),
        f"pandas and LightGBM {duration(theirs)}",
        theirs / seconds,
        2,
    )


def costs(server, content):
    """The memory of an upload, how its time grows, and how it slows a score."""
    api, (process,) = server.api, server.slow_lanes()
    before = process.memory_info().rss
    with peak_memory(process) as peak:
        seconds, _ = timed(lambda: api.upload(content), 1)
    added = peak[0] - before
    show("An upload's memory", f"+{added / MB:.0f} MB", "the file", added / len(content), at_most=6)
    tenth, _ = timed(lambda: api.upload(first_megabytes(content, 10)))
    show("Its growth", duration(seconds), f"10 MB {duration(tenth)}", seconds / tenth, at_most=13)
    url, body = f"{server.url}/v1/models/demo/predict_proba", {"rows": [EXAMPLE_ROW]}
    idle = services.load(url, body, 1, seconds=2)
    with ThreadPoolExecutor(1) as background:
        background.submit(api.upload, content)
        busy = services.load(url, body, 1, seconds=max(int(seconds), 1))
    ours = f"median {duration(busy.median)}, p99 {duration(busy.p99)}"
    show("One row meanwhile", ours, f"idle {duration(idle.median)}, {duration(idle.p99)}")


def run():
    with services.woodlot("--demo") as server:
        for number, (name, content) in enumerate(shapes()):
            content = first_megabytes(content, 100)
            if number == 0:
                costs(server, content)
            as_parquet(server.api, name, content, upload(server.api, name, content))
            batch(server.api, name, content)
