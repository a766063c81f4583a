"""What every workflow works with: the settings, the database and the queue."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import joblib
import psutil

from service.reading.options import Limits
from service.settings import Settings
from service.store import space
from service.store.database import Database
from service.store.queue import Queue
from service.workflows.keys import Keyring
from service.workflows.serving.model_cache import ModelCache


class Context:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.db = Database(settings.database_url.get_secret_value())
        self.queue = Queue(self.db)
        self.models = ModelCache(self.db, settings.model_cache_bytes)
        self.keyring = Keyring(self.db, settings)
        self.limits = limits_of(settings)
        self.wake_worker: Callable[[], None] = lambda: None  # A worker in this process sets it.

    @cached_property
    def threads(self) -> int:
        return self.settings.threads or int(joblib.cpu_count())

    @cached_property
    def job_memory(self) -> int:
        """The setting, or else nine tenths of what this machine or container has."""
        memory: int = psutil.virtual_memory().total
        with suppress(OSError, ValueError):
            memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
        return self.settings.job_memory_bytes or memory * 9 // 10

    def check_ready(self) -> None:
        self.keyring.refresh()
        self.db.check_takes_writes()
        space.check_room(self.db)

    def migrate(self) -> None:
        self.db.migrate()
        self.queue.migrate()
        space.keep_reserve(self.db)


def limits_of(settings: Settings) -> Limits:
    return Limits(
        settings.max_expanded_bytes, settings.max_columns, settings.max_classes, settings.encodings
    )
