"""Queries on deployments and their revisions, which are never changed once written."""

from collections.abc import Collection

import sqlalchemy as sa

from service.errors import Conflict
from service.store import lookup, names
from service.store.database import Connection
from service.store.paging import Page, Paging
from service.store.records import RevisionContent, StoredRevision
from service.store.tables import decisions, deployments, revisions

_REVISIONS = sa.select(revisions, deployments.c.id).join_from(deployments, revisions)
_CURRENT = _REVISIONS.where(revisions.c.revision == deployments.c.revision)


def current(connection: Connection, wanted: Collection[str]) -> dict[str, StoredRevision]:
    """The latest revision of each named deployment, by name. Unknown names are left out."""
    query = _CURRENT.where(deployments.c.name.in_(list(filter(lookup.can_be_stored, wanted))))
    return {record.name: record for record in lookup.every(connection, query, StoredRevision)}


def get(connection: Connection, name: str) -> StoredRevision:
    """The latest revision of a deployment. Raises `NotFound` if there is no such deployment."""
    return lookup.one(
        connection,
        lookup.filter_by(_CURRENT, deployments, name=name),
        StoredRevision,
        "deployment",
        name,
    )


def id_of(connection: Connection, name: str) -> str | None:
    """The id of the deployment that has this name now, if any."""
    found: str | None = connection.scalar(
        sa.select(deployments.c.id).where(deployments.c.name == name)
    )
    return found


def page(connection: Connection, paging: Paging, search: str | None) -> Page[StoredRevision]:
    """One page of deployments, newest first, each as its latest revision."""
    query = lookup.search(_CURRENT, deployments, search)
    return lookup.newest_first(connection, query, StoredRevision, deployments, paging)


def history(connection: Connection, name: str) -> list[StoredRevision]:
    """All the revisions of a deployment, newest first."""
    query = _REVISIONS.where(revisions.c.name == get(connection, name).name)
    return lookup.every(connection, query.order_by(revisions.c.revision.desc()), StoredRevision)


def add_revision(
    connection: Connection, name: str, after: int, content: RevisionContent
) -> StoredRevision:
    """Adds the revision that follows number `after`, which is 0 for a new deployment.

    Raises `Conflict` if `after` is no longer the latest revision.
    """
    if after == 0:
        names.take(connection, name)
        connection.execute(
            deployments.insert().values(id=lookup.new_id("dep"), name=name, revision=1)
        )
    changed = Conflict(
        "changed_meanwhile", "The deployment or its model has just changed. Try again."
    )
    with lookup.on_conflict(changed):
        connection.execute(
            revisions.insert().values(name=name, revision=after + 1, **dict(content))
        )
    connection.execute(
        deployments.update().where(deployments.c.name == name).values(revision=after + 1)
    )
    return get(connection, name)


def using_model(connection: Connection, model_id: str) -> list[str]:
    """The names of the deployments with this model as champion or challenger in any revision."""
    uses = (revisions.c.model_id == model_id) | (revisions.c.challenger_id == model_id)
    return list(connection.scalars(sa.select(revisions.c.name).where(uses).distinct()))


def delete(connection: Connection, name: str) -> None:
    """Deletes a deployment with its revisions. Refuses if it has made any decision."""
    in_use = Conflict("in_use", "The deployment has made decisions, and their record needs it.")
    its_decisions = sa.select(decisions.c.id).where(
        decisions.c.deployment == get(connection, name).name
    )
    if connection.scalar(its_decisions.limit(1)):
        raise in_use
    with lookup.on_conflict(in_use):
        names.release(connection, name)
