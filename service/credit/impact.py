"""Compares two models or policies on the same applicants."""

from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from service.credit.deciding import APPROVE, Ruling
from service.credit.fairness import Group
from service.credit.performance import decision_rates, loans_of
from service.credit.policy import VERDICTS, Policy, Verdict
from service.errors import Notice
from service.runtime.arrays import Array


class Side(BaseModel):
    """What one model and policy would do."""

    model: str = Field(description="The model's id.")
    policy: Policy = Field(description="With every default filled in.")
    decision_rates: dict[Verdict, float] = Field(description="The share given each decision.")
    expected_bad_rate: float | None = Field(description="Its mean probability, of those approved.")
    observed_bad_rate: float | None = Field(description="Of those approved who have an outcome.")
    outcomes: int = Field(description="How many of those approved have one.")
    groups: list[Group] | None = Field(description="By the field named in `by`.")


class Swap(BaseModel):
    """The applicants who get one decision now, and would get one under the proposal."""

    current: Verdict = Field(description="Their decision now.")
    proposed: Verdict = Field(description="Their decision then.")
    rows: int = Field(description="How many they are.")
    expected_bad_rate: float | None = Field(description="Their mean probability, as proposed.")
    observed_bad_rate: float | None = Field(description="Of those who have an outcome.")
    outcomes: int = Field(description="How many have one.")


class Impact(BaseModel):
    """What a change would have done. Both sides are run afresh, without people's overrides."""

    rows: int = Field(description="The applicants that both models could read.")
    dataset: str | None = Field(description="Their dataset's id; null for recent decisions.")
    current: Side = Field(description="The deployment's present revision.")
    proposed: Side = Field(description="The proposal.")
    swaps: list[Swap] = Field(description="All nine pairs of decisions.")
    warnings: list[Notice] = Field(description="What a careful user would want to know.")


class Run(NamedTuple):
    """One side's ruling, and whether each loan went bad: 1, 0 or NaN."""

    ruling: Ruling
    went_bad: Array

    def figures(self, which: Array) -> dict[str, Any]:
        loans = loans_of(self.ruling.probabilities[which], self.went_bad[which])
        return {
            "expected_bad_rate": loans["mean_probability"],
            "observed_bad_rate": loans["bad_rate"],
            "outcomes": loans["outcomes"],
        }


def side_of(model_id: str, policy: Policy, run: Run, groups: list[Group] | None) -> Side:
    """The figures of one side."""
    verdicts = run.ruling.verdicts
    return Side(
        model=model_id,
        policy=policy,
        decision_rates=decision_rates(verdicts),
        groups=groups,
        **run.figures(verdicts == APPROVE),
    )


def swaps_of(current: Run, proposed: Run) -> list[Swap]:
    """The swap table."""
    swaps = []
    for now, then in np.ndindex(len(VERDICTS), len(VERDICTS)):
        which = (current.ruling.verdicts == now) & (proposed.ruling.verdicts == then)
        figures = proposed.figures(which) | {"rows": int(which.sum())}
        swaps.append(Swap(current=VERDICTS[now], proposed=VERDICTS[then], **figures))
    return swaps
