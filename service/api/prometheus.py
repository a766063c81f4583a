"""Prometheus metrics. Several API processes combine theirs through files in a shared folder."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import prometheus_client as prometheus
import psutil
from prometheus_client import multiprocess
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from service.workflows import jobs
from service.workflows.context import Context

# The name of the environment variable that holds the folder's path.
SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
CONTENT_TYPE = prometheus.CONTENT_TYPE_LATEST
_LATENCY_BUCKETS = (0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)

_process_registry = prometheus.CollectorRegistry()
_latency = prometheus.Histogram(
    "woodlot_request_seconds",
    "Time to answer.",
    ["method", "route", "status"],
    buckets=_LATENCY_BUCKETS,
    registry=_process_registry,
)
_lookups = prometheus.Counter(
    "woodlot_model_cache_lookups",
    "Models found in memory (hit) or loaded (miss).",
    ["result"],
    registry=_process_registry,
)
_cache_bytes = prometheus.Gauge(
    "woodlot_model_cache_bytes",
    "Models held in memory.",
    registry=_process_registry,
    multiprocess_mode="livesum",
)


@cache
def latency(method: str, route: str, status: int) -> prometheus.Histogram:
    """The histogram of response times for these labels."""
    return _latency.labels(method, route, status)


def note_cache_use(context: Context) -> None:
    """Moves the model cache's hit and miss counts into the metrics, and records its size."""
    for result in ("hit", "miss"):
        _lookups.labels(result).inc(context.models.lookups.pop(result, 0))
    _cache_bytes.set(context.models.size)


class _JobCollector(Collector):
    """Counts jobs in the database, so that every process reports the same figures."""

    def __init__(self, context: Context) -> None:
        self._counts = jobs.counts(context)

    def collect(self) -> Iterator[Metric]:
        jobs = GaugeMetricFamily("woodlot_jobs", "Jobs, by state.", labels=["kind", "status"])
        for kind, status, count in self._counts:
            jobs.add_metric([kind, status], count)
        yield jobs
        waiting = sum(count for _, status, count in self._counts if status == "queued")
        yield GaugeMetricFamily("woodlot_queue_depth", "Jobs waiting for a worker.", waiting)


def _forget_dead_processes(folder: str) -> None:
    """Drops dead processes' gauges, since they hold no models. Their counters are kept."""
    for file in Path(folder).glob("gauge_live*.db"):
        if not psutil.pid_exists(pid := int(file.stem.rpartition("_")[2])):
            with suppress(FileNotFoundError):  # Another process was quicker.
                multiprocess.mark_process_dead(pid, folder)  # type: ignore[no-untyped-call]


def exposition(context: Context) -> bytes:
    """All the metrics, in Prometheus's text format."""
    note_cache_use(context)
    registry = prometheus.CollectorRegistry()
    registry.register(_JobCollector(context))
    if folder := os.environ.get(SHARED_FOLDER):
        _forget_dead_processes(folder)
        multiprocess.MultiProcessCollector(registry, folder)  # type: ignore[no-untyped-call]
    else:
        registry.register(_process_registry)
    return prometheus.generate_latest(registry)
