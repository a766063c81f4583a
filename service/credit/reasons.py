"""Why an applicant was not approved. The lender sends these words on, so each must be true."""

import math
from collections import defaultdict
from typing import Annotated, Literal, NotRequired

import numpy as np
from pydantic import Field
from typing_extensions import TypedDict

from service.credit.sides import HIGH, LOW, sides_of
from service.credit.wording import ValueCase, Wording, phrase_for, warning_text
from service.errors import Notice
from service.ml.features.schema import Feature
from service.ml.model import Model
from service.runtime.arrays import Array

MOST_REASONS = 4
LEAST_SHARE = 1 / 20  # Of all that pushed the applicant towards the bad class.
ROUNDING = 1e-12


class Reason(TypedDict):
    """Something that counted against the applicant."""

    feature: Annotated[str, Field(description="The feature; of several, the weightiest.")]
    code: Annotated[str, Field(description="From the policy; or the feature's name, or a warning.")]
    text: Annotated[str, Field(description="The words for the applicant.")]
    contribution: Annotated[
        float,
        Field(description="The Shapley value, on the raw scale, of the features with this code."),
    ]
    case: NotRequired[
        Annotated[
            Literal[ValueCase, "warning"],
            Field(description="What is true of the value. Decisions made by 0.1.0 have none."),
        ]
    ]


def warning_reason(model: Model, warning: Notice, contributions: Array) -> Reason:
    name = warning["column"] or ""
    return {
        "feature": name,
        "code": warning["code"],
        "text": warning_text(warning["code"], name),
        "contribution": float(contributions[model.description.inputs.names.index(name)]),
        "case": "warning",
    }


def score_reasons(
    model: Model,
    label: int,
    wordings: dict[str, Wording],
    matrix: Array,
    contributions: Array,
    n_jobs: int,
) -> list[list[Reason]]:
    """For each row, what raised its risk, the weightiest first. `label` is the bad class."""
    features = model.description.inputs.features
    least = LEAST_SHARE * contributions.clip(0).sum(axis=1, keepdims=True)
    # Among hundreds of features none may have a twentieth, and the largest is then the reason.
    least = np.minimum(least, contributions.max(axis=1, keepdims=True)).clip(ROUNDING)
    counted = (contributions >= least) | _shares_a_code(features, wordings)
    is_number = np.array([bool(feature.quantiles) for feature in features]) & ~np.isnan(matrix)
    for at, feature in enumerate(features):
        if feature.special_values:
            is_number[:, at] &= ~np.isin(matrix[:, at], feature.special_values)
    asked = counted & is_number & (contributions > ROUNDING)
    sides = sides_of(model, label, matrix, contributions, asked, n_jobs)

    reasons = []
    for row, own in enumerate(contributions):
        order = np.flatnonzero(counted[row])
        order = order[np.argsort(-own[order], kind="stable")]
        cells = (
            part.tolist() for part in (order, matrix[row, order], sides[row, order], own[order])
        )
        terms = [
            (features[at], _case_of(features[at], value, side), contribution)
            for at, value, side, contribution in zip(*cells, strict=True)
        ]
        found = _by_code(terms, wordings, float(least[row, 0]))
        # Having a number at all can be the risk, as with months since a default. That is said only
        # if nothing else can be, and never of a zero, which means that there is none.
        if not found and terms and terms[0][1] is None and matrix[row, order[0]] != 0:
            found = _by_code([(terms[0][0], "level", terms[0][2])], wordings, float(least[row, 0]))
        reasons.append(found)
    return reasons


def _shares_a_code(features: list[Feature], wordings: dict[str, Wording]) -> Array:
    """bool (features,). Even a small contribution of these counts, since it is added to others."""
    names = [feature.name for feature in features]
    users = {name: {name} for name in names} if wordings else {}  # By code; a name is the default.
    for name, wording in wordings.items():
        for code in wording.codes:
            users.setdefault(code, set()).add(name)
    sharing = {name for own in users.values() if len(own) > 1 for name in own}
    return np.array([name in sharing for name in names])


def _case_of(feature: Feature, value: float, side: int) -> ValueCase | None:
    """None for a number that is neither too high nor too low."""
    if math.isnan(value):
        return "missing"
    if feature.type == "categorical":
        return "level"
    if value in feature.special_values:
        return "special"
    return "high" if side == HIGH else "low" if side == LOW else None


def _by_code(
    terms: list[tuple[Feature, ValueCase | None, float]], wordings: dict[str, Wording], least: float
) -> list[Reason]:
    """Adds up the contributions that share a code. The largest of them, which is first, speaks."""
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
    notable = [reason for reason in reasons.values() if reason["contribution"] >= least]
    return sorted(notable, key=lambda reason: -reason["contribution"])
