"""Applies a lender's policy to scored applicants: for a decision, a batch or an impact run."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from service.credit.grades import grade_numbers
from service.credit.policy import VERDICTS, Policy, Verdict
from service.credit.reasons import MOST_REASONS, Reason, rule_reason, score_reasons, warning_reason
from service.credit.rules import Applicants, Finding, Rule, findings_of
from service.credit.wording import RULE_NOT_CHECKED
from service.errors import Notice, notice
from service.ml.model import Model
from service.runtime.arrays import Array

APPROVE, REFER, DECLINE = range(3)  # In arrays, a verdict is its index in VERDICTS.


class PolicyResult(BaseModel):
    """The decision on one applicant, with the score and reasons behind it."""

    probability: float = Field(description="Of the bad class.")
    score: int = Field(description="Points: higher is better.")
    grade: str | None = Field(None, description="Null if the policy has no grades.")
    decision: Verdict = Field(
        description="A warning refers, unless the policy ignores it. A rule may make it stricter."
    )
    reasons: list[Reason] = Field(
        description="Up to four: rules, the warnings that referred, then the largest. Empty if "
        "approved."
    )
    warnings: list[Notice] = Field(
        description="What the model has no experience of, and rules that could not be checked."
    )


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


class Ruling(NamedTuple):
    """What a policy makes of some applicants, before any reason is put into words."""

    probabilities: Array  # Of the bad class.
    by_score: Array  # The verdicts of the cut-offs alone.
    verdicts: Array
    warnings: dict[int, list[Notice]]  # These two are by row index.
    rules: dict[int, list[Rule]]  # Those that apply, declines first.


def rule_on(model: Model, policy: Policy, applicants: Applicants, probabilities: Array) -> Ruling:
    """Decides each applicant, given the model's `probabilities` of shape (rows, classes).

    The policy must come from `Policy.resolved_for`. A warning that the policy does not ignore makes
    the decision a referral, whatever the score. Rules then make it stricter.
    """
    p_bad = probabilities[:, model.classes.index(policy.bad_class or "")]
    warnings, rules = referral_warnings(model, applicants.matrix), defaultdict(list)
    by_score = policy.verdicts_by_score(p_bad)
    verdicts = by_score.copy()
    verdicts[[row for row, found in warnings.items() if policy.referring(found)]] = REFER
    for rule in sorted(policy.rules, key=lambda rule: rule.action != "decline"):
        findings = findings_of(rule, model.description.inputs, applicants)
        least = np.array([APPROVE, VERDICTS.index(rule.action), REFER])[findings]
        verdicts = np.maximum(verdicts, least)
        message = f"{rule.field!r} is absent, missing or unreadable, so its rule was not checked."
        unchecked = notice(RULE_NOT_CHECKED, message, rule.field)
        for row in np.flatnonzero(findings).tolist():
            if findings[row] == Finding.APPLIES:
                rules[row].append(rule)
            elif all(w["column"] != rule.field for w in policy.referring(warnings[row])):
                warnings[row].append(unchecked)
    return Ruling(p_bad, by_score, verdicts, warnings, rules)


def apply_policy(
    model: Model, policy: Policy, applicants: Applicants, probabilities: Array, n_jobs: int = 1
) -> list[PolicyResult]:
    """Like `rule_on`, with each applicant's points, grade and reasons."""
    ruling = rule_on(model, policy, applicants, probabilities)
    reasons = _reasons(model, policy, applicants.matrix, ruling, n_jobs)
    names = [grade.name for grade in policy.grades]
    grades = grade_numbers(policy.grades, ruling.probabilities).tolist() if names else []
    return [
        PolicyResult(
            probability=probability,
            score=policy.points.of(probability),
            grade=names[grades[row]] if names else None,
            decision=VERDICTS[verdict],
            reasons=reasons.get(row, []),
            warnings=ruling.warnings.get(row, []),
        )
        for row, (probability, verdict) in enumerate(
            zip(ruling.probabilities.tolist(), ruling.verdicts.tolist(), strict=True)
        )
    ]


def _reasons(
    model: Model, policy: Policy, matrix: Array, ruling: Ruling, n_jobs: int
) -> dict[int, list[Reason]]:
    if not len(adverse := np.flatnonzero(ruling.verdicts)):
        return {}
    label, reasons = model.classes.index(policy.bad_class or ""), {}
    contributions = model.explainer(label).contributions(matrix[adverse], n_jobs)
    # If the score alone would have been approved, only rules and warnings are given as reasons.
    adverse_contributions = contributions * (ruling.by_score[adverse] > APPROVE)[:, None]
    all_score_reasons = score_reasons(
        model, label, policy.reasons, matrix[adverse], adverse_contributions, n_jobs
    )
    for row, row_contributions, from_score in zip(
        adverse.tolist(), contributions, all_score_reasons, strict=True
    ):
        # A warning's words promise a review, which a decline will not get.
        warnings = ruling.warnings.get(row, []) if ruling.verdicts[row] == REFER else []
        first = [rule_reason(model, rule, row_contributions) for rule in ruling.rules.get(row, [])]
        first += [warning_reason(model, w, row_contributions) for w in policy.referring(warnings)]
        named, codes = {r["feature"] for r in first}, {r["code"] for r in first}
        others = [r for r in from_score if r["feature"] not in named and r["code"] not in codes]
        reasons[row] = (first + others)[:MOST_REASONS]
    return reasons
