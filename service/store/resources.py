"""The resources that jobs make, and the queries that they all share."""

from collections.abc import Collection, Sequence
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from service.store import jobs, lookup, tables
from service.store.database import Connection
from service.store.paging import Page, Paging
from service.store.records import (
    StoredBatch,
    StoredEvaluation,
    StoredJob,
    StoredModel,
    StoredSearch,
)
from service.store.tables import now

Job = TypeVar("Job", bound=StoredJob)


class JobResource(Generic[Job]):
    """The queries for one kind of job: models, searches, evaluations or batches.

    Each kind has a table whose rows share their id with a row in `jobs`. The records that are
    returned have the columns of both.
    """

    def __init__(self, table: sa.Table, record: type[Job], kind: str, prefix: str) -> None:
        self.table, self.kind, self._record, self._prefix = table, kind, record, prefix
        state = (column for column in tables.jobs.c if column.name != "id")
        self._with_state = sa.select(table, *state).join_from(table, tables.jobs)

    def add(self, connection: Connection, **values: Any) -> str:
        """Adds a queued job with these values in its table, and returns its id."""
        job_id = jobs.add(connection, self._prefix, self.kind)
        connection.execute(self.table.insert().values(id=job_id, **values))
        return job_id

    def add_ready(self, connection: Connection, **values: Any) -> str:
        """Adds a finished resource that another job produced, such as the winner of a search."""
        job_id = self.add(connection, **values)
        done = {"status": "ready", "progress": 1, "started_at": now(), "finished_at": now()}
        connection.execute(tables.jobs.update().where(tables.jobs.c.id == job_id).values(done))
        return job_id

    def get(self, connection: Connection, reference: str) -> Job:
        """Finds a resource by its id or, if this kind has names, by its name."""
        query = self._with_state.where(lookup.matches_reference(self.table, reference))
        return lookup.one(connection, query, self._record, self.kind, reference)

    def get_all(self, connection: Connection, ids: Sequence[str]) -> list[Job]:
        """The resources with these ids, in the order given. Deleted ones are left out."""
        query = self._with_state.where(self.table.c.id.in_(ids))
        return sorted(lookup.every(connection, query, self._record), key=lambda r: ids.index(r.id))

    def page(
        self, connection: Connection, paging: Paging, status: str | None, **values: str | None
    ) -> Page[Job]:
        """One page, newest first, filtered by the status and column values that are not None."""
        query = lookup.filter_by(self._with_state, self.table, **values)
        query = lookup.filter_by(query, tables.jobs, status=status)
        # The ids are the same in both tables, but only `jobs` has an index on (status, id).
        ordered_by = tables.jobs if status else self.table
        return lookup.newest_first(connection, query, self._record, ordered_by, paging)

    def open_ids(self, connection: Connection, **values: str | None) -> list[str]:
        """The ids of the queued and running jobs that have these column values."""
        query = lookup.filter_by(self._with_state, self.table, **values)
        return list(connection.scalars(query.where(tables.jobs.c.status.in_(jobs.OPEN))))

    def existing(self, connection: Connection, ids: Collection[str]) -> list[str]:
        """Those of the ids that have not been deleted, in order."""
        query = sa.select(self.table.c.id).where(self.table.c.id.in_(list(ids)))
        return sorted(connection.scalars(query))

    def update(self, connection: Connection, job_id: str, **values: Any) -> None:
        """Sets columns in the resource's own table, leaving the job's state alone."""
        connection.execute(self.table.update().where(self.table.c.id == job_id).values(values))


MODELS = JobResource(tables.models, StoredModel, "model", "mdl")
BATCHES = JobResource(tables.batches, StoredBatch, "batch", "bat")
EVALUATIONS = JobResource(tables.evaluations, StoredEvaluation, "evaluation", "evl")
SEARCHES = JobResource(tables.searches, StoredSearch, "search", "sch")
