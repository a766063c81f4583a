"""Requests about decisions."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from service.api.dependencies import PageQuery
from service.api.schemas.common import Strict
from service.credit.policy import Verdict
from service.ml.features.labels import Label
from service.runtime.strict import Note
from service.store.decisions import Selection


def _in_utc(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 9999:
        raise ValueError("must be from 1970 to 9998")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _printable(text: str) -> str:
    if not (text := text.strip()) or not text.isprintable():
        raise ValueError("must be one line of text")
    return text


def _exact(value: Any) -> Any:
    if isinstance(value, float) and abs(value) >= 2**53:
        raise ValueError("has lost digits as a floating-point number; send it as a string")
    return value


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
    applied_at: Moment | None = Field(
        None, description="The business date or time, in UTC unless it has a zone. Default: now."
    )


class OverrideRequest(Strict):
    """A person's final word on a decision."""

    decision: Literal["approve", "decline"] = Field(description="The final answer.")
    note: Note = Field(description="Why. It is erased with the applicant.")
    by: Reference | None = Field(None, description="Who gave it. Default: the key's name.")


class Window(Strict):
    """A period of time by which to filter decisions."""

    since: Moment | None = Field(
        None, description="From this business date or time, in UTC. Default: the start."
    )
    until: Moment | None = Field(None, description="Up to, but not at, this one. Default: the end.")


class DecisionFilter(Window):
    """The query parameters that choose which decisions to list or export."""

    deployment: str | None = Field(None, description="Only this deployment's. Default: all.")
    reference: Annotated[str, AfterValidator(str.strip)] | None = Field(
        None, description="Only those with this reference. Default: all."
    )
    decision: Verdict | None = Field(None, description="Only those of this kind. Default: all.")
    overridden: bool | None = Field(
        None, description="Only those with, or without, a person's final word. Default: all."
    )
    waiting: bool = Field(False, description="Only the referrals that wait for a final word.")
    batch: str | None = Field(None, description="Only those that it recorded. Default: all.")

    @property
    def selection(self) -> Selection:
        """The filter in the form that the store takes."""
        return Selection(**self.model_dump(include=set(Selection._fields)))


class DecisionQuery(DecisionFilter, PageQuery):
    """The query parameters of the list of decisions: a filter and a page."""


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
