"""How far new rows have drifted from those of training, by the population stability index (PSI)."""

import numpy as np
from pydantic import BaseModel, Field

from service.errors import Notice, notice
from service.ml.evaluation.drift_reference import DriftReference, Histograms
from service.ml.features.bin_labels import describe_groups
from service.ml.features.binning import LAST_BIN, MISSING_BIN, UNSEEN_BIN
from service.ml.features.schema import Feature
from service.runtime.arrays import Array

FEWEST_ROWS = 100
STABLE, SHIFTED = 0.10, 0.25  # The customary thresholds of the PSI.


def psi(expected: Array, actual: Array) -> float:
    """From counts by bin. Half a row is added to each bin in use, so an empty one stays finite."""
    in_use = (expected + actual) > 0
    before, after = (
        (counts[in_use] + 0.5) / (counts[in_use] + 0.5).sum() for counts in (expected, actual)
    )
    return float(((after - before) * np.log(after / before)).sum())


class FeatureBin(BaseModel):
    """Some of a feature's values, fixed at training."""

    label: str = Field(description="Which values it holds, in words.")
    expected: float = Field(description="Its share of the training rows.")
    actual: float = Field(description="Its share now.")


class FeatureDrift(BaseModel):
    """One feature's drift."""

    name: str = Field(description="The feature.")
    psi: float | None = Field(description="Its population stability index.")
    bins: list[FeatureBin] = Field(description="Which way it moved. Empty with under 100 rows.")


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


def _feature_drift(feature: Feature, at: int, trained: Histograms, actual: Array) -> FeatureDrift:
    bins, expected = trained.bins, trained.counts[at]
    labels = [group["label"] for group in describe_groups(feature, at, bins, np.arange(256))]
    numbers = [*range(bins.counts[at]), *LAST_BIN - np.arange(bins.special_counts[at]), MISSING_BIN]
    by_number = dict(zip(numbers, labels, strict=True))
    if bins.is_factor[at]:
        by_number.setdefault(UNSEEN_BIN, "any new level")
    shares = [
        FeatureBin(
            label=label, expected=expected[n] / expected.sum(), actual=actual[n] / actual.sum()
        )
        for n, label in by_number.items()
        if expected[n] or actual[n]
    ]
    return FeatureDrift(name=feature.name, psi=psi(expected, actual), bins=shares)


def score_psi(reference: DriftReference, of_scores: Array, label: int) -> float | None:
    """The PSI of one class's scores, from their counts. None without a baseline or enough rows."""
    if reference.scores is None or of_scores.sum() < FEWEST_ROWS:
        return None
    return psi(reference.scores.counts[label], of_scores)


def measure_drift(
    reference: DriftReference,
    model_id: str,
    inputs: list[Feature],
    of_features: Array,
    of_scores: Array,
    label: int,
) -> Drift:
    """Compares counts by bin, of each feature and of one class's scores, with the reference."""
    n_rows, scores, warnings = int(of_features[0].sum()), [], []
    features = [
        _feature_drift(feature, at, reference.features, of_features[at])
        if n_rows >= FEWEST_ROWS
        else FeatureDrift(name=feature.name, psi=None, bins=[])
        for at, feature in enumerate(inputs)
    ]
    features.sort(key=lambda feature: -(feature.psi or 0))
    if n_rows < FEWEST_ROWS:
        warnings.append(too_few("rows to measure drift", n_rows))
    if reference.scores is None:
        message = "The model had no out-of-sample scores to serve as a baseline."
        warnings.append(notice("no_score_baseline", message))
    elif of_scores.sum() >= FEWEST_ROWS:
        expected = reference.scores.counts[label]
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
        model=model_id,
        score_psi=score_psi(reference, of_scores, label),
        scores=scores,
        features=features,
        warnings=warnings,
    )
