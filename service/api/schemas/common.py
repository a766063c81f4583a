"""The parts that many answers share."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from service.api.dependencies import PageQuery
from service.errors import Notice

Status = Literal["queued", "running", "ready", "failed", "cancelled"]
Warnings = Annotated[list[Notice], Field(description="What a careful user would want to know.")]
CreatedAt = Annotated[datetime, Field(description="When it was made, in UTC.")]


class Paged(BaseModel):
    next_cursor: str | None = Field(description="The `cursor` of the next page; null at the end.")


class JobError(BaseModel):
    """Why long work failed."""

    code: str = Field(description="A stable name for this kind of failure.")
    detail: str = Field(description="The cause, and how to mend it.")


class LongWork(BaseModel):
    id: str = Field(description="Its id. Ids sort by time.")
    status: Status = Field(description="`queued` and `running` go on; the others are final.")
    progress: float = Field(description="How much is done, from 0 to 1.")
    stage: str | None = Field(description="What it is doing now.")
    error: JobError | None = Field(description="Why it failed, if it did.")
    created_at: CreatedAt
    started_at: datetime | None = Field(description="When its latest try began.")
    finished_at: datetime | None = Field(description="When it ended.")


class LongWorkQuery(PageQuery):
    status: Status | None = Field(None, description="Only those in this state. Default: all.")


class OfModelQuery(LongWorkQuery):
    model: str | None = Field(None, description="Only those of this model. Default: all.")


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")
