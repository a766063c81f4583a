"""Applies a policy: each applicant's decision, points and reasons."""

from collections import defaultdict

import numpy as np
from pydantic import BaseModel, Field

from service.credit.policy import VERDICTS, Policy, Verdict
from service.credit.reasons import MOST_REASONS, Reason, score_reasons, warning_reason
from service.errors import Notice, notice
from service.ml.model import Model
from service.runtime.arrays import Array


class PolicyResult(BaseModel):
    probability: float = Field(description="Of the bad class.")
    score: int = Field(description="Points: higher is better.")
    decision: Verdict = Field(description="A warning refers, unless the policy ignores it.")
    reasons: list[Reason] = Field(
        description="Up to four: the warnings that referred, then the weightiest. None if approved."
    )
    warnings: list[Notice] = Field(description="What the model has no experience of.")


def referral_warnings(model: Model, matrix: Array) -> dict[int, list[Notice]]:
    """By row: why its score is not to be acted on without a person."""
    found, features = defaultdict(list), model.description.inputs.features
    for unusual in model.novelty.notices(matrix, most=None):
        found[(unusual["row"] or 1) - 1].append(unusual | {"row": None})
    for row, at in np.argwhere(np.isnan(matrix)).tolist():
        if not features[at].has_missing:
            message = f"{features[at].name!r} is missing, and it never was in training."
            found[row].append(notice("unexpected_missing", message, features[at].name))
    return found


def apply_policy(
    model: Model, policy: Policy, matrix: Array, probabilities: Array, n_jobs: int = 1
) -> list[PolicyResult]:
    label, warnings = model.classes.index(policy.bad_class or ""), referral_warnings(model, matrix)
    bad = probabilities[:, label]
    by_score = (bad >= policy.approve_below).astype(np.int64) + (bad > policy.decline_above)
    referring = {row: policy.referring(own) for row, own in warnings.items()}
    verdicts = by_score.copy()
    verdicts[[row for row, own in referring.items() if own]] = VERDICTS.index("refer")

    reasons: dict[int, list[Reason]] = {}
    if len(adverse := np.flatnonzero(verdicts)):
        contributions = model.explainer(label).contributions(matrix[adverse], n_jobs)
        # A score that would have been approved is no reason for a referral.
        against = contributions * (by_score[adverse] > 0)[:, None]
        of_scores = score_reasons(model, label, policy.reasons, matrix[adverse], against, n_jobs)
        for row, own, of_score in zip(adverse.tolist(), contributions, of_scores, strict=True):
            first = [warning_reason(model, warning, own) for warning in referring.get(row, [])]
            warned = {reason["feature"] for reason in first}
            others = [reason for reason in of_score if reason["feature"] not in warned]
            reasons[row] = (first + others)[:MOST_REASONS]
    return [
        PolicyResult(
            probability=probability,
            score=policy.points.of(probability),
            decision=VERDICTS[verdict],
            reasons=reasons.get(row, []),
            warnings=warnings.get(row, []),
        )
        for row, (probability, verdict) in enumerate(
            zip(bad.tolist(), verdicts.tolist(), strict=True)
        )
    ]
