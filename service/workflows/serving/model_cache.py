"""Keeps recently used models in memory, so that a warm request touches no database."""

import logging
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from service.credit.policy import Policy
from service.errors import Refusal, Unavailable
from service.ml.evaluation.drift_reference import DriftReference
from service.ml.model import Model
from service.store import blobs, deployments, models
from service.store.database import Database
from service.store.records import StoredModel, StoredRevision
from service.store.resources import MODELS

log = logging.getLogger(__name__)


@dataclass
class CachedModel:
    id: str
    model: Model
    drift_reference: DriftReference
    artifact_bytes: int
    last_used: int = 0

    @property
    def size(self) -> int:
        """Each class's explainer takes about as much again as the model."""
        return self.artifact_bytes * (1 + len(self.model.explainers))


class ServingTarget(NamedTuple):
    """What an id or a name stands for. All but the first are a deployment's."""

    champion: CachedModel
    revision: int | None = None
    policy: Policy | None = None
    challenger: CachedModel | None = None
    challenger_id: str | None = None  # Set even if that model could not be loaded.

    @property
    def models(self) -> list[CachedModel]:
        return [self.champion, self.challenger] if self.challenger else [self.champion]


class ModelCache:
    def __init__(self, db: Database, max_bytes: int) -> None:
        self._db, self._max_bytes = db, max_bytes
        self._served: dict[
            str, ServingTarget
        ] = {}  # Replaced, never changed, so reading needs no lock.
        self._uses, self.changes = count(), 0
        self.last_changed: str | None = None
        self._changing, self._refreshing = threading.Lock(), threading.RLock()
        self._loading = threading.Lock()  # One at a time: a burst must not load a model twice.
        self.lookups: Counter[str] = Counter()

    @property
    def size(self) -> int:
        return sum(cached.size for cached in _distinct(self._served))

    def __contains__(self, reference: str) -> bool:
        return reference in self._served

    def cached(self, reference: str) -> ServingTarget | None:
        """Never blocks."""
        if served := self._served.get(reference):
            self.lookups["hit"] += 1
            served.champion.last_used = next(self._uses)
            if served.challenger:
                served.challenger.last_used = served.champion.last_used
        return served

    def served(self, reference: str) -> ServingTarget:
        return self.cached(reference) or self._resolve(reference)

    def get(self, reference: str) -> CachedModel:
        return self.served(reference).champion

    def _resolve(self, reference: str) -> ServingTarget:
        changes = self.changes
        with self._db.read() as connection:
            revision = deployments.current(connection, [reference]).get(reference)
            record = revision or MODELS.get(connection, reference).require_ready()
        if isinstance(record, StoredRevision):
            served = self._deployed(record)
        else:
            served = ServingTarget(self._load(record))
        self._keep(reference, served, changes)
        return served

    def _deployed(self, revision: StoredRevision) -> ServingTarget:
        champion, challenger = self.get(revision.model_id), None
        if policy := revision.policy:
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
        return ServingTarget(
            champion, revision.revision, policy, challenger, revision.challenger_id
        )

    def _load(self, record: StoredModel) -> CachedModel:
        changes = self.changes
        with self._loading:
            if known := self._served.get(record.id):
                return known.champion
            self.lookups["miss"] += 1
            artifact = blobs.read(self._db, record.blob_id)
            with self._db.read() as connection:
                drift_reference = models.required_document(
                    connection, record.id, models.DRIFT_REFERENCE
                )
            cached = CachedModel(
                record.id,
                Model.from_bytes(artifact),
                DriftReference.from_bytes(drift_reference),
                len(artifact),
            )
            self._keep(record.id, ServingTarget(cached), changes)
        return cached

    def _keep(self, reference: str, served: ServingTarget, changes: int) -> None:
        """Drops the least recently used. The newest stays, however large it is."""
        for cached in served.models:
            cached.last_used = next(self._uses)
        with self._changing:
            if changes != self.changes:  # It may have been deleted or replaced meanwhile.
                return
            entries = self._served | {reference: served}
            kept = {own.id for own in served.models}
            size = 0
            for cached in sorted(_distinct(entries), key=lambda cached: -cached.last_used):
                if (size := size + cached.size) <= self._max_bytes:
                    kept.add(cached.id)
            self._served = {
                name: entry
                for name, entry in entries.items()
                if all(own.id in kept for own in entry.models)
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

    def _refresh(self, known: dict[str, ServingTarget]) -> None:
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


def _is_outdated(served: ServingTarget, revision: StoredRevision) -> bool:
    # A deployment that was deleted and made again counts its revisions from 1 again.
    stored = revision.revision, revision.model_id, revision.challenger_id, revision.policy
    return (served.revision, served.champion.id, served.challenger_id, served.policy) != stored


def _distinct(entries: dict[str, ServingTarget]) -> list[CachedModel]:
    return list({own.id: own for served in entries.values() for own in served.models}.values())
