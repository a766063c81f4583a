"""Queries that rank models by their held-out AUC, within each dataset and target."""

from typing import Any, NamedTuple

import sqlalchemy as sa
from pydantic import BaseModel, Field

from service.store import lookup
from service.store.database import Connection
from service.store.facts import ModelFacts
from service.store.lookup import as_stored
from service.store.paging import Page, Paging
from service.store.tables import datasets, jobs, models


class ModelFilter(NamedTuple):
    """Which models to rank. A field that is None matches all."""

    dataset_id: str | None = None
    target: str | None = None
    algorithm: str | None = None
    status: str | None = None
    search: str | None = None

    def narrow(self, query: lookup.Query) -> lookup.Query:
        """Adds this filter's conditions to a query on the models table."""
        if self.status:
            query = query.where(
                models.c.id.in_(lookup.filter_by(sa.select(jobs.c.id), jobs, status=self.status))
            )
        return lookup.filter_by(
            lookup.search(query, models, self.search),
            models,
            dataset_id=self.dataset_id,
            target=self.target and as_stored(self.target),
            algorithm=self.algorithm,
        )


class Contest(BaseModel):
    """A dataset and a target that have models."""

    dataset: str = Field(description="The dataset's id.")
    dataset_name: str | None = Field(description="Its name, if it has one.")
    target: str = Field(description="The column that is predicted.")
    count: int = Field(description="How many models match.")
    newest: str = Field(description="The id of the newest of them.")


def ranking_columns(target: str, facts: ModelFacts) -> dict[str, Any]:
    """The values that place a model in its leaderboard. Write them whenever `facts` is written."""
    return {"target": as_stored(target), "auc": facts.metrics and facts.metrics.auc}


def contests(connection: Connection, paging: Paging, chosen: ModelFilter) -> Page[Contest]:
    """One page of datasets and targets, starting with the one whose model is the newest."""
    newest = sa.func.max(models.c.id)
    grouped = sa.select(
        models.c.dataset_id.label("dataset"),
        models.c.target,
        sa.func.count().label("count"),
        newest.label("newest"),
    ).group_by(models.c.dataset_id, models.c.target)
    if paging.cursor:
        grouped = grouped.having(newest < paging.cursor)
    page = chosen.narrow(grouped).order_by(newest.desc()).limit(paging.limit + 1).subquery()
    named = sa.select(page, datasets.c.name.label("dataset_name")).join_from(
        page, datasets, datasets.c.id == page.c.dataset
    )
    found = lookup.every(connection, named.order_by(page.c.newest.desc()), Contest)
    next_cursor = found[paging.limit - 1].newest if len(found) > paging.limit else None
    return Page(data=found[: paging.limit], next_cursor=next_cursor)


def best_ids(connection: Connection, chosen: ModelFilter, skip: int, count: int) -> list[str]:
    """Models' ids from the highest AUC down. Those that have none come last, newest first."""
    ranked = chosen.narrow(sa.select(models.c.id)).order_by(
        models.c.auc.desc().nulls_last(), models.c.id.desc()
    )
    return list(connection.scalars(ranked.offset(skip).limit(count)))
