"""Requests and answers about deployments and decisions."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from service.api.dependencies import PageQuery
from service.api.schemas.common import CreatedAt, Paged
from service.ml.credit.policy import Policy, Ruling, Verdict
from service.ml.recipe import Label
from service.store.database import Record
from service.store.decisions import Selection


def _in_utc(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 9999:
        raise ValueError("must be from 1970 to 9998")
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _printable(text: str) -> str:
    if not text.isprintable() or not text.strip():
        raise ValueError("must be one line of text")
    return text.strip()


Moment = Annotated[datetime, AfterValidator(_in_utc)]
Reference = Annotated[Label, Field(max_length=200), AfterValidator(_printable)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Deployment(BaseModel):
    """One revision of a deployment. It never changes."""

    name: str = Field(description="The deployment's name. It works wherever a model's does.")
    revision: int = Field(description="Counts from 1.")
    model: str = Field(description="The id of the model that answers.")
    challenger: str | None = Field(description="The id of the model scored in its shadow.")
    policy: Policy | None = Field(description="With every default filled in.")
    forced: bool = Field(description="Whether it was promoted by force.")
    restores: int | None = Field(description="The revision that it repeats, if it is a rollback.")
    key_id: str | None = Field(description="The id of the key that made it.")
    created_at: CreatedAt

    @classmethod
    def of(cls, record: Record) -> Self:
        return cls(**record._mapping, model=record.model_id, challenger=record.challenger_id)


class DeploymentPage(Paged):
    """Deployments or revisions, newest first."""

    data: list[Deployment] = Field(description="This page's.")


class RevisionQuery(Strict):
    limit: int = Field(50, ge=1, le=1000, description="The most revisions to return.")
    cursor: int | None = Field(
        None, ge=1, description="The `next_cursor` of the page before. Default: none."
    )


class Application(Strict):
    """An applicant to decide on."""

    reference: Reference | None = Field(
        None, description="The lender's own id, by which outcomes are matched. Default: none."
    )
    applicant: dict[str, Any] = Field(
        description="A row, as for `predict_proba`. It is stored whole, other fields too."
    )


class Identity(BaseModel):
    id: str = Field(description="The decision's id. Ids sort by time.")
    reference: str | None = Field(description="The lender's own id.")
    deployment: str = Field(description="The deployment that made it.")
    revision: int = Field(description="Its revision at the time.")
    model: str = Field(description="The id of the model that made it.")
    created_at: CreatedAt


class Decision(Ruling, Identity):
    """A decision. Its record was on disk before this answer left."""

    @classmethod
    def of(cls, record: Mapping[Any, Any]) -> Self:
        return cls.model_validate({**record, "model": record["model_id"]})


class Shadow(BaseModel):
    """What the challenger made of the same applicant."""

    model: str = Field(description="The challenger's id.")
    probability: float | None = Field(description="Of the bad class; null if it could not score.")


class DecisionRecord(Decision):
    """A decision, with all that was recorded."""

    applicant: dict[str, Any] | None = Field(description="As it was sent; null once erased.")
    key_id: str | None = Field(description="The id of the key that asked for it.")
    challenger: Shadow | None = Field(description="If the revision had one.")
    outcome: str | None = Field(description="What happened later, once it is known.")
    erased_at: datetime | None = Field(description="When the applicant's values were erased.")

    @classmethod
    def of(cls, record: Mapping[Any, Any]) -> Self:
        shadow = {"model": record["challenger_id"], "probability": record["challenger_probability"]}
        applicant = record["applicant"] and json.loads(record["applicant"])
        return super().of(
            {**record, "applicant": applicant, "challenger": shadow["model"] and shadow}
        )


class DecisionPage(Paged):
    """Decisions, newest first."""

    data: list[DecisionRecord] = Field(description="This page's decisions.")


class Window(Strict):
    since: Moment | None = Field(
        None, description="From this date or time, in UTC. Default: the start."
    )
    until: Moment | None = Field(None, description="Up to, but not at, this one. Default: now.")


class DecisionFilter(Window):
    deployment: str | None = Field(None, description="Only this deployment's. Default: all.")
    reference: str | None = Field(None, description="Only those with this reference. Default: all.")
    decision: Verdict | None = Field(None, description="Only those of this kind. Default: all.")

    @property
    def selection(self) -> Selection:
        return Selection(**self.model_dump(include=set(Selection._fields)))


class DecisionQuery(DecisionFilter, PageQuery):
    pass


class MonitoringQuery(Window):
    model: str | None = Field(
        None, description="Whose drift and performance. Default: the present model's."
    )
    by: str | None = Field(
        None,
        max_length=200,
        description="A field of the applicants, to give rates by. Default: none.",
    )


class Erasure(Strict):
    """Whose inputs to erase: give `reference`, `before` or both."""

    reference: Reference | None = Field(None, description="Those with this reference.")
    before: Moment | None = Field(None, description="Those made before this date or time.")
    deployment: str | None = Field(None, description="Only this deployment's. Default: all.")

    @model_validator(mode="after")
    def _is_not_everything(self) -> Self:
        if self.reference is None and self.before is None:
            raise ValueError("give `reference` or `before`")
        return self


class Erased(BaseModel):
    """What an erasure did."""

    erased: int = Field(description="The decisions whose inputs were removed just now.")


class Outcome(Strict):
    """What became of one loan."""

    reference: Reference = Field(description="As given with its decision.")
    label: Label | None = Field(description="One of the model's classes; null is passed over.")


class Outcomes(Strict):
    """What became of some loans."""

    outcomes: list[Outcome] = Field(min_length=1, description="One for each reference.")
