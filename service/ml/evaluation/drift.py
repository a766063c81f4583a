"""How far new rows have drifted from those of training, by the population stability index (PSI)."""

import numpy as np
from pydantic import BaseModel, Field

from service.errors import Notice, notice
from service.ml.evaluation.drift_reference import DriftReference
from service.runtime.arrays import Array

FEWEST_ROWS = 100


def psi(expected: Array, actual: Array) -> float:
    """From counts by bin. Half a row is added to each bin in use, so an empty one stays finite."""
    in_use = (expected + actual) > 0
    before, after = (
        (counts[in_use] + 0.5) / (counts[in_use] + 0.5).sum() for counts in (expected, actual)
    )
    return float(((after - before) * np.log(after / before)).sum())


class FeatureDrift(BaseModel):
    """One feature's drift."""

    name: str = Field(description="The feature.")
    psi: float | None = Field(description="Its population stability index.")


class ScoreBin(BaseModel):
    """One stretch of scores, fixed at training."""

    start: float = Field(description="Its least probability.")
    expected: float = Field(description="Its share of the out-of-sample scores at training.")
    actual: float = Field(description="Its share now.")


class Drift(BaseModel):
    """Population stability: under 0.10 is usually taken as stable, and over 0.25 as a shift."""

    model: str = Field(description="The model whose training is the baseline.")
    score_psi: float | None = Field(description="Of the scores. Null with under 100 rows.")
    scores: list[ScoreBin] = Field(description="The two distributions of scores.")
    features: list[FeatureDrift] = Field(description="The most drifted first.")
    warnings: list[Notice] = Field(description="Why a figure is not given.")


def too_few(what: str, count: int) -> Notice:
    """The warning that a figure is left out for lack of rows."""
    return notice(
        "too_few_rows", f"There are too few {what}: {count}, where {FEWEST_ROWS} are needed."
    )


def measure_drift(
    reference: DriftReference,
    model_id: str,
    names: list[str],
    of_features: Array,
    of_scores: Array,
    label: int,
) -> Drift:
    """Compares counts by bin, of each feature and of one class's scores, with the reference."""
    n_rows, score_psi, scores, warnings = int(of_features[0].sum()), None, [], []
    features = [
        FeatureDrift(name=name, psi=psi(expected, actual) if n_rows >= FEWEST_ROWS else None)
        for name, expected, actual in zip(
            names, reference.features.counts, of_features, strict=True
        )
    ]
    features.sort(key=lambda feature: -(feature.psi or 0))
    if n_rows < FEWEST_ROWS:
        warnings.append(too_few("rows to measure drift", n_rows))
    if reference.scores is None:
        message = "The model had no out-of-sample scores to serve as a baseline."
        warnings.append(notice("no_score_baseline", message))
    elif of_scores.sum() >= FEWEST_ROWS:
        expected = reference.scores.counts[label]
        score_psi = psi(expected, of_scores)
        scores = [
            ScoreBin(
                start=max(start, 0),
                expected=before / expected.sum(),
                actual=now / of_scores.sum(),
            )
            for start, before, now in zip(
                reference.scores.bins.of(label)[0], expected, of_scores, strict=False
            )
        ]
    return Drift(
        model=model_id, score_psi=score_psi, scores=scores, features=features, warnings=warnings
    )
