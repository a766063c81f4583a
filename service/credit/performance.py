"""Measures decisions: how often each is given, and the model's metrics on known outcomes."""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from service.credit.policy import VERDICTS, Verdict
from service.errors import Notice
from service.ml.evaluation import guards, ranking
from service.ml.evaluation.curves.scores import Band, calibration_of
from service.ml.evaluation.metrics import Metrics, Scored, measure
from service.ml.evaluation.saved_scores import HELD_OUT_SETS, SavedScores
from service.runtime.arrays import Array


class Performance(Metrics):
    """The metrics of the decisions whose outcome is known."""

    calibration: list[Band] = Field(description="Predicted and observed bad rates, by tenth.")


def performance_of(bad: Array, is_bad: Array, classes: list[str], bad_class: str) -> Performance:
    """Measures the bad class against the rest, from its probabilities `bad` and the outcomes."""
    if len(classes) > 2:
        classes = [f"not {bad_class}", bad_class]
    label = classes.index(bad_class)
    probabilities = np.column_stack([1 - bad, bad] if label else [bad, 1 - bad])
    scored = Scored(probabilities, np.where(is_bad, label, 1 - label))
    metrics = measure(scored, classes, label, np.array([1 - label, label]))
    return Performance(
        **metrics.model_dump(), calibration=calibration_of(ranking.rank(bad, is_bad))[1]
    )


def live_miscalibration(bad: Array, is_bad: Array, bad_class: str) -> list[Notice]:
    """Warns if the predicted probabilities `bad` disagree with the observed rate of bad loans."""
    scored = Scored(np.column_stack([1 - bad, bad]), is_bad.astype(np.int64))
    return guards.miscalibration(scored, [f"not {bad_class}", bad_class], 1)


def decision_rates(verdicts: Array) -> dict[Verdict, float]:
    """The share of each verdict, from their indices in VERDICTS."""
    shares = np.bincount(verdicts, minlength=len(VERDICTS)) / max(len(verdicts), 1)
    return dict(zip(VERDICTS, shares.tolist(), strict=True))


class Loans(BaseModel):
    """How some applicants' loans fared."""

    decisions: int = Field(description="How many applicants.")
    outcomes: int = Field(description="How many of them have a known outcome.")
    bad_rate: float | None = Field(description="The share of those that went bad.")
    mean_probability: float | None = Field(description="Of the bad class, over all of them.")


def loans_of(probabilities: Array, went_bad: Array) -> dict[str, Any]:
    """The fields of `Loans`. `went_bad` is 1, 0, or NaN where the outcome is not known."""
    known = went_bad[~np.isnan(went_bad)]
    return {
        "decisions": len(probabilities),
        "outcomes": len(known),
        "bad_rate": float(known.mean()) if len(known) else None,
        "mean_probability": float(probabilities.mean()) if len(probabilities) else None,
    }


class LikeForLike(BaseModel):
    """The AUC to expect live, where only approved loans have outcomes."""

    auc: float | None = Field(description="At training, among rows under `approve_below`.")
    live_auc: float | None = Field(
        description="Of the loans under it that have an outcome. Null with under 100."
    )
    auc_of_all: float | None = Field(description="At training, among all the rows.")
    rows: int = Field(description="How many were under it.")
    measured_on: Literal["validation", "oob"] = Field(description="Which rows those are.")


def like_for_like(
    saved: SavedScores, label: int, approve_below: float, live_auc: float | None
) -> LikeForLike | None:
    """The held-out AUC of the class `label`. None if no rows were held out."""
    rows: Any = next((rows for rows in HELD_OUT_SETS if rows in saved.scored), None)
    if rows is None:
        return None

    def auc_of(scored: Scored) -> float | None:
        return ranking.auc_of(
            scored.probabilities[:, label], scored.labels == label, scored.weights
        )

    scored = saved.scored[rows]
    approved = scored.where(scored.probabilities[:, label] < approve_below)
    return LikeForLike(
        auc=auc_of(approved),
        live_auc=live_auc,
        auc_of_all=auc_of(scored),
        rows=len(approved.labels),
        measured_on=rows,
    )
