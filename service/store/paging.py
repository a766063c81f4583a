"""Cursor pagination, shared by the queries and the API's responses."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import BaseModel, Field

Item = TypeVar("Item")
Shown = TypeVar("Shown")


class Paging(NamedTuple):
    """Which page is wanted."""

    limit: int
    cursor: str | None = None


class Page(BaseModel, Generic[Item]):
    """One page of a list."""

    data: list[Item] = Field(description="This page's items.")
    next_cursor: str | None = Field(description="The `cursor` of the next page; null at the end.")

    def map(self, convert: Callable[[Item], Shown]) -> "Page[Shown]":
        """The same page, with each item converted."""
        return Page(data=list(map(convert, self.data)), next_cursor=self.next_cursor)

    @classmethod
    def model_parametrized_name(cls, params: tuple[Any, ...]) -> str:
        """Names the schema `ModelPage`, for example, for Swagger UI and generated clients."""
        return f"{params[0].__name__}Page"
