"""Rating grades, and the back-test of whether each grade's loans go bad as often as predicted."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field
from scipy.special import betainc

from service.runtime.arrays import Array
from service.runtime.strict import StrictModel, pattern_in_words


class Grade(StrictModel):
    """A stretch of the probability of the bad class, from where the grade before ends."""

    name: Annotated[
        str, Field(pattern=r"^[^\x00]{1,40}$"), pattern_in_words("must have 1 to 40 characters")
    ] = Field(description="Such as `A`.")
    below: float = Field(gt=0, le=1, description="Where it ends. The last grade's is 1.")


def grade_numbers(grades: Sequence[Grade], probabilities: Array) -> Array:
    """int64: the index of each probability's grade."""
    return np.searchsorted([grade.below for grade in grades[:-1]], probabilities, side="right")


class GradeTest(BaseModel):
    """One grade's back-test."""

    name: str = Field(description="The grade.")
    decisions: int = Field(description="How many applicants have it.")
    outcomes: int = Field(description="How many of those have a known outcome.")
    bad: int = Field(description="How many of those went bad.")
    bad_rate: float | None = Field(description="Their share, by weight if the rows have weights.")
    mean_probability: float | None = Field(
        description="Of those with an outcome or, if none has one, of all."
    )
    p_value: float | None = Field(
        description="Jeffreys' test. A small one means that the risk was understated."
    )


def back_test(
    grades: Sequence[Grade], probabilities: Array, went_bad: Array, weights: Array | None = None
) -> list[GradeTest]:
    """Tests each grade. `went_bad` is 1, 0, or NaN where the outcome is not known."""
    numbers, is_known, tests = grade_numbers(grades, probabilities), ~np.isnan(went_bad), []
    for number, grade in enumerate(grades):
        known = np.flatnonzero((is_in := numbers == number) & is_known)
        mean = float(probabilities[is_in].mean()) if is_in.any() else None
        rate = p_value = None
        if len(known):
            weight = np.ones(len(known)) if weights is None else weights[known]
            mean = float(np.average(probabilities[known], weights=weight))
            rate = float(np.average(went_bad[known], weights=weight))
            n_rows = weight.sum() ** 2 / (weight**2).sum()  # As many equal rows as these are worth.
            p_value = float(betainc(n_rows * rate + 0.5, n_rows * (1 - rate) + 0.5, mean))
        tests.append(
            GradeTest(
                name=grade.name,
                decisions=int(is_in.sum()),
                outcomes=len(known),
                bad=int(went_bad[known].sum()),
                bad_rate=rate,
                mean_probability=mean,
                p_value=p_value,
            )
        )
    return tests
