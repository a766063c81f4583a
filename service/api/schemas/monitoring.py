"""Requests about outcomes and monitoring."""

from pydantic import Field

from service.api.schemas.common import Strict
from service.api.schemas.decisions import Reference, Window
from service.ml.recipe import Label


class MonitoringQuery(Window):
    model: str | None = Field(
        None, description="Whose drift and performance. Default: the present model's."
    )
    by: str | None = Field(
        None,
        max_length=200,
        description="A field of the applicants, to give rates by. Default: none.",
    )


class Outcome(Strict):
    """What became of one loan."""

    reference: Reference = Field(description="As given with its decision.")
    label: Label | None = Field(description="One of the model's classes; null is passed over.")


class Outcomes(Strict):
    """What became of some loans."""

    outcomes: list[Outcome] = Field(min_length=1, description="One for each reference.")
