"""What a pair of cut-offs would do to the rows that a model did not learn from."""

from typing import NamedTuple

import numpy as np

from service.credit.policy import VERDICTS, Policy, Verdict
from service.ml.evaluation.metrics import Scored


class VerdictRates(NamedTuple):
    """The share of rows that get one verdict, and the share of those that went bad."""

    share: float
    bad_rate: float | None


def rates_under(policy: Policy, scored: Scored, bad_label: int) -> dict[Verdict, VerdictRates]:
    """By score alone: rules and warnings need the applicants' values, and an impact run."""
    verdicts = policy.verdicts_by_score(scored.probabilities[:, bad_label])
    weights = np.ones(len(verdicts)) if scored.weights is None else scored.weights
    totals, bad = (
        np.bincount(verdicts, counted, len(VERDICTS)).tolist()
        for counted in (weights, weights * (scored.labels == bad_label))
    )
    return {
        verdict: VerdictRates(total / sum(totals), n_bad / total if total else None)
        for verdict, total, n_bad in zip(VERDICTS, totals, bad, strict=True)
    }
