"""A loan book's decisions as arrays, and what they show period by period and of overrides."""

from collections.abc import Callable
from datetime import date
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from service.credit.deciding import REFER
from service.credit.performance import Loans, Performance, decision_rates, loans_of
from service.credit.policy import VERDICTS, Verdict
from service.ml.evaluation import ranking
from service.ml.evaluation.drift import FEWEST_ROWS
from service.runtime.arrays import Array

PeriodLength = Literal["week", "month", "quarter"]
_A_MONDAY = np.datetime64("1970-01-05")


class Book(NamedTuple):
    """Some decisions, with an entry for each in every array."""

    verdict: Array  # An index into VERDICTS, as is `override` unless it is negative.
    override: Array
    probability: Array
    challenger_probability: Array  # NaN unless the monitored challenger scored it.
    day: Array  # datetime64[D]
    went_bad: Array  # 1, 0 or NaN, by the bad class of its own revision.
    is_monitored: Array  # Whether the monitored model made it, with its latest bad class.

    def only(self, which: Array) -> "Book":
        """The decisions that a mask or indices select."""
        return Book(*(values[which] for values in self))

    @property
    def with_outcomes(self) -> "Book":
        """The monitored model's decisions whose outcome is known."""
        return self.only(np.flatnonzero(self.is_monitored & ~np.isnan(self.went_bad)))


def live_auc(known: Book) -> float | None:
    """The AUC of decisions that have outcomes, if they are enough and of both kinds."""
    is_enough = len(known.day) >= FEWEST_ROWS
    return ranking.auc_of(known.probability, known.went_bad == 1) if is_enough else None


class Period(BaseModel):
    """One week, month or quarter. A figure that would rest on under 100 rows is null."""

    start: date = Field(description="Its first day. Weeks start on Monday.")
    decisions: int = Field(description="How many were made, by any model.")
    score_psi: float | None = Field(description="Of the monitored model's.")
    decision_rates: dict[Verdict, float] | None = Field(description="Of all.")
    overrides: int = Field(description="How many have a person's final word.")
    outcomes: int = Field(description="How many of the monitored model's have a known outcome.")
    performance: Performance | None = Field(description="On those.")


def periods_of(
    book: Book,
    length: PeriodLength,
    psi_of: Callable[[Array], float | None],
    performance_of: Callable[[Array, Array], Performance | None],
) -> list[Period]:
    """The periods that have decisions, in order. The functions take probabilities and outcomes."""
    starts = _starts(book.day, length)
    order = np.argsort(starts.view(np.int64), kind="stable")
    periods = []
    for rows in np.split(order, np.flatnonzero(np.diff(starts[order])) + 1) if len(order) else ():
        known = (part := book.only(rows)).with_outcomes
        periods.append(
            Period(
                start=starts[rows[0]].item(),
                decisions=len(rows),
                score_psi=psi_of(part.probability[part.is_monitored]),
                decision_rates=decision_rates(part.verdict) if len(rows) >= FEWEST_ROWS else None,
                overrides=int((part.override >= 0).sum()),
                outcomes=len(known.went_bad),
                performance=performance_of(known.probability, known.went_bad),
            )
        )
    return periods


def _starts(days: Array, length: PeriodLength) -> Array:
    if length == "week":
        starts: Array = days - (days - _A_MONDAY) % np.timedelta64(7, "D")
        return starts
    months = days.astype("datetime64[M]")
    if length == "quarter":
        months -= months.astype(np.int64) % 3
    return months.astype("datetime64[D]")


class OverrideKind(Loans):
    """The applicants who had one decision from the model, and one final word."""

    decision: Verdict = Field(description="The model's.")
    override: Verdict = Field(description="The person's.")


class Overrides(BaseModel):
    """How often people have the final word, and how those loans fare."""

    decisions: int = Field(description="How many decisions have an override.")
    rate: float | None = Field(description="Their share of all the decisions.")
    referrals: int = Field(description="How many were referred.")
    open_referrals: int = Field(description="How many of those have no final word yet.")
    kinds: list[OverrideKind] = Field(description="Each kind that occurs.")


def overrides_of(book: Book) -> Overrides:
    """Counts the overrides by the model's decision and the person's."""
    overridden, is_referred = book.only(np.flatnonzero(book.override >= 0)), book.verdict == REFER
    kinds = []
    for verdict, final in np.ndindex(len(VERDICTS), len(VERDICTS)):
        kind = overridden.only((overridden.verdict == verdict) & (overridden.override == final))
        if len(kind.verdict):
            loans = loans_of(kind.probability, kind.went_bad)
            kinds.append(
                OverrideKind(**loans, decision=VERDICTS[verdict], override=VERDICTS[final])
            )
    return Overrides(
        decisions=len(overridden.verdict),
        rate=len(overridden.verdict) / len(book.verdict) if len(book.verdict) else None,
        referrals=int(is_referred.sum()),
        open_referrals=int((is_referred & (book.override < 0)).sum()),
        kinds=kinds,
    )
