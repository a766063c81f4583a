"""Chooses the reasons why an applicant was not approved.

A feature's Shapley value, its *contribution*, says how much it raised the applicant's risk.
Contributions that share a reason code are added up, and the largest totals become the reasons. The
lender sends these words on to the applicant, so each must be true of them.
"""

import math
from collections import defaultdict
from typing import Annotated, Literal, NotRequired

import numpy as np
from pydantic import Field
from typing_extensions import TypedDict

from service.credit.rules import Rule
from service.credit.sides import HIGH, LOW, sides_of
from service.credit.wording import RULE_NOT_CHECKED, ValueCase, Wording, phrase_for, warning_text
from service.errors import Notice
from service.ml.features.schema import Feature
from service.ml.model import Model
from service.runtime.arrays import Array

MOST_REASONS = 4
# A reason must make up at least this share of all the contributions towards the bad class.
LEAST_SHARE = 1 / 20
ROUNDING = 1e-12  # A contribution no larger than this is rounding error.


class Reason(TypedDict):
    """Something that counted against the applicant."""

    feature: Annotated[str, Field(description="The feature or a rule's field.")]
    code: Annotated[str, Field(description="From the policy; or the feature's name, or a warning.")]
    text: Annotated[str, Field(description="The words for the applicant.")]
    contribution: Annotated[
        float,
        Field(description="The Shapley value, on the raw scale, of the features with this code."),
    ]
    case: NotRequired[
        Annotated[
            Literal[ValueCase, "rule", "warning"],
            Field(description="What is true of the value. Decisions made by 0.1.0 have none."),
        ]
    ]


def warning_reason(model: Model, warning: Notice, contributions: Array) -> Reason:
    """The reason for a referral that a warning caused. `contributions` are that applicant's."""
    name = warning["column"] or ""
    return {
        "feature": name,
        "code": warning["code"],
        "text": warning_text(warning["code"], name),
        "contribution": _contribution_of(model, name, contributions),
        "case": "rule" if warning["code"] == RULE_NOT_CHECKED else "warning",
    }


def rule_reason(model: Model, rule: Rule, contributions: Array) -> Reason:
    """The reason that a rule gives, in the lender's own words."""
    return {
        "feature": rule.field,
        "code": rule.code,
        "text": rule.text,
        "contribution": _contribution_of(model, rule.field, contributions),
        "case": "rule",
    }


def _contribution_of(model: Model, field: str, contributions: Array) -> float:
    names = model.description.inputs.names
    return float(contributions[names.index(field)]) if field in names else 0.0


def score_reasons(
    model: Model,
    label: int,
    wordings: dict[str, Wording],
    matrix: Array,
    contributions: Array,
    n_jobs: int,
) -> list[list[Reason]]:
    """For each row, the reasons that raised its risk, largest first. `label` is the bad class."""
    features = model.description.inputs.features
    threshold = LEAST_SHARE * contributions.clip(0).sum(axis=1, keepdims=True)
    # With hundreds of features, none may reach LEAST_SHARE. The largest is then the reason.
    threshold = np.minimum(threshold, contributions.max(axis=1, keepdims=True)).clip(ROUNDING)
    counted = (contributions >= threshold) | _shares_a_code(features, wordings)
    is_number = np.array([bool(feature.quantiles) for feature in features]) & ~np.isnan(matrix)
    for at, feature in enumerate(features):
        if feature.special_values:
            is_number[:, at] &= ~np.isin(matrix[:, at], feature.special_values)
    needs_side = counted & is_number & (contributions > ROUNDING)
    sides = sides_of(model, label, matrix, contributions, needs_side, n_jobs)

    reasons = []
    for row, row_contributions in enumerate(contributions):
        order = np.flatnonzero(counted[row])
        order = order[np.argsort(-row_contributions[order], kind="stable")]
        cells = (
            part.tolist()
            for part in (order, matrix[row, order], sides[row, order], row_contributions[order])
        )
        terms = [
            (features[at], _case_of(features[at], value, side), contribution)
            for at, value, side, contribution in zip(*cells, strict=True)
        ]
        row_reasons = _merge_by_code(terms, wordings, float(threshold[row, 0]))
        # Having a number at all can be the risk, as with months since a default. That reason is
        # given only if there is no other, and never for a zero, which means that the applicant has
        # none of the thing counted.
        if not row_reasons and terms and terms[0][1] is None and matrix[row, order[0]] != 0:
            row_reasons = _merge_by_code(
                [(terms[0][0], "level", terms[0][2])], wordings, float(threshold[row, 0])
            )
        reasons.append(row_reasons)
    return reasons


def _shares_a_code(features: list[Feature], wordings: dict[str, Wording]) -> Array:
    """bool (features,): which features share a reason code with another.

    Even a small contribution from one of these counts, since it is added to the others.
    """
    names = [feature.name for feature in features]
    # A feature's default code is its own name.
    features_by_code = {name: {name} for name in names} if wordings else {}
    for name, wording in wordings.items():
        for code in wording.codes:
            features_by_code.setdefault(code, set()).add(name)
    sharing = {
        name
        for code_features in features_by_code.values()
        if len(code_features) > 1
        for name in code_features
    }
    return np.array([name in sharing for name in names])


def _case_of(feature: Feature, value: float, side: int) -> ValueCase | None:
    """Which wording applies to a value, or None for a number that is neither too high nor low."""
    if math.isnan(value):
        return "missing"
    if feature.type == "categorical":
        return "level"
    if value in feature.special_values:
        return "special"
    return "high" if side == HIGH else "low" if side == LOW else None


def _merge_by_code(
    terms: list[tuple[Feature, ValueCase | None, float]],
    wordings: dict[str, Wording],
    threshold: float,
) -> list[Reason]:
    """Sums contributions by reason code, and keeps the codes that reach `threshold`.

    `terms` must be sorted largest first, since a code takes its wording from its first term.
    """
    totals, reasons = defaultdict[str, float](float), dict[str, Reason]()
    for feature, case, contribution in terms:
        wording = wordings.get(feature.name)
        if case is None:
            totals[(wording and wording.code) or feature.name] += contribution
            continue
        code, text = phrase_for(feature, case, wording)
        totals[code] += contribution
        if contribution > ROUNDING:
            reasons.setdefault(
                code,
                {
                    "feature": feature.name,
                    "code": code,
                    "text": text,
                    "contribution": 0,
                    "case": case,
                },
            )
    for code, reason in reasons.items():
        reason["contribution"] = totals[code]
    notable = [reason for reason in reasons.values() if reason["contribution"] >= threshold]
    return sorted(notable, key=lambda reason: -reason["contribution"])
