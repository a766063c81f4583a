"""Datasets that are made from a deployment's decisions, or from other datasets."""

import hashlib
from collections.abc import Callable
from datetime import datetime
from functools import partial

from service.errors import Conflict, Invalid, notice
from service.ml.features.labels import label_key
from service.reading import combining
from service.reading.table import Table
from service.store import blobs, sources
from service.store import datasets as stored_datasets
from service.store.decisions import Selection
from service.store.records import Source, StoredDataset
from service.store.tables import now
from service.workflows import datasets, deployments
from service.workflows.context import Context
from service.workflows.decided_table import DecidedTable
from service.workflows.decisions import deployed
from service.workflows.idempotency import IdempotencyKey, Remember, create_once


def _store(
    context: Context,
    name: str | None,
    key: IdempotencyKey | None,
    make: Callable[[], tuple[Table, list[Source]]],
    began: datetime,
) -> StoredDataset:
    """Stores the table that `make` gives, unless an erasure has overtaken it since `began`."""

    def create(remember: Remember) -> StoredDataset:
        with context.db.read() as connection:
            stored_datasets.check_name_is_free(connection, name)
        table, made_from = make()
        digest, size = hashlib.sha256(), sum(table.info.part_bytes)
        for part in table.parts:
            digest.update(part)
        with blobs.staged(context.db, table.parts) as blob_id, context.db.write() as connection:
            record = stored_datasets.add(
                connection, name, blob_id, digest.hexdigest(), size, table.info
            )
            sources.add(connection, record.id, made_from)
            remember(connection, record.id)
        # An erasure from now on names this dataset. One that came while it was read could not.
        if _has_erasure_since(context, began, made_from):
            datasets.delete(context, record.id)
            raise Conflict(
                "changed_meanwhile", "Some of its rows have just been erased. Try again."
            )
        return record

    return create_once(context, key, create, partial(datasets.get, context))


def combine(
    context: Context, references: list[str], name: str | None, key: IdempotencyKey | None
) -> StoredDataset:
    """Makes one dataset of the rows of several."""

    def make() -> tuple[Table, list[Source]]:
        records = [datasets.get(context, reference) for reference in references]
        ids = [record.id for record in records]
        if len(set(ids)) < len(ids):
            raise Invalid(
                "invalid_request", "A dataset is named twice, which would repeat its rows."
            )
        tables = [datasets.load_table(context, record) for record in records]
        titles = [record.name or record.id for record in records]
        with context.db.read() as connection:
            made_from = sources.of_datasets(connection, ids)
        return combining.combine(tables, titles, context.limits), made_from

    return _store(context, name, key, make, now())


def _has_erasure_since(context: Context, began: datetime, made_from: list[Source]) -> bool:
    with context.db.read() as connection:
        lately = (source.model_copy(update={"read_at": began}) for source in made_from)
        return any(sources.holds_erased(connection, source, Selection()) for source in lately)


def from_decisions(
    context: Context,
    selection: Selection,
    name: str | None,
    dated: bool,
    key: IdempotencyKey | None,
) -> StoredDataset:
    """Makes a dataset of the applicants that are not erased, each with any outcome."""
    began = now()

    def make() -> tuple[Table, list[Source]]:
        model = deployed(context, selection.deployment or "").champion.model
        decided = DecidedTable(context, selection, model, dated)
        window = {"since": selection.since, "until": selection.until, "read_at": began}
        source = {"deployment": selection.deployment, "last_decision_id": decided.last_id}
        history, table = deployments.history(context, selection.deployment or ""), decided.table()
        read = (
            r.policy for r in history if r.revision in {*decided.revisions, history[0].revision}
        )
        if len({label_key(policy.bad_class or "") for policy in read if policy}) > 1:
            message = (
                "`bad_class` has changed since some of these decisions, so one label may mean "
            )
            table.info.warnings.append(
                notice("other_bad_class", message + "two things. Use `since`.")
            )
        return table, [Source.model_validate(source | window)]

    return _store(context, name, key, make, began)
