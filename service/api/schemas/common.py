"""The parts that many requests share."""

from pydantic import BaseModel, ConfigDict, Field

from service.api.dependencies import PageQuery
from service.store.records import Status


class JobQuery(PageQuery):
    """The query parameters of a list of jobs."""

    status: Status | None = Field(None, description="Only those in this state. Default: all.")


class OfModelQuery(JobQuery):
    """The query parameters of a list of jobs that each use a model."""

    model: str | None = Field(None, description="Only those of this model. Default: all.")


class Strict(BaseModel):
    """A base for requests that refuse unknown fields."""

    model_config = ConfigDict(extra="forbid")
