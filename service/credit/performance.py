"""Measures a deployed model: its metrics on known outcomes, and its rates by any input field."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from service.errors import Invalid, Notice
from service.ml.evaluation import guards, ranking
from service.ml.evaluation.curves.scores import Band, calibration_of
from service.ml.evaluation.metrics import Metrics, Scored, measure
from service.reading.values.texts import MISSING_MARKERS, as_text, text_key
from service.runtime.arrays import Array

FEWEST_IN_A_GROUP = 30  # A rate from fewer applicants than this is not reported.
MOST_GROUPS = 5_000  # Beyond this many distinct values, numbers are rounded to save memory.
# A field with more distinct numbers than this is grouped into BANDS ranges of similar size.
MOST_NUMBERS_UNBANDED, BANDS = 30, 5
_NO_ANSWER = re.compile(
    r"\b(unknown|undisclosed|unspecified|missing|refused|declined|prefer not|no answer|"
    r"not (known|given|provided|stated|disclosed|available|applicable|specified|reported))\b"
)


class Performance(Metrics):
    """The metrics of the decisions whose outcome is known."""

    calibration: list[Band] = Field(description="Predicted and observed bad rates, by tenth.")


def performance_of(bad: Array, is_bad: Array, classes: list[str], bad_class: str) -> Performance:
    """Measures the bad class against the rest, from its probabilities `bad` and the outcomes."""
    if len(classes) > 2:
        classes = [f"not {bad_class}", bad_class]
    label = classes.index(bad_class)
    probabilities = np.column_stack([1 - bad, bad] if label else [bad, 1 - bad])
    scored = Scored(probabilities, np.where(is_bad, label, 1 - label))
    metrics = measure(scored, classes, label, np.array([1 - label, label]))
    return Performance(
        **metrics.model_dump(), calibration=calibration_of(ranking.rank(bad, is_bad))[1]
    )


def live_miscalibration(bad: Array, is_bad: Array, bad_class: str) -> list[Notice]:
    """Warns if the predicted probabilities `bad` disagree with the observed rate of bad loans."""
    scored = Scored(np.column_stack([1 - bad, bad]), is_bad.astype(np.int64))
    return guards.miscalibration(scored, [f"not {bad_class}", bad_class], 1)


class Group(BaseModel):
    """The applicants who share a value. A rate from under 30 of them is null."""

    value: str | None = Field(description="The value, or a band of numbers; null if there is none.")
    rows: int = Field(description="How many decisions.")
    approval_rate: float | None = Field(description="The share approved.")
    adverse_impact_ratio: float | None = Field(
        description="That, over the highest rate of any group that has a value."
    )
    outcomes: int = Field(description="How many have a known outcome.")
    bad_rate: float | None = Field(description="The share of those that went bad.")


def _finite_number(text: str) -> float | None:
    try:
        return number if math.isfinite(number := float(text)) else None
    except ValueError:
        return None


def _is_an_answer(text: str) -> bool:
    key = text_key(text)
    return key not in MISSING_MARKERS and not _NO_ANSWER.search(key.replace("_", " "))


class GroupCounter:
    """Counts decisions by the value of one field, to compare groups' approval and bad rates."""

    def __init__(self, field: str) -> None:
        self._field = field
        # Each value has four counts: decisions, approvals, known outcomes and bad outcomes.
        self._counts: defaultdict[str, Array] = defaultdict(lambda: np.zeros(4, np.int64))
        self._spellings: dict[str, str] = {}

    def add(self, decisions: Iterable[tuple[Any, bool, bool | None]]) -> None:
        """Counts decisions given as (field's value, approved, went bad or None if unknown)."""
        hashable = (
            (v if not isinstance(v, list | dict | bool) else as_text(str(v).lower()), *rest)
            for v, *rest in decisions
        )
        for (value, is_approved, is_bad), count in Counter(hashable).items():
            tally = count * np.array([1, is_approved, is_bad is not None, bool(is_bad)])
            text = "" if value is None else as_text(value).strip()
            self._counts[self._spellings.setdefault(text_key(text), text)] += tally
        if len(self._counts) > MOST_GROUPS:
            self._round_numbers()

    def _round_numbers(self) -> None:
        """Rounds numbers to three significant digits to bound memory. They are banded anyway."""
        exact = self._counts
        self._spellings = {text_key(t): t for t in exact if _finite_number(t) is None}
        self._counts = defaultdict(exact.default_factory)
        for text, tally in exact.items():
            number = _finite_number(text)
            self._counts[text if number is None else as_text(float(f"{number:.3g}"))] += tally
        if sum(_finite_number(text) is None for text in self._counts) > MOST_GROUPS // 2:
            detail = f"{self._field!r} has too many different values to group by."
            raise Invalid.at("too_many_groups", detail, self._field)

    def groups(self) -> list[Group]:
        """The rates of each group: numbers or their bands in order, then other values by size."""
        numbers = sorted(
            (number, text) for text in self._counts if (number := _finite_number(text)) is not None
        )
        texts = [text for _, text in numbers]
        tallies = np.array([self._counts[text] for text in texts]).reshape(-1, 4)
        bands = np.arange(len(texts))
        if len(texts) > MOST_NUMBERS_UNBANDED:
            bands = (np.cumsum(tallies[:, 0]) - tallies[:, 0]) * BANDS // tallies[:, 0].sum()
        tally_by_group = {}
        for band in np.unique(bands):
            ends = dict.fromkeys(texts[at] for at in np.flatnonzero(bands == band)[[0, -1]])
            tally_by_group[" to ".join(ends)] = tallies[bands == band].sum(axis=0)
        others = sorted(
            self._counts.keys() - texts, key=lambda text: (-self._counts[text][0], text)
        )
        tally_by_group |= {text: self._counts[text] for text in others}

        def rate(part: int, whole: int) -> float | None:
            return part / whole if whole >= FEWEST_IN_A_GROUP else None

        # Applicants who gave no answer are not a class of people, so their approval rate is never
        # the reference for the adverse impact ratio.
        answered = (tally for value, tally in tally_by_group.items() if _is_an_answer(value))
        highest_rate = max((rate(tally[1], tally[0]) or 0 for tally in answered), default=0)
        return [
            Group(
                value=value or None,
                rows=rows,
                approval_rate=rate(approved, rows),
                adverse_impact_ratio=rate(approved / highest_rate, rows) if highest_rate else None,
                outcomes=outcomes,
                bad_rate=rate(bad, outcomes),
            )
            for value, (rows, approved, outcomes, bad) in tally_by_group.items()
        ]
