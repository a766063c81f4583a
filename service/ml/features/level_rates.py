"""Bins a factor of many levels by each level's event rate, so that trees can cut it like a number.

Sorting hundreds of levels afresh at every node fits noise. So each level gets one rate, shrunk
towards the mean, and the model stores a table from level to bin.

A level's rate holds the labels of its own rows, which trees would learn to read back. So rates are
*cross-fitted*: the rows are dealt into folds, and in training a row takes its level's rate from the
other folds alone. Out-of-bag scores must see the same rates, which is what `CrossFit` is for.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from service.ml.features.binning import FeatureBins, bin_edges
from service.runtime.arrays import Array
from service.runtime.progress import Progress, unobserved
from service.runtime.threads import blocks

MOST_LEVELS_AS_SETS = 16  # For each class after the first, as one order serves many classes badly.
PRIOR_ROWS = 30  # A level with this many rows is shrunk halfway to the mean.
RATE_BINS = 64
BEYOND_CHANCE = 2.5  # Standard errors by which the rates must predict rows outside their folds.
CHANCE_OF_AN_OUTLIER = 0.001  # That any level of a factor of random ids is taken to stand out.
CELLS_AT_ONCE = 20_000_000
ROWS_FOR_SETS = 100  # Of the mean level. With so many, sets of levels fit little noise.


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

    def in_blocks(
        self, matrix: Array, work: Callable[[Array, slice], Array], progress: Progress = unobserved
    ) -> Array:
        """Joins the results of `work(part of apply(matrix), its rows)`, with no whole copy."""
        size = max(CELLS_AT_ONCE // matrix.shape[1] // 8, 1) * 8  # Bags hold 8 rows in a byte.
        results = []
        for rows in blocks(len(matrix), size):
            results.append(work(self.take(rows).apply(matrix[rows]), rows))
            progress(rows.stop / len(matrix))
        return np.concatenate(results)

    def take(self, rows: Array | slice) -> "CrossFit":
        """For only these of the rows."""
        return self._replace(folds=self.folds[rows]) if len(self.features) else self


NO_CROSS_FIT = CrossFit(*[np.zeros(0, np.int64)] * 5)


def large_factors(matrix: Array, is_factor: Array, n_classes: int) -> list[int]:
    """The factors that have too many levels to be split into sets."""
    columns = ((at, matrix[:, at]) for at in np.flatnonzero(is_factor).tolist())
    most = MOST_LEVELS_AS_SETS * (n_classes - 1)
    return [at for at, column in columns if len(np.unique(column[~np.isnan(column)])) > most]


def bin_by_rate(
    matrix: Array,
    features: list[int],
    labels: Array,
    weights: Array,
    folds: Array,
    order: Array | None,
    is_additive: bool,
    progress: Progress = unobserved,
) -> tuple[dict[int, FeatureBins], CrossFit]:
    """The bins of those factors, and the stand-ins with which to train on them.

    A factor whose rates tell nothing may still act together with another feature. So if its levels
    have many rows, and the model is not additive, it is left out here, to be split into sets.
    """
    learned, n_folds = {}, int(folds.max()) + 1
    # Rows of one group, or of one time, may be near copies, and so count as one piece of evidence.
    clusters = np.arange(len(labels)) if order is None else np.unique(order, return_inverse=True)[1]
    for n_done, feature in enumerate(features):
        progress(n_done / len(features))
        rows = np.flatnonzero(~np.isnan(column := matrix[:, feature]))
        rated = _bin_factor(
            column[rows], labels[rows], weights[rows], folds[rows], clusters[rows], n_folds
        )
        if rated.predicts or is_additive or len(rows) < ROWS_FOR_SETS * len(rated.bins.points):
            learned[feature] = rated
    if not learned:
        return {}, NO_CROSS_FIT
    bins, stand_ins, _ = zip(*learned.values(), strict=True)
    cross_fit = CrossFit(
        np.array(list(learned)),
        np.cumsum([0, *(len(of_factor.points) for of_factor in bins)]),
        np.concatenate([of_factor.points for of_factor in bins]),
        np.hstack(stand_ins),
        folds.astype(np.uint8),
    )
    return dict(zip(learned, bins, strict=True)), cross_fit


class _RatedFactor(NamedTuple):
    bins: FeatureBins
    stand_ins: Array
    predicts: bool  # Whether its rates, taken together, do better than chance.


def _bin_factor(
    column: Array, labels: Array, weights: Array, folds: Array, clusters: Array, n_folds: int
) -> _RatedFactor:
    codes, levels, counts = np.unique(column, return_inverse=True, return_counts=True)
    weights = weights / weights.mean()
    # About the mean, so that a rate of 0 is the mean and a level with no rows has it.
    target = _class_values(levels, labels, weights)[labels]
    target -= np.average(target, weights=weights)

    def by_fold_and_level(values: Array) -> Array:
        cells = np.bincount(folds * len(codes) + levels, values, n_folds * len(codes))
        return cells.reshape(n_folds, -1)

    sums, totals = by_fold_and_level(weights * target), by_fold_and_level(weights)
    rates = sums.sum(axis=0) / (totals.sum(axis=0) + PRIOR_ROWS)
    cross_rates = (sums.sum(axis=0) - sums) / (totals.sum(axis=0) - totals + PRIOR_ROWS)
    # Each pair of rows stands twice in this sum, which doubles its variance.
    agreement = weights * target * cross_rates[folds, levels]
    predicts = bool(agreement.sum() > BEYOND_CHANCE * (2 * (agreement**2).sum()) ** 0.5)
    if not predicts:  # As with random ids. Yet one level, such as a bad broker, may stand out.
        together = np.unique(clusters * len(codes) + levels, return_inverse=True)[1]
        squares = by_fold_and_level(weights * np.bincount(together, weights)[together])
        outside = (part.sum(axis=0) - part for part in (sums, totals, squares))
        is_outlier = _stands_out(target, *outside).all(axis=0)
        rates, cross_rates = rates * is_outlier, cross_rates * is_outlier

    # The last of each stands for all the levels that training has not seen.
    rates, all_codes = np.r_[rates, 0], np.r_[codes, np.nextafter(codes[-1], np.inf)]
    distinct, which = np.unique(rates, return_inverse=True)
    edges = bin_edges(distinct, np.bincount(which, np.r_[counts, 1]), RATE_BINS)
    level_bins = np.searchsorted(edges, rates, side="right").astype(np.uint8)
    code_in_bin = all_codes[np.unique(level_bins, return_index=True)[1]]
    stand_ins = code_in_bin[np.searchsorted(edges, cross_rates, side="right")]
    bins = FeatureBins(codes, level_bins[:-1], len(edges) + 1, int(level_bins[-1]))
    return _RatedFactor(bins, stand_ins, predicts)


def _stands_out(target: Array, sums: Array, totals: Array, squares: Array) -> Array:
    """bool (folds, levels): which rates chance could hardly give, by Chernoff's bound."""
    low, span, tiny = target.min(), max(np.ptp(target), 1e-9), 1e-12
    rates, mean = (
        ((sums / totals.clip(tiny) - low) / span).clip(0, 1),
        np.clip(-low / span, tiny, 1 - tiny),
    )
    n_rows = totals**2 / squares.clip(tiny)  # As many equal rows as the weighted ones are worth.
    surprise: Array = n_rows * (rel_entr(rates, mean) + rel_entr(1 - rates, 1 - mean))
    return surprise > math.log(sums.shape[1] / CHANCE_OF_AN_OUTLIER)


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
