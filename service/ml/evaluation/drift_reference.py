"""How a model's features and scores were distributed in training. It is stored with the model."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from service.ml.features.binning import NO_SPECIALS, Bins, Specials, apply_bins, learn_bins
from service.ml.features.schema import Schema
from service.runtime.arrays import Array, from_npz, to_npz

NUMBER_BINS, LEVEL_BINS = 10, 20
MOST_ROWS = 100_000


def count_bins(binned: Array) -> Array:
    """int64 (columns, 256): how many rows have each bin."""
    return np.array([np.bincount(column, minlength=256) for column in binned.T])


class Histograms(NamedTuple):
    """The bins of some columns, and how many rows fall in each.

    Missing values and each special value have bins of their own. So do unseen levels, unless the
    factor's rare levels are pooled.
    """

    bins: Bins
    counts: Array

    @classmethod
    def of(cls, matrix: Array, is_factor: Array, specials: Specials = NO_SPECIALS) -> "Histograms":
        bins = learn_bins(matrix, is_factor, specials, NUMBER_BINS, LEVEL_BINS)
        return cls(bins, count_bins(apply_bins(bins, matrix)))


def as_weighted(values: Array, weights: Array | None, random: np.random.Generator) -> Array:
    """A sample of the rows, in which each stands as often as its weight says."""
    if weights is None:
        return values[random.permutation(len(values))[:MOST_ROWS]]
    return values[random.choice(len(values), MOST_ROWS // 2, p=weights / weights.sum())]


@dataclass(frozen=True)
class DriftReference:
    """Histograms of a model's features and scores at training, on bins that stay fixed."""

    features: Histograms
    scores: Histograms | None  # A column for each class. None if no score was out of sample.

    @classmethod
    def of(cls, schema: Schema, matrix: Array, scores: Array | None) -> "DriftReference":
        specials = {at: feature.special_values for at, feature in enumerate(schema.features)}
        of_scores = (
            None if scores is None else Histograms.of(scores, np.zeros(scores.shape[1], bool))
        )
        return cls(Histograms.of(matrix, schema.is_factor, specials), of_scores)

    def bins_of(self, matrix: Array) -> Array:
        """uint8 (rows, features): each value's bin in the reference."""
        return apply_bins(self.features.bins, matrix)

    def count_scores(self, probabilities: Array, label: int) -> Array:
        """int64 (256,): how many of one class's probabilities fall in each of its bins."""
        if self.scores is None:
            return np.zeros(256, np.int64)
        points, bins = self.scores.bins.of(label)
        return np.bincount(
            bins[np.searchsorted(points, probabilities, side="right") - 1], minlength=256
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
    def from_bytes(cls, stored: bytes) -> "DriftReference":
        arrays = from_npz(stored)

        def spread(kind: str) -> Histograms:
            return Histograms(Bins.from_arrays(arrays, f"{kind}."), arrays[f"{kind}.rows"])

        return cls(spread("features"), spread("scores") if "scores.rows" in arrays else None)
