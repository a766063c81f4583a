"""Knock-out and referral rules, which test any field of an applicant whatever the score."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cache
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import polars as pl
from pydantic import ConfigDict, Field, model_validator

from service.credit.wording import optional
from service.ml.features.encoder import NO_OPTIONS
from service.ml.features.labels import Label
from service.ml.features.levels import TRUTHS
from service.ml.features.schema import Schema
from service.reading.options import FileOptions
from service.reading.values.conventions import column_verdict
from service.reading.values.numbers import read_numbers
from service.reading.values.texts import NameFinder, as_text, missing_markers, number_key, text_key
from service.runtime.arrays import Array
from service.runtime.strict import StrictModel

ABSENT = object()  # The value of a field that an applicant does not have, as opposed to a null one.


class Rule(StrictModel):
    """One test of one field. It can make a decision stricter, and never milder."""

    model_config = ConfigDict(serialize_by_alias=True)

    field: str = Field(min_length=1, max_length=200, description="It need not be a feature.")
    below: float | None = optional("It applies to a smaller number.")
    above: float | None = optional("It applies to a greater number.")
    among: list[Label] | None = optional(
        "It applies to these values, in any case.", alias="in", min_length=1, max_length=10_000
    )
    missing: bool | None = optional("It applies if the value is missing or, if false, present.")
    action: Literal["decline", "refer"] = Field(description="What it does where it applies.")
    code: str = Field(max_length=100, description="The lender's own code for the reason.")
    text: str = Field(max_length=1000, description="The words for the applicant.")

    @model_validator(mode="after")
    def _has_one_test(self) -> Self:
        if [self.below, self.above, self.among, self.missing].count(None) != 3:
            raise ValueError("give exactly one of `below`, `above`, `in` and `missing`")
        return self


class Finding(IntEnum):
    """What a rule found of one applicant."""

    PASSES = 0
    APPLIES = 1
    UNKNOWN = 2  # The field is absent or unreadable.


class Applicants(NamedTuple):
    """Some applicants, as the model reads them and as they were sent."""

    matrix: Array
    values_of: Callable[[str], Sequence[Any]]  # A field's value for each, or else ABSENT.
    options: FileOptions | None = None  # Those of their file, if they come from one.

    @classmethod
    def from_json(cls, matrix: Array, rows: Sequence[dict[str, Any]]) -> "Applicants":
        """Applicants that came as JSON objects."""
        return cls(matrix, lambda field: values_in(rows, field))


def values_in(rows: Sequence[dict[str, Any]], field: str) -> list[Any]:
    """Each row's value of a field, whose name may differ in case or spacing, or else ABSENT."""

    @cache
    def spelling(names: tuple[str, ...]) -> str:
        return field if (at := NameFinder(names).find(field)) is None else names[at]

    return [row[field] if field in row else row.get(spelling(tuple(row)), ABSENT) for row in rows]


def findings_of(rule: Rule, schema: Schema, applicants: Applicants) -> Array:
    """int (applicants,): the `Finding` for each. A feature is read just as the model reads it."""
    at, options = NameFinder(schema.names).find(rule.field), applicants.options or NO_OPTIONS
    feature = None if at is None else schema.features[at]
    column = applicants.matrix[:, at or 0]
    if feature and rule.missing is not None:
        return np.where(np.isnan(column) == rule.missing, Finding.APPLIES, Finding.PASSES)
    if feature and feature.type == "numeric":
        if rule.among is None:  # A special value, such as -9, is no quantity to compare.
            column = np.where(np.isin(column, feature.special_values), np.nan, column)
            return _compared(rule, column, column)
        values: Sequence[Any] = [None if number != number else number for number in column.tolist()]
    elif feature and feature.type == "date":
        values = list(map(feature.shown, column))
    else:
        values = applicants.values_of(rule.field)
    markers = missing_markers([*schema.options.missing, *options.missing])
    is_among = _matcher(rule.among or [])

    @cache
    def finding_of(text: str) -> int:
        is_missing = text_key(text) in markers
        if rule.missing is not None:
            return int(is_missing == rule.missing)
        return Finding.APPLIES if is_among(text) else Finding.UNKNOWN * is_missing

    def finding(value: Any) -> int:
        if value is ABSENT or (type(value) in (list, dict) and rule.missing is None):
            return Finding.UNKNOWN
        return finding_of("" if value is None else as_text(value))

    findings = np.array(list(map(finding, values)), np.int64)
    if rule.below is None and rule.above is None:
        return findings
    numbers = _compared(rule, *_numbers(values, applicants.options))
    return np.where(findings == Finding.UNKNOWN, Finding.UNKNOWN, numbers)


def _matcher(listed: list[str]) -> Callable[[str], bool]:
    """Whether a text is listed, in any case, as the same number, or as the same yes or no."""
    keys = {number_key(key) or key for key in map(text_key, listed)}
    truths = {(TRUTHS[key], len(key) > 1) for key in keys if key in TRUTHS}

    def is_among(text: str) -> bool:
        key = number_key(key := text_key(text)) or key
        # One of the two must be a whole word: a grade F is not the state N, though both mean false.
        is_same_truth = (
            truth == TRUTHS.get(key) and (is_word or len(key) > 1) for truth, is_word in truths
        )
        return key in keys or any(is_same_truth)

    return is_among


def _numbers(values: Sequence[Any], options: FileOptions | None) -> tuple[Array, Array]:
    """Two readings of each value, which differ only where its mark may be for thousands."""
    first = np.array(
        [v if type(v) in (int, float) and abs(v) < 1e308 else np.nan for v in values], np.float64
    )
    second = first.copy()
    if at := [at for at, value in enumerate(values) if type(value) is str]:
        readings = read_numbers(
            pl.Series([values[row] if options else values[row].strip() for row in at])
        ).readings
        first[at], second[at] = np.fmin(*readings), np.fmax(*readings)
        # One JSON applicant must not change how another is read, but a file has one convention.
        if options and (verdict := options.convention("numeric")) is None:
            verdict = column_verdict(readings.proofs())
        if options and verdict is not None:
            first[at] = second[at] = readings[verdict]
    return first, second


def _compared(rule: Rule, first: Array, second: Array) -> Array:
    one, other = (
        numbers < (rule.below or 0) if rule.above is None else numbers > rule.above
        for numbers in (first, second)
    )
    return np.where(np.isnan(first) | (one != other), Finding.UNKNOWN, one)
