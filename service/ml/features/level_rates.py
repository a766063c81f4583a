"""Bins a factor of many levels by each level's event rate, so that trees can cut it like a number.

Sorting hundreds of levels afresh at every node fits noise. So each level gets one rate, shrunk
towards the mean, and the model stores a table from level to bin.

A level's rate holds the labels of its own rows, which trees would learn to read back. So rates are
*cross-fitted*: the rows are dealt into folds, and in training a row takes its level's rate from the
other folds alone. Out-of-bag scores must see the same rates, which is what `CrossFit` is for.
"""

from typing import NamedTuple

import numpy as np

from service.ml.features.binning import FeatureBins, bin_edges
from service.runtime.arrays import Array

MOST_LEVELS_AS_SETS = 16  # For each class after the first, as one order serves many classes badly.
PRIOR_ROWS = 30  # A level with this many rows is shrunk halfway to the mean.
RATE_BINS = 64
BEYOND_CHANCE = 2.5  # Standard errors by which the rates must predict rows outside their folds.


class CrossFit(NamedTuple):
    """Shows some training rows to a model as its members saw them.

    It swaps a row's level for a stand-in: a level whose stored bin is the row's cross-fitted one.
    """

    features: Array  # int64 (rated factors,)
    starts: Array  # int64 (rated factors + 1,): where each one's levels begin
    codes: Array  # float64 (levels,): ascending within each factor
    stand_ins: Array  # float64 (folds, levels)
    folds: Array  # uint8 (rows,)

    def apply(self, matrix: Array) -> Array:
        """The matrix of these rows with their stand-ins. It is a copy, unless there are none."""
        matrix = matrix.copy() if len(self.features) else matrix
        for feature, start, end in zip(self.features, self.starts, self.starts[1:], strict=False):
            rows = np.flatnonzero(~np.isnan(matrix[:, feature]))
            levels = start + np.searchsorted(self.codes[start:end], matrix[rows, feature])
            matrix[rows, feature] = self.stand_ins[self.folds[rows], levels]
        return matrix

    def take(self, rows: Array) -> "CrossFit":
        """For only these of the rows."""
        return self._replace(folds=self.folds[rows]) if len(self.features) else self


NO_CROSS_FIT = CrossFit(*[np.zeros(0, np.int64)] * 5)


def large_factors(matrix: Array, is_factor: Array, n_classes: int) -> list[int]:
    """The factors that have too many levels to be split into sets."""
    columns = ((at, matrix[:, at]) for at in np.flatnonzero(is_factor).tolist())
    most = MOST_LEVELS_AS_SETS * (n_classes - 1)
    return [at for at, column in columns if len(np.unique(column[~np.isnan(column)])) > most]


def bin_by_rate(
    matrix: Array, features: list[int], labels: Array, weights: Array, folds: Array
) -> tuple[dict[int, FeatureBins], CrossFit]:
    """The bins of those factors, and the stand-ins with which to train on them."""
    learned, n_folds = [], int(folds.max()) + 1
    for column in (matrix[:, feature] for feature in features):
        rows = np.flatnonzero(~np.isnan(column))
        learned.append(_bin_factor(column[rows], labels[rows], weights[rows], folds[rows], n_folds))
    bins, stand_ins = zip(*learned, strict=True)
    cross_fit = CrossFit(
        np.array(features),
        np.cumsum([0, *(len(of_factor.points) for of_factor in bins)]),
        np.concatenate([of_factor.points for of_factor in bins]),
        np.hstack(stand_ins),
        folds.astype(np.uint8),
    )
    return dict(zip(features, bins, strict=True)), cross_fit


def _bin_factor(
    column: Array, labels: Array, weights: Array, folds: Array, n_folds: int
) -> tuple[FeatureBins, Array]:
    codes, levels, counts = np.unique(column, return_inverse=True, return_counts=True)
    weights = weights / weights.mean()
    # About the mean, so that a rate of 0 is the mean and a level with no rows has it.
    target = _class_values(levels, labels, weights)[labels]
    target -= np.average(target, weights=weights)
    sums, totals = (
        np.bincount(folds * len(codes) + levels, values, n_folds * len(codes)).reshape(n_folds, -1)
        for values in (weights * target, weights)
    )
    rates = sums.sum(axis=0) / (totals.sum(axis=0) + PRIOR_ROWS)
    cross_rates = (sums.sum(axis=0) - sums) / (totals.sum(axis=0) - totals + PRIOR_ROWS)
    # Each pair of rows stands twice in this sum, which doubles its variance.
    agreement = weights * target * cross_rates[folds, levels]
    if agreement.sum() <= BEYOND_CHANCE * (2 * (agreement**2).sum()) ** 0.5:
        rates, cross_rates = 0 * rates, 0 * cross_rates  # As with random ids: they tell nothing.

    # The last of each stands for all the levels that training has not seen.
    rates, all_codes = np.r_[rates, 0], np.r_[codes, np.nextafter(codes[-1], np.inf)]
    distinct, which = np.unique(rates, return_inverse=True)
    edges = bin_edges(distinct, np.bincount(which, np.r_[counts, 1]), RATE_BINS)
    level_bins = np.searchsorted(edges, rates, side="right").astype(np.uint8)
    code_in_bin = all_codes[np.unique(level_bins, return_index=True)[1]]
    stand_ins = code_in_bin[np.searchsorted(edges, cross_rates, side="right")]
    return FeatureBins(codes, level_bins[:-1], len(edges) + 1, int(level_bins[-1])), stand_ins


def _class_values(levels: Array, labels: Array, weights: Array) -> Array:
    """A number for each class, whose mean is a level's rate: 0 and 1, if there are two.

    With more, it is the direction in which the levels' mixes of classes differ most.
    """
    if (n_classes := labels.max() + 1) <= 2:
        return np.array([0.0, 1.0])
    table = np.bincount(levels * n_classes + labels, weights, (levels.max() + 1) * n_classes)
    table = table.reshape(-1, n_classes)
    totals = table.sum(axis=1, keepdims=True)
    gaps = (table - totals * table.sum(axis=0) / table.sum()) / (totals + PRIOR_ROWS) ** 0.5
    direction: Array = np.linalg.eigh(gaps.T @ gaps)[1][:, -1]
    return direction
