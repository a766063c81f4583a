"""A file of the size and mix of the largest public lending data, with every default."""

import tempfile
import time
from contextlib import ExitStack

from benchmarks import files, services
from benchmarks.report import duration, peak_memory, show, timed
from tests.support.server import ok

GB = 10**9
PIECES, ROWS_A_PIECE = 20, 113_000


def watched(api, path):
    """The job once it has ended, and the longest time for which its progress stood still."""
    shown, since, longest = None, time.monotonic(), 0
    while not (job := ok(api.get(path)))["finished_at"]:
        if (job["stage"], job["progress"]) != shown:
            shown, since = (job["stage"], job["progress"]), time.monotonic()
        longest = max(longest, time.monotonic() - since)
        time.sleep(1)
    assert job["status"] == "ready", job["error"]
    return job, f"progress still for {longest:.0f} s at most"


def step(name, work, process):
    with peak_memory(process) as peak:
        seconds, (result, remark) = timed(work, 1)
    ours = f"{duration(seconds)}, {peak[0] / GB:.1f} GB; {remark}"
    show(name, ours, "6 GB", peak[0] / GB / 6, at_most=1)
    return result


def run():
    with ExitStack() as stack:
        file, server = (
            stack.enter_context(tempfile.TemporaryFile()),
            stack.enter_context(services.woodlot()),
        )
        for piece in range(PIECES):
            file.write(
                files.as_csv(files.lending_book(ROWS_A_PIECE, piece), include_header=not piece)
            )
        api, (lane,), child = server.api, server.slow_lanes(), server.job_children()[0]
        api.timeout, size = 3600, f"{file.tell() / GB:.2f} GB of CSV"

        def post(path, **query):
            file.seek(0)
            return api.post(path, params=query, files={"file": file})

        def train():
            return watched(api, f"/v1/models/{asked['id']}")

        def score():
            return watched(api, post("/v1/batches", model=model["id"]).headers["location"])

        dataset = step("Upload, 2.26M x 150", lambda: (ok(post("/v1/datasets"), 201), size), lane)
        asked = step(
            "Ask for a model", lambda: (ok(api.ask(dataset["id"], "y"), 202), "in the API"), lane
        )
        model = step("Train the default forest", train, child)
        stages = ", ".join(f"{name} {spent:.0f}" for name, spent in model["timings"].items())
        show("That model", f"{model['size_bytes'] / 1e6:.0f} MB; seconds: {stages}")
        assert step("Score the file, as a batch", score, child)["scored"] == dataset["rows"]
