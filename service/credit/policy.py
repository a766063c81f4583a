"""A lender's policy: which class is bad, the cut-offs, rules, grades, points and reasons' words."""

import math
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from service.credit.grades import Grade
from service.credit.rules import Rule
from service.credit.wording import WarningCode, Wording
from service.errors import Fault, Invalid, Notice, unknown_column
from service.ml.features.labels import Label, self_described_bad
from service.ml.model import Model
from service.reading.values.texts import NameFinder
from service.runtime.arrays import Array
from service.runtime.strict import StrictModel

Verdict = Literal["approve", "refer", "decline"]
VERDICTS: tuple[Verdict, ...] = ("approve", "refer", "decline")
# For points, a probability is kept at least this far from 0 and 1, so that the odds are finite.
LEAST_PROBABILITY = 1e-6


class Points(StrictModel):
    """score + pdo / ln 2 x ln(good:bad odds / odds)."""

    score: float = Field(600, ge=-1e6, le=1e6, description="The points given at `odds`.")
    odds: float = Field(50, ge=1e-6, le=1e6, description="Good to bad, at `score`.")
    pdo: float = Field(20, gt=0, le=1e6, description="The points that double the odds.")

    def of(self, probability: float) -> int:
        """The points for this probability of the bad class."""
        bad = min(max(probability, LEAST_PROBABILITY), 1 - LEAST_PROBABILITY)
        return round(self.score + self.pdo * math.log2((1 - bad) / bad / self.odds))


class Policy(StrictModel):
    """Turns the probability of the bad class into a decision."""

    bad_class: Label | None = Field(
        None,
        description="The class of loans that go bad. Required, unless one of two labels says "
        "so itself, as `bad`, `default` and `charged off` do.",
    )
    approve_below: float = Field(ge=0, le=1, description="A lower probability is approved.")
    decline_above: float = Field(
        ge=0, le=1, description="A higher one is declined; the rest, referred."
    )
    points: Points = Field(
        default_factory=Points, description="Default: 600 at 50 to 1, doubling every 20."
    )
    reasons: dict[str, Wording] = Field(
        {}, description="By feature. One that is not here gets default words, under its own name."
    )
    on_warning: dict[WarningCode, Literal["refer", "ignore"]] = Field(
        {}, description="What each warning does to the decision. Default: `refer`."
    )
    rules: list[Rule] = Field(
        [], max_length=200, description="Each declines or refers, whatever the score."
    )
    grades: list[Grade] = Field([], max_length=100, description="From the safest. Default: none.")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.approve_below > self.decline_above:
            raise ValueError("`approve_below` must not be above `decline_above`")
        ends = [grade.below for grade in self.grades]
        if ends and (ends != sorted(set(ends)) or ends[-1] != 1):
            raise ValueError("each grade's `below` must be above the one before, and the last 1")
        if len({grade.name for grade in self.grades}) < len(ends):
            raise ValueError("two grades have one name")
        return self

    def verdicts_by_score(self, p_bad: Array) -> Array:
        """What the cut-offs alone make of these probabilities, as indices into VERDICTS."""
        return (p_bad >= self.approve_below).astype(np.int64) + (p_bad > self.decline_above)

    def referring(self, warnings: list[Notice]) -> list[Notice]:
        """Those of the warnings that cause a referral under this policy."""
        ignored = [code for code, action in self.on_warning.items() if action == "ignore"]
        return [warning for warning in warnings if warning["code"] not in ignored]

    def resolved_for(self, model: Model, class_shares: dict[str, float]) -> Self:
        """Checks the policy against a model. Returns it with `bad_class` as the model spells it.

        Refuses a model that cannot give reasons. The bad class never defaults to the model's
        positive class, which is just as often `repaid`. `class_shares` is only for the error that
        asks for it.
        """
        bad_class = self_described_bad(model.classes) if self.bad_class is None else self.bad_class
        if bad_class is None:
            raise _bad_class_required(model.description.target.name, class_shares)
        label, names = model.label_of(bad_class, "policy.bad_class"), model.description.inputs.names
        # This raises if the model cannot explain its scores.
        model.explainer(label)
        for name in self.reasons.keys() - set(names):
            raise unknown_column("policy.reasons", name, names, "a feature")
        dates = NameFinder([f.name for f in model.description.inputs.features if f.type == "date"])
        for rule in self.rules:
            if (rule.below, rule.above) != (None, None) and dates.find(rule.field) is not None:
                detail = f"{rule.field!r} is a date, and `below` and `above` compare numbers. "
                raise Invalid.at(
                    "invalid_request", detail + "Send an age or a duration.", rule.field
                )
        return self.model_copy(update={"bad_class": model.classes[label]})


def _bad_class_required(target: str, class_shares: dict[str, float]) -> Invalid:
    shares = [f"{label[:60]!r} is {share:.1%}" for label, share in class_shares.items()]
    faults: list[Fault] = [{"message": f"{share}.", "column": target} for share in shares]
    detail = (
        f"The labels of {target!r} do not say which loans went bad, and a guess could turn every "
        f"decision round. Name the class in `policy.bad_class`; every other counts as good. "
        f"In training, {', '.join(shares)}."
    )
    return Invalid("bad_class_required", detail, faults)
