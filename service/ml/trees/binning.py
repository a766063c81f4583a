"""Turns each feature's values into one byte, the only form in which trees see them."""

from typing import NamedTuple

import numpy as np

from service.ml.arrays import Array
from service.ml.trees.compiling import kernel, step, unsigned

MISSING_BIN = 255
UNSEEN_BIN = 254  # Of a factor. No training row has it, so it follows each split's larger side.
MAX_NUMBER_BINS = 255
MAX_LEVEL_BINS = 254
POOL_ABOVE_LEVELS = 32
ROWS_TO_ESTIMATE_A_LEVEL = 10


class Bins(NamedTuple):
    """Feature `f` owns `points[starts[f]:starts[f + 1]]`, in ascending order.

    For a number, these are the edges between bins; a value on an edge belongs above it. For a
    factor, they are the codes seen in training, and `level_bins` holds the bin of each.
    """

    points: Array  # float64 (points,)
    level_bins: Array  # uint8 (points,)
    starts: Array  # int64 (features + 1,)
    is_factor: Array  # bool (features,)
    counts: Array  # int64 (features,): bins in use, apart from the missing one


def learn_bins(matrix: Array, is_factor: Array) -> Bins:
    points, level_bins, counts = [], [], []
    for column, factor in zip(matrix.T, is_factor, strict=True):
        values, rows = np.unique(column[~np.isnan(column)], return_counts=True)
        points.append(values if factor else _edges(values, rows))
        level_bins.append(_pool_levels(rows) if factor else np.zeros(len(points[-1]), np.uint8))
        counts.append(int(level_bins[-1].max(initial=0)) + 1 if factor else len(points[-1]) + 1)
    starts = np.cumsum([0, *map(len, points)])
    return Bins(
        np.concatenate(points), np.concatenate(level_bins), starts, is_factor, np.array(counts)
    )


def _edges(values: Array, rows: Array) -> Array:
    """Midpoints between neighbouring values: all of them if they fit, else at quantiles."""
    below = np.arange(len(values) - 1)
    if len(values) > MAX_NUMBER_BINS:
        # A value that fills many bins by itself, such as zero, should use up only one.
        reached = np.cumsum(np.minimum(rows, rows.sum() / MAX_NUMBER_BINS))
        quantiles = np.linspace(0, reached[-1], MAX_NUMBER_BINS + 1)[1:-1]
        below = np.unique(np.searchsorted(reached, quantiles).clip(max=len(values) - 2))
    low, high = values[below], values[below + 1]
    middle = low / 2 + high / 2
    return np.where(middle > low, middle, high)


def _pool_levels(rows: Array) -> Array:
    """The bin of each level. In a large factor, the rare levels share the last bin."""
    if len(rows) <= POOL_ABOVE_LEVELS:
        return np.arange(len(rows), dtype=np.uint8)
    commonest = np.argsort(-rows, kind="stable")[: MAX_LEVEL_BINS - 1]
    kept = commonest[rows[commonest] >= ROWS_TO_ESTIMATE_A_LEVEL]
    bins = np.full(len(rows), len(kept), np.uint8)
    bins[kept] = np.arange(len(kept))
    return bins


def apply_bins(bins: Bins, matrix: Array) -> Array:
    """uint8 (rows, features), row-major, for a float64 matrix of the same shape."""
    binned = np.empty(matrix.shape, np.uint8)
    # One layout and one set of flags, so that one compiled version serves every caller.
    _bin_rows(bins, np.require(matrix, np.float64, ["C", "W"]), binned)
    return binned


@kernel
def _bin_rows(bins: Bins, matrix: Array, binned: Array) -> None:
    points, level_bins, starts, is_factor, _ = bins
    for row in range(matrix.shape[0]):
        for feature in range(matrix.shape[1]):
            value, start = matrix[row, feature], starts[feature]
            passed = _count_up_to(points, start, starts[feature + 1] - start, value)
            if np.isnan(value):
                binned[row, feature] = MISSING_BIN
            elif not is_factor[feature]:
                binned[row, feature] = passed
            elif passed > 0 and points[start + passed - 1] == value:
                binned[row, feature] = level_bins[start + passed - 1]
            else:
                binned[row, feature] = UNSEEN_BIN


@step
def _count_up_to(points: Array, start: int, length: int, value: float) -> int:
    """How many of `length` points from `start` are at most `value`: a search without branches."""
    if length == 0:
        return 0
    at = start
    while length > 1:
        half = length >> 1
        at += half & -int(points[unsigned(at + half)] <= value)
        length -= half
    return at - start + int(points[unsigned(at)] <= value)
