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
    """A model in memory. `last_used` is a tick of the cache's counter, not a time."""

    id: str
    model: Model
    drift_reference: DriftReference
    artifact_bytes: int
    last_used: int = 0

    @property
    def size(self) -> int:
        """The estimated bytes in memory.

        Each class's explainer takes about as much as the model.
        """
        return self.artifact_bytes * (1 + len(self.model.explainers))


class ServingTarget(NamedTuple):
    """What an id or a name resolves to. Only a deployment has more than a `champion`."""

    champion: CachedModel
    revision: int | None = None
    policy: Policy | None = None
    challenger: CachedModel | None = None
    challenger_id: str | None = None  # Set even if that model could not be loaded.

    @property
    def models(self) -> list[CachedModel]:
        return [self.champion, self.challenger] if self.challenger else [self.champion]


class ModelCache:
    """A thread-safe, least-recently-used cache of models, by id, name or deployment name.

    `changes` counts invalidations, so that a load which overlaps one does not cache an outdated
    result. `last_changed` is what the slow lane reports to the fast lane after a change.
    """

    def __init__(self, db: Database, max_bytes: int) -> None:
        self._db, self._max_bytes = db, max_bytes
        # This dictionary is replaced and never mutated, so reading it needs no lock.
        self._served: dict[str, ServingTarget] = {}
        self._uses, self.changes = count(), 0
        self.last_changed: str | None = None
        self._changing, self._refreshing = threading.Lock(), threading.RLock()
        # Models load one at a time, so that a burst of requests does not load one twice.
        self._loading = threading.Lock()
        self.lookups: Counter[str] = Counter()

    @property
    def size(self) -> int:
        """The estimated bytes of all the models in memory."""
        return sum(cached.size for cached in _distinct(self._served))

    def __contains__(self, reference: str) -> bool:
        return reference in self._served

    def cached(self, reference: str) -> ServingTarget | None:
        """What a reference resolves to, or None if it is not in memory. Never blocks."""
        if served := self._served.get(reference):
            self.lookups["hit"] += 1
            served.champion.last_used = next(self._uses)
            if served.challenger:
                served.challenger.last_used = served.champion.last_used
        return served

    def served(self, reference: str) -> ServingTarget:
        """What a reference resolves to, loading it from the database if necessary."""
        return self.cached(reference) or self._resolve(reference)

    def get(self, reference: str) -> CachedModel:
        """The model that a reference resolves to, which for a deployment is its champion."""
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
            if already_loaded := self._served.get(record.id):
                return already_loaded.champion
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
        """Adds an entry, and evicts the least recently used models that no longer fit.

        The new entry stays however large it is. `changes` is the value of `self.changes` from
        before the entry was read.
        """
        for cached in served.models:
            cached.last_used = next(self._uses)
        with self._changing:
            if changes != self.changes:  # It may have been deleted or replaced meanwhile.
                return
            entries = self._served | {reference: served}
            kept_ids = {model.id for model in served.models}
            size = 0
            for cached in sorted(_distinct(entries), key=lambda cached: -cached.last_used):
                if (size := size + cached.size) <= self._max_bytes:
                    kept_ids.add(cached.id)
            self._served = {
                name: entry
                for name, entry in entries.items()
                if all(model.id in kept_ids for model in entry.models)
            }

    def invalidate(self, reference: str) -> None:
        """Invalidates a reference after this process has committed a change to it.

        This takes effect at once, even for loads that are under way.
        """
        with self._changing:
            self.last_changed = reference
            self.changes += 1
            self._served = {
                name: served
                for name, served in self._served.items()
                if reference not in (name, served.champion.id)
            }

    def apply_remote_change(self, reference: str) -> None:
        """Applies a change that another process has just committed, and loads its model."""
        with self._refreshing:
            with self._changing:
                self.changes += 1
            try:
                self.refresh()
            except Unavailable:
                self.invalidate(reference)
        with suppress(Refusal):
            self.served(reference)

    def refresh(self) -> None:
        """Updates every entry from the database, to pick up other processes' changes.

        An old revision goes on serving until the new one has been loaded.
        """
        with self._refreshing:
            if entries := self._served:
                self._refresh(entries)

    def _refresh(self, entries: dict[str, ServingTarget]) -> None:
        with self._db.read() as connection:
            ids = models.resolve(connection, list(entries))
            revisions = deployments.current(connection, list(entries))
        for name, served in entries.items():
            if name in revisions and _is_outdated(served, revisions[name]):
                try:
                    self._resolve(name)
                except Refusal:
                    self.invalidate(name)
            elif name not in revisions and (served.revision or ids.get(name) != served.champion.id):
                self.invalidate(name)


def _is_outdated(served: ServingTarget, revision: StoredRevision) -> bool:
    # The number alone is not enough: a deployment that is deleted and recreated restarts at 1.
    stored = revision.revision, revision.model_id, revision.challenger_id, revision.policy
    return (served.revision, served.champion.id, served.challenger_id, served.policy) != stored


def _distinct(entries: dict[str, ServingTarget]) -> list[CachedModel]:
    return list(
        {model.id: model for served in entries.values() for model in served.models}.values()
    )
