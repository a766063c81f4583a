"""A lender's policy: which class is bad, the cut-offs, the points scale and the reasons' words."""

import math
from typing import Literal, Self

from pydantic import Field, model_validator

from service.credit.wording import WarningCode, Wording
from service.errors import Fault, Invalid, Notice, unknown_column
from service.ml.features.labels import Label, self_described_bad
from service.ml.model import Model
from service.runtime.strict import StrictModel

Verdict = Literal["approve", "refer", "decline"]
VERDICTS: tuple[Verdict, ...] = ("approve", "refer", "decline")
SUREST = 1e-6  # Points are worked out no nearer than this to a probability of 0 or 1.


class Points(StrictModel):
    """score + pdo / ln 2 x ln(good:bad odds / odds)."""

    score: float = Field(600, ge=-1e6, le=1e6, description="The points given at `odds`.")
    odds: float = Field(50, ge=1e-6, le=1e6, description="Good to bad, at `score`.")
    pdo: float = Field(20, gt=0, le=1e6, description="The points that double the odds.")

    def of(self, probability: float) -> int:
        bad = min(max(probability, SUREST), 1 - SUREST)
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

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.approve_below > self.decline_above:
            raise ValueError("`approve_below` must not be above `decline_above`")
        return self

    def referring(self, warnings: list[Notice]) -> list[Notice]:
        ignored = [code for code, action in self.on_warning.items() if action == "ignore"]
        return [warning for warning in warnings if warning["code"] not in ignored]

    def settled_for(self, model: Model, class_shares: dict[str, float]) -> Self:
        """With the bad class as the model spells it. Refuses a model that can give no reasons.

        The positive class is no evidence of the bad one, since it is as often `repaid`.
        """
        bad_class = self_described_bad(model.classes) if self.bad_class is None else self.bad_class
        if bad_class is None:
            raise _bad_class_required(model.description.target.name, class_shares)
        label, names = model.label_of(bad_class, "policy.bad_class"), model.description.inputs.names
        model.explainer(label)
        for name in self.reasons.keys() - set(names):
            raise unknown_column("policy.reasons", name, names, "a feature")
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
