"""Requests and answers about searches."""

from typing import Self

from pydantic import ConfigDict, Field

from service.api.schemas.common import LongWork, Paged, Warnings
from service.api.schemas.models import Origin
from service.ml.algorithms.base import Choice
from service.ml.candidates import SearchRecipe
from service.ml.search import Entry
from service.store.database import Record


class SearchRequest(SearchRecipe, Origin):
    """What to search for. Only `dataset` and `target` are required."""

    @property
    def search_recipe(self) -> SearchRecipe:
        return SearchRecipe(**{name: getattr(self, name) for name in SearchRecipe.model_fields})


class Search(SearchRequest, LongWork):
    """A search: its request with every default filled in and, once it is ready, what it found."""

    model_config = ConfigDict(extra="ignore", strict=False)

    chosen: list[Choice] = Field([], description="What the request left open, and what was taken.")
    leaderboard: list[Entry] | None = Field(None, description="The best first.")
    best_model: str | None = Field(None, description="The id of the winner, ready to deploy.")
    warnings: Warnings

    @classmethod
    def of(cls, record: Record) -> Self:
        origin = {"dataset": record.dataset_id, "name": record.model_name}
        return cls.model_validate({**record._mapping, **record.recipe, **record.facts, **origin})


class SearchPage(Paged):
    """Searches, newest first."""

    data: list[Search] = Field(description="This page's searches.")
