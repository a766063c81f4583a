"""How features and scores were spread in training, and how far other rows have drifted from it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from service.errors import Notice, notice
from service.ml.arrays import Array, from_npz, to_npz
from service.ml.data.schema import Schema
from service.ml.predictor import Predictor
from service.ml.trees.binning import NO_SPECIALS, Bins, Specials, apply_bins, learn_bins

NUMBER_BINS, LEVEL_BINS = 10, 20
FEWEST_ROWS = 100
MOST_ROWS = 100_000
ROWS_TO_COMPARE, ALIKE = 5_000, 0.05


def count_bins(binned: Array) -> Array:
    """int64 (columns, 256)."""
    return np.array([np.bincount(column, minlength=256) for column in binned.T])


def psi(expected: Array, actual: Array) -> float:
    """From counts by bin. Half a row is added to each bin in use, so an empty one stays finite."""
    in_use = (expected + actual) > 0
    before, after = (
        (counts[in_use] + 0.5) / (counts[in_use] + 0.5).sum() for counts in (expected, actual)
    )
    return float(((after - before) * np.log(after / before)).sum())


class Spread(NamedTuple):
    """Missing values and each special value have bins of their own. So do unseen levels, unless
    the factor's rare levels are pooled.
    """

    bins: Bins
    counts: Array

    @classmethod
    def of(cls, matrix: Array, is_factor: Array, specials: Specials = NO_SPECIALS) -> "Spread":
        bins = learn_bins(matrix, is_factor, specials, NUMBER_BINS, LEVEL_BINS)
        return cls(bins, count_bins(apply_bins(bins, matrix)))


def sample_to_compare(matrix: Array, chosen: Array) -> Array:
    """Some of the chosen rows, evenly spread among them."""
    rows = np.flatnonzero(chosen)
    sample: Array = matrix[rows[:: -(-len(rows) // ROWS_TO_COMPARE)]]
    return sample


def scores_alike(predictor: Predictor, matrix: Array, held: Array) -> bool:
    """Whether its scores of its training rows and of held rows are spread alike, but for chance."""
    own, new = (predictor.predict(sample_to_compare(matrix, rows))[:, :1] for rows in (~held, held))
    spread = Spread.of(own, np.zeros(1, bool))
    by_chance = 2 * NUMBER_BINS * (1 / len(own) + 1 / len(new))
    return psi(spread.counts[0], count_bins(apply_bins(spread.bins, new))[0]) < ALIKE + by_chance


def as_weighted(values: Array, weights: Array | None, random: np.random.Generator) -> Array:
    """A sample of the rows, in which each stands as often as its weight says."""
    if weights is None:
        return values[random.permutation(len(values))[:MOST_ROWS]]
    return values[random.choice(len(values), MOST_ROWS // 2, p=weights / weights.sum())]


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


@dataclass(frozen=True)
class Baseline:
    features: Spread
    scores: Spread | None  # A column for each class. None if no score was out of sample.

    @classmethod
    def of(cls, schema: Schema, matrix: Array, scores: Array | None) -> "Baseline":
        specials = {at: feature.special_values for at, feature in enumerate(schema.features)}
        of_scores = None if scores is None else Spread.of(scores, np.zeros(scores.shape[1], bool))
        return cls(Spread.of(matrix, schema.is_factor, specials), of_scores)

    def bins_of(self, matrix: Array) -> Array:
        return apply_bins(self.features.bins, matrix)

    def count_scores(self, probabilities: Array, label: int) -> Array:
        if self.scores is None:
            return np.zeros(256, np.int64)
        points, bins = self.scores.bins.of(label)
        return np.bincount(
            bins[np.searchsorted(points, probabilities, side="right") - 1], minlength=256
        )

    def drift(
        self, model_id: str, names: list[str], of_features: Array, of_scores: Array, label: int
    ) -> Drift:
        n_rows, score_psi, scores, warnings = int(of_features[0].sum()), None, [], []
        features = [
            FeatureDrift(name=name, psi=psi(expected, actual) if n_rows >= FEWEST_ROWS else None)
            for name, expected, actual in zip(names, self.features.counts, of_features, strict=True)
        ]
        features.sort(key=lambda feature: -(feature.psi or 0))
        if n_rows < FEWEST_ROWS:
            warnings.append(too_few("rows to measure drift", n_rows))
        if self.scores is None:
            message = "The model had no out-of-sample scores to serve as a baseline."
            warnings.append(notice("no_score_baseline", message))
        elif of_scores.sum() >= FEWEST_ROWS:
            expected = self.scores.counts[label]
            score_psi = psi(expected, of_scores)
            scores = [
                ScoreBin(
                    start=max(start, 0),
                    expected=before / expected.sum(),
                    actual=now / of_scores.sum(),
                )
                for start, before, now in zip(
                    self.scores.bins.of(label)[0], expected, of_scores, strict=False
                )
            ]
        return Drift(
            model=model_id, score_psi=score_psi, scores=scores, features=features, warnings=warnings
        )

    def to_bytes(self) -> bytes:
        arrays: dict[str, Array] = {}
        for kind, spread in (("features", self.features), ("scores", self.scores)):
            parts = (
                spread.bins._asdict() | {"rows": spread.counts.astype(np.int32)} if spread else {}
            )
            arrays |= {f"{kind}.{name}": part for name, part in parts.items()}
        return to_npz(arrays)

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Baseline":
        arrays = from_npz(stored)

        def spread(kind: str) -> Spread:
            return Spread(Bins.from_arrays(arrays, f"{kind}."), arrays[f"{kind}.rows"])

        return cls(spread("features"), spread("scores") if "scores.rows" in arrays else None)


def too_few(what: str, count: int) -> Notice:
    return notice(
        "too_few_rows", f"There are too few {what}: {count}, where {FEWEST_ROWS} are needed."
    )
