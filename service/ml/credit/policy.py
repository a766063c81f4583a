"""A lender's policy, and the decision, points and reasons that it gives each applicant."""

import math
from collections import defaultdict
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, model_validator
from typing_extensions import TypedDict

from service.errors import Notice, notice, unknown_column
from service.ml.arrays import Array
from service.ml.model import Model
from service.ml.recipe import Label, Options

Verdict = Literal["approve", "refer", "decline"]
VERDICTS: tuple[Verdict, ...] = ("approve", "refer", "decline")
MOST_REASONS = 4
SUREST = 1e-6  # Points are worked out no nearer than this to a probability of 0 or 1.
ROUNDING = 1e-12


class Points(Options):
    """score + pdo / ln 2 x ln(good:bad odds / odds)."""

    score: float = Field(600, ge=-1e6, le=1e6, description="The points given at `odds`.")
    odds: float = Field(50, ge=1e-6, le=1e6, description="Good to bad, at `score`.")
    pdo: float = Field(20, gt=0, le=1e6, description="The points that double the odds.")

    def of(self, probability: float) -> int:
        bad = min(max(probability, SUREST), 1 - SUREST)
        return round(self.score + self.pdo * math.log2((1 - bad) / bad / self.odds))


class Wording(Options):
    """How a feature is named as a reason."""

    code: str = Field(max_length=100, description="The lender's own code.")
    text: str = Field(max_length=1000, description="The words for the applicant.")


class Policy(Options):
    """Turns the probability of the bad class into a decision."""

    bad_class: Label | None = Field(None, description="Default: the model's positive class.")
    approve_below: float = Field(ge=0, le=1, description="A lower probability is approved.")
    decline_above: float = Field(
        ge=0, le=1, description="A higher one is declined; the rest, referred."
    )
    points: Points = Field(
        default_factory=Points, description="Default: 600 at 50 to 1, doubling every 20."
    )
    reasons: dict[str, Wording] = Field(
        {}, description="By feature. One that is not here is given under its own name."
    )

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.approve_below > self.decline_above:
            raise ValueError("`approve_below` must not be above `decline_above`")
        return self

    def settled_for(self, model: Model) -> Self:
        """With the bad class as the model spells it. Refuses a model that can give no reasons."""
        label = model.label_of(self.bad_class, "policy.bad_class")
        names = model.description.inputs.names
        model.explainer(label)
        for name in self.reasons.keys() - set(names):
            raise unknown_column("policy.reasons", name, names, "a feature")
        return self.model_copy(update={"bad_class": model.classes[label]})


class Reason(TypedDict):
    """A feature that pushed the applicant towards the bad class."""

    feature: Annotated[str, Field(description="The feature.")]
    code: Annotated[str, Field(description="Its code in the policy, or else its name.")]
    text: Annotated[str, Field(description="Its words in the policy.")]
    contribution: Annotated[float, Field(description="Its Shapley value, on the raw scale.")]


class Ruling(BaseModel):
    probability: float = Field(description="Of the bad class.")
    score: int = Field(description="Points: higher is better.")
    decision: Verdict = Field(description="An applicant with any warning is referred.")
    reasons: list[Reason] = Field(description="Up to four, the weightiest first; none if approved.")
    warnings: list[Notice] = Field(description="What the model has no experience of.")


def doubts(model: Model, matrix: Array) -> dict[int, list[Notice]]:
    """By row: why its score is not to be acted on without a person."""
    found, features = defaultdict(list), model.description.inputs.features
    for unusual in model.novelty.notices(matrix, most=None):
        found[(unusual["row"] or 1) - 1].append(unusual | {"row": None})
    for row, at in np.argwhere(np.isnan(matrix)).tolist():
        if not features[at].has_missing:
            message = f"{features[at].name!r} is missing, and it never was in training."
            found[row].append(notice("unexpected_missing", message, features[at].name))
    return found


def rule(
    model: Model, policy: Policy, matrix: Array, probabilities: Array, n_jobs: int = 1
) -> list[Ruling]:
    label, warnings = model.classes.index(policy.bad_class or ""), doubts(model, matrix)
    bad = probabilities[:, label]
    verdicts = (bad >= policy.approve_below).astype(np.int64) + (bad > policy.decline_above)
    verdicts[list(warnings)] = VERDICTS.index("refer")
    reasons: dict[int, list[Reason]] = {}
    if len(adverse := np.flatnonzero(verdicts)):
        contributions = model.explainer(label).contributions(matrix[adverse], n_jobs)
        names = model.description.inputs.names
        reasons = {
            row: _reasons(policy, names, own)
            for row, own in zip(adverse.tolist(), contributions, strict=True)
        }
    return [
        Ruling(
            probability=probability,
            score=policy.points.of(probability),
            decision=VERDICTS[verdict],
            reasons=reasons.get(row, []),
            warnings=warnings.get(row, []),
        )
        for row, (probability, verdict) in enumerate(
            zip(bad.tolist(), verdicts.tolist(), strict=True)
        )
    ]


def _reasons(policy: Policy, names: list[str], contributions: Array) -> list[Reason]:
    reasons: list[Reason] = []
    for at in np.argsort(-contributions, kind="stable")[:MOST_REASONS].tolist():
        if (contribution := float(contributions[at])) > ROUNDING:
            name, worded = names[at], policy.reasons.get(names[at])
            code, text = (
                (worded.code, worded.text)
                if worded
                else (name, f"The value of {name} raised the risk")
            )
            reasons.append(
                {"feature": name, "code": code, "text": text, "contribution": contribution}
            )
    return reasons
