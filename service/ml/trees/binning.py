"""Turns each feature's values into one byte, the only form in which trees see them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from service.ml.arrays import Array
from service.ml.compiling import kernel, step, unsigned

MISSING_BIN = 255
UNSEEN_BIN = 254  # Of a factor. No training row has it, so it follows each split's larger side.
LAST_BIN = 254
MAX_NUMBER_BINS = 255
MAX_LEVEL_BINS = 254
POOL_ABOVE_LEVELS = 32
ROWS_TO_ESTIMATE_A_LEVEL = 10

Specials = Mapping[int, Sequence[float]]
"""By feature: the codes that stand among its numbers, but are each a case of their own."""
NO_SPECIALS: Specials = {}


class Bins(NamedTuple):
    """Feature `f` owns `points[starts[f]:starts[f + 1]]`, in ascending order, each with a bin.

    A number takes the bin of the last point at or below it. Its ordinary bins count up from 0, and
    those of its special values down from LAST_BIN. A factor's points are the codes seen in
    training, and must be met exactly.
    """

    points: Array  # float64 (points,)
    point_bins: Array  # uint8 (points,)
    starts: Array  # int64 (features + 1,)
    is_factor: Array  # bool (features,)
    counts: Array  # int64 (features,): the ordinary bins in use
    special_counts: Array  # int64 (features,)

    def of(self, feature: int) -> tuple[Array, Array]:
        own = slice(self.starts[feature], self.starts[feature + 1])
        return self.points[own], self.point_bins[own]


def learn_bins(
    matrix: Array,
    is_factor: Array,
    specials: Specials = NO_SPECIALS,
    number_bins: int = MAX_NUMBER_BINS,
    level_bins: int = MAX_LEVEL_BINS,
) -> Bins:
    points, point_bins, counts = [], [], []
    for feature, column in enumerate(_columns(matrix)):
        values, rows = np.unique(column[~np.isnan(column)], return_counts=True)
        if is_factor[feature]:
            points.append(values)
            point_bins.append(_pool_levels(rows, level_bins))
            counts.append(int(point_bins[-1].max(initial=0)) + 1)
            continue
        codes = np.array(specials.get(feature, ()), np.float64)
        if len(codes):
            ordinary = ~np.isin(values, codes)
            values, rows = values[ordinary], rows[ordinary]
        edges = _edges(values, rows, min(number_bins, MAX_NUMBER_BINS - len(codes)))
        # Each special value gets a stretch of the number line that holds nothing else.
        points.append(np.unique(np.r_[-np.inf, edges, codes, np.nextafter(codes, np.inf)]))
        point_bins.append(np.searchsorted(edges, points[-1], side="right").astype(np.uint8))
        point_bins[-1][np.searchsorted(points[-1], codes)] = LAST_BIN - np.arange(len(codes))
        counts.append(len(edges) + 1)
    return Bins(
        np.concatenate(points),
        np.concatenate(point_bins),
        np.cumsum([0, *map(len, points)]),
        is_factor,
        np.array(counts),
        np.array([len(specials.get(feature, ())) for feature in range(len(points))]),
    )


def _columns(matrix: Array) -> Iterator[Array]:
    """Eight at a time, since that many share a line of the cache."""
    for first in range(0, matrix.shape[1], 8):
        yield from np.ascontiguousarray(matrix[:, first : first + 8].T)


def _edges(values: Array, rows: Array, most_bins: int) -> Array:
    """Midpoints between neighbouring values: all of them if they fit, else at quantiles."""
    below = np.arange(len(values) - 1)
    if len(values) > most_bins:
        # A value that fills many bins by itself, such as zero, should use up only one.
        reached = np.cumsum(np.minimum(rows, rows.sum() / most_bins))
        quantiles = np.linspace(0, reached[-1], most_bins + 1)[1:-1]
        below = np.unique(np.searchsorted(reached, quantiles).clip(max=len(values) - 2))
    low, high = values[below], values[below + 1]
    middle = low / 2 + high / 2
    return np.where(middle > low, middle, high)


def _pool_levels(rows: Array, most_bins: int) -> Array:
    """The bin of each level. In a large factor, the rare levels share the last bin."""
    if len(rows) <= POOL_ABOVE_LEVELS:
        return np.arange(len(rows), dtype=np.uint8)
    commonest = np.argsort(-rows, kind="stable")[: most_bins - 1]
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
    points, point_bins, starts, is_factor, _, _ = bins
    for row in range(matrix.shape[0]):
        for feature in range(matrix.shape[1]):
            value, start = matrix[row, feature], starts[feature]
            passed = _count_up_to(points, start, starts[feature + 1] - start, value)
            if np.isnan(value):
                binned[row, feature] = MISSING_BIN
            elif not is_factor[feature] or (passed > 0 and points[start + passed - 1] == value):
                binned[row, feature] = point_bins[unsigned(start + passed - 1)]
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
