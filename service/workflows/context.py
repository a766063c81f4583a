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
    """The settings and shared resources of one process, which are passed to every workflow."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.db = Database(settings.database_url.get_secret_value())
        self.queue = Queue(self.db)
        self.models = ModelCache(self.db, settings.model_cache_bytes)
        self.keyring = Keyring(self.db, settings)
        self.limits = limits_of(settings)
        # Called when a job is queued. A worker or the slow lane replaces this default.
        self.wake_worker: Callable[[], None] = lambda: None

    @cached_property
    def threads(self) -> int:
        """How many threads a computation may use: the setting, or else one for each core."""
        return self.settings.threads or int(joblib.cpu_count())

    @cached_property
    def job_memory(self) -> int:
        """The bytes that a job may use: the setting, or else 90% of the machine or container."""
        memory: int = psutil.virtual_memory().total
        with suppress(OSError, ValueError):
            memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
        return self.settings.job_memory_bytes or memory * 9 // 10

    def check_ready(self) -> None:
        """Raises unless the database is reachable, is writable and has room."""
        self.keyring.refresh()
        self.db.check_takes_writes()
        space.check_room(self.db)

    def migrate(self) -> None:
        """Brings Woodlot's and the queue's tables up to date, and reserves some disk space."""
        self.db.migrate()
        self.queue.migrate()
        space.keep_reserve(self.db)


def limits_of(settings: Settings) -> Limits:
    """The settings that the table reader and training need, in the form that they take."""
    return Limits(
        settings.max_expanded_bytes, settings.max_columns, settings.max_classes, settings.encodings
    )
