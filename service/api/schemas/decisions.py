"""Requests and answers about decisions."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from service.api.dependencies import PageQuery
from service.api.schemas.common import CreatedAt, Paged, Strict
from service.ml.credit.policy import Verdict
from service.ml.credit.ruling import Ruling
from service.ml.recipe import Label
from service.store.decisions import Selection


def _in_utc(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 9999:
        raise ValueError("must be from 1970 to 9998")
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _printable(text: str) -> str:
    if not (text := text.strip()) or not text.isprintable():
        raise ValueError("must be one line of text")
    return text


def _exact(given: Any) -> Any:
    if isinstance(given, float) and abs(given) >= 2**53:
        raise ValueError("has lost digits as a floating-point number; send it as a string")
    return given


Moment = Annotated[datetime, AfterValidator(_in_utc)]
Reference = Annotated[
    Label, Field(max_length=200), BeforeValidator(_exact), AfterValidator(_printable)
]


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
    reference: Annotated[str, AfterValidator(str.strip)] | None = Field(
        None, description="Only those with this reference. Default: all."
    )
    decision: Verdict | None = Field(None, description="Only those of this kind. Default: all.")

    @property
    def selection(self) -> Selection:
        return Selection(**self.model_dump(include=set(Selection._fields)))


class DecisionQuery(DecisionFilter, PageQuery):
    pass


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
