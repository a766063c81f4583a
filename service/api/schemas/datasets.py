"""Requests and answers about datasets."""

from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, Field

from service.api.dependencies import NAME_RULE, Name, PageQuery
from service.api.schemas.common import CreatedAt, Paged, Strict, Warnings
from service.ml.data.columns import Column
from service.ml.data.options import ReadAs, TableOptions
from service.store.database import Record


class Named(BaseModel):
    name: Name | None = Field(None, description=NAME_RULE)


class UploadQuery(TableOptions, Named):
    pass


class DatasetQuery(PageQuery):
    name: str | None = Field(None, description="Only the one with this name. Default: all.")


class RowsQuery(Strict):
    limit: int = Field(50, ge=1, le=1000, description="The most rows to return.")
    cursor: int = Field(0, ge=0, le=2**53, description="The `next_cursor` of the page before.")


class Dataset(BaseModel):
    """An uploaded table."""

    id: str = Field(description="Its id. Ids sort by time.")
    name: str | None = Field(description="Its name, if it was given one.")
    rows: int = Field(description="The rows of data, without the header and empty rows.")
    sha256: str = Field(description="The checksum of the file as it was sent.")
    size: int = Field(description="The file's size in bytes.")
    read_as: ReadAs = Field(description="What was decided about the file.")
    columns: list[Column] = Field(description="Each column's type and summary.")
    warnings: Warnings
    created_at: CreatedAt
    erased_at: datetime | None = Field(description="When its rows were erased, if they were.")

    @classmethod
    def of(cls, record: Record) -> Self:
        return cls.model_validate({**record._mapping, **record.info})


class DatasetPage(Paged):
    """Datasets, newest first."""

    data: list[Dataset] = Field(description="This page's datasets.")


class RowPage(Paged):
    """Rows of a dataset, in the file's order."""

    data: list[dict[str, Any]] = Field(description="One object a row; null is missing.")
