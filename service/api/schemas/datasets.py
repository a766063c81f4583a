"""Requests about datasets."""

from pydantic import BaseModel, Field

from service.api.dependencies import NAME_RULE, Name, PageQuery
from service.api.schemas.common import Strict
from service.reading.options import TableOptions


class Named(BaseModel):
    name: Name | None = Field(None, description=NAME_RULE)


class UploadQuery(TableOptions, Named):
    pass


class DatasetQuery(PageQuery):
    name: str | None = Field(None, description="Only the one with this name. Default: all.")


class RowsQuery(Strict):
    limit: int = Field(50, ge=1, le=1000, description="The most rows to return.")
    cursor: int = Field(0, ge=0, le=2**53, description="The `next_cursor` of the page before.")
