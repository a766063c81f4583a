"""Applies a lender's policy to scored applicants, giving each a decision, points and reasons."""

from collections import defaultdict

import numpy as np
from pydantic import BaseModel, Field

from service.credit.policy import VERDICTS, Policy, Verdict
from service.credit.reasons import MOST_REASONS, Reason, score_reasons, warning_reason
from service.errors import Notice, notice
from service.ml.model import Model
from service.runtime.arrays import Array


class PolicyResult(BaseModel):
    """The decision on one applicant, with the score and reasons behind it."""

    probability: float = Field(description="Of the bad class.")
    score: int = Field(description="Points: higher is better.")
    decision: Verdict = Field(description="A warning refers, unless the policy ignores it.")
    reasons: list[Reason] = Field(
        description="Up to four: the warnings that referred, then the largest. Empty if approved."
    )
    warnings: list[Notice] = Field(description="What the model has no experience of.")


def referral_warnings(model: Model, matrix: Array) -> dict[int, list[Notice]]:
    """The warnings that may send an applicant to manual review, by row index.

    They cover novel values, and missing values of features that were never missing in training.
    """
    warnings, features = defaultdict(list), model.description.inputs.features
    for warning in model.novelty.notices(matrix, most=None):
        warnings[(warning["row"] or 1) - 1].append(warning | {"row": None})
    for row, at in np.argwhere(np.isnan(matrix)).tolist():
        if not features[at].has_missing:
            message = f"{features[at].name!r} is missing, and it never was in training."
            warnings[row].append(notice("unexpected_missing", message, features[at].name))
    return warnings


def apply_policy(
    model: Model, policy: Policy, matrix: Array, probabilities: Array, n_jobs: int = 1
) -> list[PolicyResult]:
    """Decides each row of `matrix`, given the model's `probabilities` of shape (rows, classes).

    The policy must come from `Policy.resolved_for`. A warning that the policy does not ignore makes
    the decision a referral, whatever the score.
    """
    label, warnings = model.classes.index(policy.bad_class or ""), referral_warnings(model, matrix)
    p_bad = probabilities[:, label]
    # Verdicts are held as indices into VERDICTS, so 0 is an approval.
    by_score = (p_bad >= policy.approve_below).astype(np.int64) + (p_bad > policy.decline_above)
    referring = {row: policy.referring(row_warnings) for row, row_warnings in warnings.items()}
    verdicts = by_score.copy()
    verdicts[[row for row, causes in referring.items() if causes]] = VERDICTS.index("refer")

    reasons: dict[int, list[Reason]] = {}
    if len(adverse := np.flatnonzero(verdicts)):
        contributions = model.explainer(label).contributions(matrix[adverse], n_jobs)
        # If the score alone would have been approved, only the warnings are given as reasons.
        adverse_contributions = contributions * (by_score[adverse] > 0)[:, None]
        all_score_reasons = score_reasons(
            model, label, policy.reasons, matrix[adverse], adverse_contributions, n_jobs
        )
        for row, row_contributions, from_score in zip(
            adverse.tolist(), contributions, all_score_reasons, strict=True
        ):
            from_warnings = [
                warning_reason(model, warning, row_contributions)
                for warning in referring.get(row, [])
            ]
            warned = {reason["feature"] for reason in from_warnings}
            others = [reason for reason in from_score if reason["feature"] not in warned]
            reasons[row] = (from_warnings + others)[:MOST_REASONS]
    return [
        PolicyResult(
            probability=probability,
            score=policy.points.of(probability),
            decision=VERDICTS[verdict],
            reasons=reasons.get(row, []),
            warnings=warnings.get(row, []),
        )
        for row, (probability, verdict) in enumerate(
            zip(p_bad.tolist(), verdicts.tolist(), strict=True)
        )
    ]
