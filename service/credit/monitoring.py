"""What monitoring reports of a deployment."""

from pydantic import BaseModel, Field

from service.credit.book import Overrides, Period
from service.credit.fairness import Group
from service.credit.grades import GradeTest
from service.credit.performance import LikeForLike, Performance
from service.credit.policy import Verdict
from service.ml.evaluation.drift import Drift


class Challenger(BaseModel):
    """The challenger, on the decisions that it scored in the shadow."""

    model: str = Field(description="Its id.")
    rows: int = Field(description="How many it scored.")
    performance: Performance | None = Field(description="Null with under 100 outcomes.")
    champion_auc: float | None = Field(description="The champion's AUC on those same rows.")


class Monitoring(Drift):
    """A deployment over a window of time. Drift and performance are of one model's decisions."""

    rows: int = Field(description="The decisions in the window.")
    rows_by_model: dict[str, int] = Field(description="How many each model made.")
    decision_rates: dict[Verdict, float] | None = Field(description="Of all; null with under 100.")
    outcomes: int = Field(description="How many of this model's decisions have a known outcome.")
    performance: Performance | None = Field(description="Null with under 100 outcomes.")
    challenger: Challenger | None = Field(description="This model's latest challenger, if any.")
    groups: list[Group] | None = Field(description="All the decisions, by the field named in `by`.")
    like_for_like: LikeForLike | None = Field(description="What to hold the live AUC against.")
    grades: list[GradeTest] | None = Field(description="By this model's latest grades, if any.")
    overrides: Overrides = Field(description="Of all the decisions.")
    periods: list[Period] | None = Field(description="By business date, if `period` was given.")
