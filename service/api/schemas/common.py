"""The parts that many requests share."""

from pydantic import BaseModel, ConfigDict, Field

from service.api.dependencies import PageQuery
from service.store.records import Status


class JobQuery(PageQuery):
    status: Status | None = Field(None, description="Only those in this state. Default: all.")


class OfModelQuery(JobQuery):
    model: str | None = Field(None, description="Only those of this model. Default: all.")


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")
