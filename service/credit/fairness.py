"""Compares approval and bad rates between groups of applicants, by any of their fields."""

import math
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from service.errors import Invalid, suggest
from service.ml.features.bin_labels import of_range
from service.ml.features.labels import Label
from service.ml.features.levels import LevelFinder
from service.reading.values.texts import MISSING_MARKERS, as_text, text_key
from service.runtime.arrays import Array

FEWEST_IN_A_GROUP = 30  # A rate from fewer applicants than this is not reported.
FOUR_FIFTHS = 0.8  # By custom, a lower adverse-impact ratio calls for a closer look.
MOST_GROUPS = 5_000  # Beyond this many distinct values, numbers are rounded to save memory.
# A field with more distinct numbers than this is grouped into BANDS ranges of similar size.
MOST_NUMBERS_UNBANDED, BANDS = 30, 5
_NO_ANSWER = re.compile(
    r"\b(unknown|undisclosed|unspecified|missing|refused|declined|prefer not|no answer|"
    r"not (known|given|provided|stated|disclosed|available|applicable|specified|reported))\b"
)


class Grouping(BaseModel):
    """How to divide applicants into groups."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    by: str | None = Field(
        None,
        max_length=200,
        description="A field of the applicants, to give rates by. Default: none.",
    )
    bands: list[float] = Field(
        [],
        max_length=100,
        description="The numbers at which to cut that field, such as 25 and 62. Default: five "
        "bands of equal size, if it has over 30 different numbers.",
    )
    reference: Label | None = Field(
        None,
        description="The group that the others are compared with, or a number in its band. "
        "Default: the one approved most often.",
    )

    @field_validator("bands", mode="before")
    @classmethod
    def _split_at_commas(cls, bands: Any) -> Any:
        if not isinstance(bands, list):
            return bands
        return [n for band in bands for n in (band.split(",") if type(band) is str else [band])]

    @model_validator(mode="after")
    def _names_a_field(self) -> Self:
        if not self.by and (self.bands or self.reference is not None):
            raise ValueError("`bands` and `reference` need `by`")
        return self


class Group(BaseModel):
    """The applicants who share a value. A rate from under 30 of them is null."""

    value: str | None = Field(description="The value, or a band of numbers; null if there is none.")
    rows: int = Field(description="How many decisions.")
    approval_rate: float | None = Field(description="The share approved.")
    adverse_impact_ratio: float | None = Field(
        description="That, over the rate of the reference group."
    )
    is_reference: bool = Field(description="Whether the others are compared with it.")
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

    def __init__(
        self, field: str, bands: Sequence[float] = (), reference: str | None = None
    ) -> None:
        self._field, self._cuts, self._reference = field, sorted(set(bands)), reference
        ends = pairwise([None, *map(as_text, self._cuts), None])
        self._bands = [of_range(*pair)["label"] for pair in ends] if bands else []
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
            text = "" if value is None else self._banded(as_text(value).strip())
            self._counts[self._spellings.setdefault(text_key(text), text)] += tally
        if len(self._counts) > MOST_GROUPS:
            self._round_numbers()

    def _banded(self, text: str) -> str:
        number = _finite_number(text) if self._bands else None
        return text if number is None else self._bands[bisect_right(self._cuts, number)]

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
        tally_by_group = {band: self._counts[band] for band in self._bands if band in self._counts}
        for band in np.unique(bands):
            ends = dict.fromkeys(texts[at] for at in np.flatnonzero(bands == band)[[0, -1]])
            tally_by_group[" to ".join(ends)] = tallies[bands == band].sum(axis=0)
        others = sorted(
            self._counts.keys() - texts, key=lambda text: (-self._counts[text][0], text)
        )
        tally_by_group |= {text: self._counts[text] for text in others}

        def rate(part: int, whole: int) -> float | None:
            return part / whole if whole >= FEWEST_IN_A_GROUP else None

        if list(tally_by_group) == [""]:
            detail = f"None of these applicants has {self._field!r}."
            raise Invalid.at("unknown_column", detail, self._field)
        rates = {value: rate(tally[1], tally[0]) for value, tally in tally_by_group.items()}
        reference = self._reference_among(rates)
        base = None if reference is None else rates[reference]
        return [
            Group(
                value=value or None,
                rows=rows,
                approval_rate=rate(approved, rows),
                adverse_impact_ratio=rate(approved / base, rows) if base else None,
                is_reference=value == reference,
                outcomes=outcomes,
                bad_rate=rate(bad, outcomes),
            )
            for value, (rows, approved, outcomes, bad) in tally_by_group.items()
        ]

    def _reference_among(self, rates: dict[str, float | None]) -> str | None:
        if self._reference is None or not rates:
            # Applicants who gave no answer are not a class of people, so are never the default.
            answered = [value for value, rate in rates.items() if rate and _is_an_answer(value)]
            return max(answered, key=lambda value: rates[value] or 0, default=None)
        values = list(rates)
        if not (at := LevelFinder(values, ()).find(self._banded(self._reference))) >= 0:
            detail = f"`reference` names {self._reference[:100]!r}, which is not a group. "
            raise Invalid.at(
                "unknown_group", detail + suggest(self._reference, values), self._field
            )
        return values[int(at)]
