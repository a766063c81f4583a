"""The codes and words in which reasons are given: the lender's own, or else plain defaults."""

import re
from functools import lru_cache
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from service.ml.features.schema import Feature
from service.runtime.strict import StrictModel

ValueCase = Literal["high", "low", "level", "missing", "special"]
WarningCode = Literal["unseen_level", "out_of_range", "unexpected_missing"]
RULE_NOT_CHECKED = "rule_not_checked"  # The one warning that no policy can ignore.

# Default texts never include the applicant's value, so erasing an applicant's inputs leaves no copy
# in the reasons.
_VALUE_TEXTS = {
    "high": "The figure for {} is too high",
    "low": "The figure for {} is too low",
    "level": "The answer for {} is linked to higher risk",
    "missing": "Information on {} is missing",
    "special": "No ordinary figure is on record for {}",
}
_DATE_TEXTS = _VALUE_TEXTS | {
    "high": "The date of {} is too late",
    "low": "The date of {} is too early",
}
_WARNING_TEXTS = {
    "unseen_level": "The answer for {} is unfamiliar, and needs a review",
    "out_of_range": "The figure for {} is far outside the usual range, and needs a review",
    "unexpected_missing": "Information on {} is missing, and needs a review",
    RULE_NOT_CHECKED: "Information on {} is missing or unclear, and needs a review",
}
# These spot a lender's text that names one side. "Too many credit lines" must not be sent to an
# applicant who has too few.
_SIDE_CLAIMS = {
    "high": re.compile(r"\b(too (high|many|much|large|long)|(is|are) high)\b", re.IGNORECASE),
    "low": re.compile(r"\b(too (low|few|little|small|short)|(is|are) low)\b", re.IGNORECASE),
}


def optional(description: str, **limits: Any) -> Any:
    """A field that defaults to None, and is left out of the output when it is None."""
    return Field(None, description=description, exclude_if=lambda value: value is None, **limits)


class Phrase(StrictModel):
    """A reason, as the lender gives it."""

    code: str = Field(max_length=100, description="The lender's own code.")
    text: str = Field(max_length=1000, description="The words for the applicant.")


class Wording(StrictModel):
    """How a feature is named as a reason. A case with no wording here gets default words."""

    code: str | None = optional("The code for `high`, `low` and `level`.", max_length=100)
    text: str | None = optional("The words for those three cases.", max_length=1000)
    high: Phrase | None = optional("For a value above those of lower risk.")
    low: Phrase | None = optional("For a value below those of lower risk.")
    level: Phrase | None = optional("For a level of a factor.")
    missing: Phrase | None = optional("For a missing value.")
    special: Phrase | None = optional("For one of the feature's special values.")

    @model_validator(mode="after")
    def _has_code_and_text(self) -> Self:
        if (self.code is None) != (self.text is None):
            raise ValueError("give both `code` and `text`, or neither")
        return self

    @property
    def codes(self) -> set[str]:
        """Every reason code that this wording can give."""
        phrases = (self.high, self.low, self.level, self.missing, self.special)
        codes = [self.code, *(phrase.code for phrase in phrases if phrase)]
        return {code for code in codes if code is not None}


def phrase_for(feature: Feature, case: ValueCase, wording: Wording | None) -> tuple[str, str]:
    """The code and text of a reason: the lender's where they fit the case, or else defaults.

    The default code is the feature's name.
    """
    if wording and (phrase := getattr(wording, case)):
        return phrase.code, phrase.text
    defaults = _DATE_TEXTS if feature.type == "date" else _VALUE_TEXTS
    default = defaults[case].format(_readable(feature.name))
    # A general text such as "Debt is high" would be untrue of a missing or special value.
    general_cases = ("level",) if feature.type == "categorical" else ("high", "low")
    if not wording or wording.code is None or wording.text is None or case not in general_cases:
        return feature.name, default
    claimed = [side for side, claim in _SIDE_CLAIMS.items() if claim.search(wording.text)]
    return (
        wording.code,
        default if case in _SIDE_CLAIMS and claimed and case not in claimed else wording.text,
    )


def warning_text(code: str, feature_name: str) -> str:
    """The words that tell an applicant why a warning referred them."""
    return _WARNING_TEXTS[code].format(_readable(feature_name))


@lru_cache(4096)
def _readable(name: str) -> str:
    """`debt_ratio` and `DebtRatio` become `debt ratio`. Capitals such as `LTV` stay."""
    words = re.split(r"[\s_]+|(?<=[a-z])\.(?=[a-z])|(?<=[a-z])(?=[A-Z])", name)
    return (
        " ".join(
            word.lower() if word.istitle() and word[1:].islower() else word
            for word in words
            if word
        )
        or name
    )
