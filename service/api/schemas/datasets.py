"""Requests about datasets."""

from pydantic import BaseModel, Field

from service.api.dependencies import NAME_RULE, SEARCH_RULE, Name, PageQuery
from service.api.schemas.common import Strict
from service.api.schemas.decisions import Window
from service.reading.options import TableOptions


class Named(BaseModel):
    """The optional name of a new dataset."""

    name: Name | None = Field(None, description=NAME_RULE)


class UploadQuery(TableOptions, Named):
    """The query parameters of an upload: the dataset's name, and how to read the file."""


class DatasetQuery(PageQuery):
    """The query parameters of the list of datasets."""

    name: str | None = Field(None, description="Only the one with this name. Default: all.")
    search: str | None = Field(None, description=SEARCH_RULE)


class RowsQuery(Strict):
    """The query parameters that page through a dataset's rows."""

    limit: int = Field(50, ge=1, le=1000, description="The most rows to return.")
    cursor: int = Field(0, ge=0, le=2**53, description="The `next_cursor` of the page before.")


class DecidedRequest(Window, Named):
    """Which decisions to make a dataset of."""

    dated: bool = Field(
        False, description="Add the column `applied_at`, to validate by time. It is no feature."
    )


class CombineRequest(Named, Strict):
    """The datasets whose rows are to be put together."""

    datasets: list[str] = Field(min_length=2, max_length=100, description="Their ids or names.")
