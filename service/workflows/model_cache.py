"""Keeps recently used models in memory, so that a warm request touches no database."""

import threading
from dataclasses import dataclass
from itertools import count

from service.errors import Conflict
from service.ml.model import Model
from service.store import blobs, models
from service.store.database import Database, Record
from service.store.resources import MODELS


@dataclass
class Loaded:
    id: str
    model: Model
    size: int
    last_used: int = 0


def require_ready(record: Record) -> Record:
    if record.status == "ready":
        return record
    if record.status in ("queued", "running"):
        mend = "Wait for it with `?wait=60` on its GET."
    else:
        mend = record.error["detail"] if record.error else "Start it again."
    detail = f"The {record.kind} {record.id} is not ready: its status is {record.status}. {mend}"
    raise Conflict(f"{record.kind}_not_ready", detail)


class ModelCache:
    def __init__(self, db: Database, max_bytes: int) -> None:
        self._db, self._max_bytes = db, max_bytes
        self._by_reference: dict[str, Loaded] = {}
        self._uses = count()
        self._changes = 0
        self._changing = threading.Lock()
        self._loading = threading.Lock()  # One at a time: a burst must not load a model twice.

    def cached(self, reference: str) -> Loaded | None:
        """Never blocks."""
        if loaded := self._by_reference.get(reference):
            loaded.last_used = next(self._uses)
        return loaded

    def get(self, reference: str) -> Loaded:
        if loaded := self.cached(reference):
            return loaded
        changes = self._changes
        with self._db.read() as connection:
            record = require_ready(MODELS.get(connection, reference))
        with self._loading:
            if (loaded := self.cached(record.id)) is None:
                artifact = blobs.read(self._db, record.blob_id)
                loaded = Loaded(record.id, Model.from_bytes(artifact), len(artifact))
            loaded.last_used = next(self._uses)
            with self._changing:
                if changes == self._changes:  # Else it may have been deleted meanwhile.
                    self._by_reference = self._within_budget(
                        self._by_reference | {record.id: loaded, reference: loaded}
                    )
        return loaded

    def _within_budget(self, entries: dict[str, Loaded]) -> dict[str, Loaded]:
        """Without the least recently used. The newest stays, however large it is."""
        by_id = {loaded.id: loaded for loaded in entries.values()}
        kept: set[str] = set()
        size = 0
        for loaded in sorted(by_id.values(), key=lambda loaded: -loaded.last_used):
            size += loaded.size
            if size <= self._max_bytes or not kept:
                kept.add(loaded.id)
        return {reference: loaded for reference, loaded in entries.items() if loaded.id in kept}

    def changed(self) -> None:
        """Makes a change committed by this process hold at once, for loads under way too."""
        with self._changing:
            self._changes += 1
        self.refresh()

    def refresh(self) -> None:
        """Forgets every id or name that no longer stands for the model which it did."""
        if not (known := self._by_reference):
            return
        with self._db.read() as connection:
            current = models.resolve(connection, list(known))
        stale = {name for name, loaded in known.items() if current.get(name) != loaded.id}
        if stale:
            with self._changing:
                self._by_reference = {
                    name: loaded for name, loaded in self._by_reference.items() if name not in stale
                }
