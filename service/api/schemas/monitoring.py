"""Requests about outcomes and monitoring."""

from typing import Self

from pydantic import Field, model_validator

from service.api.schemas.common import Strict
from service.api.schemas.decisions import Reference, Window
from service.credit.book import PeriodLength
from service.credit.fairness import Grouping
from service.ml.features.labels import Label


class MonitoringQuery(Grouping, Window):
    """The query parameters that choose the period, model and grouping to monitor."""

    model: str | None = Field(
        None, description="Whose drift and performance. Default: the present model's."
    )
    period: PeriodLength | None = Field(
        None, description="Adds the figures of each, by business date. Default: none."
    )


class Outcome(Strict):
    """What became of one loan."""

    reference: Reference | None = Field(None, description="As given with its decision.")
    decision: Reference | None = Field(None, description="Or the id of the very decision.")
    label: Label | None = Field(description="One of the model's classes; null clears the outcome.")

    @model_validator(mode="after")
    def _names_a_loan(self) -> Self:
        if self.reference is None and self.decision is None:
            raise ValueError("give `reference` or `decision`")
        return self


class Outcomes(Strict):
    """What became of some loans."""

    outcomes: list[Outcome] = Field(min_length=1, fail_fast=True, description="One for each loan.")
