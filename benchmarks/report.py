"""Times work, and prints one line of a Markdown table for each comparison."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

TABLE_HEAD = "| Work | Woodlot | Against | Ratio | Target | |\n|---|---|---|---|---|---|"


def timed(work, repeats=3):
    """The shortest time of a few runs, and the last result."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return min(times), result


@contextmanager
def peak_memory(process):
    """A list that comes to hold the most memory that the process had meanwhile, in bytes."""
    stop, peak = threading.Event(), [0]

    def watch():
        while not stop.wait(0.005):
            peak[0] = max(peak[0], process.memory_info().rss)

    with ThreadPoolExecutor(1) as watcher:
        watcher.submit(watch)
        try:
            yield peak
        finally:
            stop.set()


def duration(seconds):
    if seconds >= 0.9995:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{seconds * 1e6:.3g} µs"


def show(work, ours, against="", ratio=None, at_least=None, at_most=None):
    target = verdict = ""
    if at_least is not None:
        target, verdict = f"≥ {at_least:g}", "met" if ratio >= at_least else "**missed**"
    if at_most is not None:
        target, verdict = f"≤ {at_most:g}", "met" if ratio <= at_most else "**missed**"
    figure = "" if ratio is None else f"{ratio:.3g}" if ratio < 1000 else f"{ratio:.0f}"
    print(f"| {work} | {ours} | {against} | {figure} | {target} | {verdict} |", flush=True)
