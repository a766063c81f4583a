"""Keeps recently used models in memory, so that a warm request touches no database."""

import logging
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from service.errors import Conflict, Refusal, Unavailable
from service.ml.credit.policy import Policy
from service.ml.evaluation.baseline import Baseline
from service.ml.model import Model
from service.store import blobs, deployments, models
from service.store.database import Database, Record
from service.store.resources import MODELS

log = logging.getLogger(__name__)


@dataclass
class Loaded:
    id: str
    model: Model
    baseline: Baseline
    artifact_bytes: int
    last_used: int = 0

    @property
    def size(self) -> int:
        """Each class's explainer takes about as much again as the model."""
        return self.artifact_bytes * (1 + len(self.model.explainers))


class Served(NamedTuple):
    """What an id or a name stands for. All but the first are a deployment's."""

    champion: Loaded
    revision: int | None = None
    policy: Policy | None = None
    challenger: Loaded | None = None
    challenger_id: str | None = None  # Set even if that model could not be loaded.

    @property
    def loaded(self) -> list[Loaded]:
        return [self.champion, self.challenger] if self.challenger else [self.champion]


def require_ready(record: Record) -> Record:
    if record.status == "ready":
        return record
    if record.status in ("queued", "running"):
        mend = "Wait for it with `?wait=60` on its GET."
    else:
        mend = record.error["detail"] if record.error else "Start it again."
    detail = f"The {record.kind} {record.id} is not ready: its status is {record.status}. {mend}"
    raise Conflict(f"{record.kind}_not_ready", detail)


def policy_of(revision: Record) -> Policy | None:
    return Policy(**revision.policy) if revision.policy else None


class ModelCache:
    def __init__(self, db: Database, max_bytes: int) -> None:
        self._db, self._max_bytes = db, max_bytes
        self._served: dict[str, Served] = {}  # Replaced, never changed, so reading needs no lock.
        self._uses, self.changes = count(), 0
        self.last_changed: str | None = None
        self._changing, self._refreshing = threading.Lock(), threading.RLock()
        self._loading = threading.Lock()  # One at a time: a burst must not load a model twice.
        self.lookups: Counter[str] = Counter()

    @property
    def size(self) -> int:
        return sum(loaded.size for loaded in _distinct(self._served))

    def cached(self, reference: str) -> Served | None:
        """Never blocks."""
        if served := self._served.get(reference):
            self.lookups["hit"] += 1
            served.champion.last_used = next(self._uses)
            if served.challenger:
                served.challenger.last_used = served.champion.last_used
        return served

    def served(self, reference: str) -> Served:
        return self.cached(reference) or self._resolve(reference)

    def get(self, reference: str) -> Loaded:
        return self.served(reference).champion

    def _resolve(self, reference: str) -> Served:
        changes = self.changes
        with self._db.read() as connection:
            revision = deployments.current(connection, [reference]).get(reference)
            record = revision or require_ready(MODELS.get(connection, reference))
        served = self._deployed(record) if revision else Served(self._load(record))
        self._keep(reference, served, changes)
        return served

    def _deployed(self, revision: Record) -> Served:
        champion, challenger = self.get(revision.model_id), None
        if policy := policy_of(revision):
            champion.model.explainer(champion.model.label_of(policy.bad_class))
        try:
            challenger = self.get(revision.challenger_id) if revision.challenger_id else None
        except Unavailable:
            raise
        except Refusal as refusal:  # A challenger never fails a decision.
            log.warning(
                "challenger_not_loaded",
                extra={"model": revision.challenger_id, "code": refusal.code},
            )
        return Served(champion, revision.revision, policy, challenger, revision.challenger_id)

    def _load(self, record: Record) -> Loaded:
        changes = self.changes
        with self._loading:
            if known := self._served.get(record.id):
                return known.champion
            self.lookups["miss"] += 1
            artifact = blobs.read(self._db, record.blob_id)
            with self._db.read() as connection:
                baseline = models.required_document(connection, record.id, "baseline")
            loaded = Loaded(
                record.id, Model.from_bytes(artifact), Baseline.from_bytes(baseline), len(artifact)
            )
            self._keep(record.id, Served(loaded), changes)
        return loaded

    def _keep(self, reference: str, served: Served, changes: int) -> None:
        """Drops the least recently used. The newest stays, however large it is."""
        for loaded in served.loaded:
            loaded.last_used = next(self._uses)
        with self._changing:
            if changes != self.changes:  # It may have been deleted or replaced meanwhile.
                return
            entries = self._served | {reference: served}
            kept = {own.id for own in served.loaded}
            size = 0
            for loaded in sorted(_distinct(entries), key=lambda loaded: -loaded.last_used):
                if (size := size + loaded.size) <= self._max_bytes:
                    kept.add(loaded.id)
            self._served = {
                name: entry
                for name, entry in entries.items()
                if all(own.id in kept for own in entry.loaded)
            }

    def changed(self, reference: str) -> None:
        """Makes a change that this process has committed hold at once, for loads under way too."""
        with self._changing:
            self.last_changed = reference
            self.changes += 1
            self._served = {
                name: served
                for name, served in self._served.items()
                if reference not in (name, served.champion.id)
            }

    def follow(self, reference: str) -> None:
        """Makes what another process has just committed hold here, with its model loaded."""
        with self._refreshing:
            with self._changing:
                self.changes += 1
            try:
                self.refresh()
            except Unavailable:
                self.changed(reference)
        with suppress(Refusal):
            self.served(reference)

    def refresh(self) -> None:
        """Follows other processes' changes. An old revision serves until the new one is loaded."""
        with self._refreshing:
            if known := self._served:
                self._refresh(known)

    def _refresh(self, known: dict[str, Served]) -> None:
        with self._db.read() as connection:
            ids = models.resolve(connection, list(known))
            revisions = deployments.current(connection, list(known))
        for name, served in known.items():
            if name in revisions and _is_outdated(served, revisions[name]):
                try:
                    self._resolve(name)
                except Refusal:
                    self.changed(name)
            elif name not in revisions and (served.revision or ids.get(name) != served.champion.id):
                self.changed(name)


def _is_outdated(served: Served, revision: Record) -> bool:
    # A deployment that was deleted and made again counts its revisions from 1 again.
    stored = revision.revision, revision.model_id, revision.challenger_id, policy_of(revision)
    return (served.revision, served.champion.id, served.challenger_id, served.policy) != stored


def _distinct(entries: dict[str, Served]) -> list[Loaded]:
    return list({own.id: own for served in entries.values() for own in served.loaded}.values())
