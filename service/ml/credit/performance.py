"""How a deployed model has fared: its live metrics, and its rates by any field."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from service.errors import Invalid
from service.ml.arrays import Array
from service.ml.curves.scores import Band, calibration_of
from service.ml.data.texts import as_text, text_key
from service.ml.evaluation import ranking
from service.ml.evaluation.metrics import Metrics, Scored, measure

FEWEST_IN_A_GROUP = 30
MOST_GROUPS = 1_000
MOST_NUMBERS_UNBANDED, BANDS = 12, 5


class Performance(Metrics):
    """The metrics of the decisions whose outcome is known."""

    calibration: list[Band] = Field(description="Predicted and observed bad rates, by tenth.")


def performance_of(bad: Array, is_bad: Array, classes: list[str], bad_class: str) -> Performance:
    """Of the bad class against the rest."""
    if len(classes) > 2:
        classes = [f"not {bad_class}", bad_class]
    label = classes.index(bad_class)
    probabilities = np.column_stack([1 - bad, bad] if label else [bad, 1 - bad])
    scored = Scored(probabilities, np.where(is_bad, label, 1 - label))
    metrics = measure(scored, classes, label, np.array([1 - label, label]))
    return Performance(
        **metrics.model_dump(), calibration=calibration_of(ranking.rank(bad, is_bad))[1]
    )


class Group(BaseModel):
    """The applicants who share a value. A rate from under 30 of them is null."""

    value: str | None = Field(description="The value, or a band of numbers; null if there is none.")
    rows: int = Field(description="How many decisions.")
    approval_rate: float | None = Field(description="The share approved.")
    adverse_impact_ratio: float | None = Field(description="That, over the highest group's.")
    outcomes: int = Field(description="How many have a known outcome.")
    bad_rate: float | None = Field(description="The share of those that went bad.")


class GroupCounter:
    def __init__(self, field: str) -> None:
        self._field = field
        self._counts: dict[Any, Array] = defaultdict(lambda: np.zeros(4, np.int64))
        self._spellings: dict[str, str] = {}

    def add(self, decisions: Iterable[tuple[Any, bool, bool | None]]) -> None:
        """Each is the field's value, whether it was approved, and whether it went bad."""
        plain = (
            (v if not isinstance(v, list | dict | bool) else as_text(str(v).lower()), *rest)
            for v, *rest in decisions
        )
        for (value, is_approved, is_bad), count in Counter(plain).items():
            self._counts[self._group(value)] += count * np.array(
                [1, is_approved, is_bad is not None, bool(is_bad)]
            )
        if len(self._spellings) > MOST_GROUPS:
            detail = f"{self._field!r} has over {MOST_GROUPS:,} different values to group by."
            raise Invalid.at("too_many_groups", detail, self._field)

    def _group(self, value: Any) -> Any:
        if value is None or value == "":
            return None
        try:
            # Five figures keep codes apart, and keep the number of amounts bounded.
            if np.isfinite(number := float(f"{float(value):.5g}")):
                return number
        except ValueError:
            pass
        return self._spellings.setdefault(text_key(value), value)

    def groups(self) -> list[Group]:
        counts = {key: own for key, own in self._counts.items() if not isinstance(key, float)}
        numbers = sorted(self._counts.keys() - counts.keys())
        tallies = np.array([self._counts[number] for number in numbers]).reshape(-1, 4)
        bands = np.arange(len(numbers))
        if len(numbers) > MOST_NUMBERS_UNBANDED:
            bands = (np.cumsum(tallies[:, 0]) - tallies[:, 0]) * BANDS // tallies[:, 0].sum()
        named = {}
        for band in np.unique(bands):
            ends = dict.fromkeys(
                as_text(numbers[at]) for at in np.flatnonzero(bands == band)[[0, -1]]
            )
            named[" to ".join(ends)] = tallies[bands == band].sum(axis=0)
        named |= dict(sorted(counts.items(), key=lambda pair: -pair[1][0]))

        def rate(part: int, whole: int) -> float | None:
            return part / whole if whole >= FEWEST_IN_A_GROUP else None

        highest = max((rate(own[1], own[0]) or 0 for own in named.values()), default=0)
        return [
            Group(
                value=value,
                rows=rows,
                approval_rate=rate(approved, rows),
                adverse_impact_ratio=rate(approved / highest, rows) if highest else None,
                outcomes=known,
                bad_rate=rate(bad, known),
            )
            for value, (rows, approved, known, bad) in named.items()
        ]
