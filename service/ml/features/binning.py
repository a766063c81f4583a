"""Turns each feature's values into one byte, the only form in which trees see them.

A numeric feature is cut into at most 255 ranges, called bins, and a factor (a categorical feature)
gets a bin for each level. Finding a split then takes a small histogram rather than a sort.
`learn_bins` chooses the bins from the training rows, and `apply_bins` looks values up in them.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from service.runtime.arrays import Array, as_plain
from service.runtime.compiling import kernel, unsigned
from service.runtime.progress import Progress, unobserved
from service.runtime.threads import blocks, in_threads

MISSING_BIN = 255
# The bin of a factor's unseen levels. No training row has it, so it follows the larger side of each
# split.
UNSEEN_BIN = 254
LAST_BIN = 254  # The highest bin for a value that is not missing.
ROWS_IN_STEP = 64  # How many binary searches `_bin_rows` interleaves.
ROWS_PER_TASK, COLUMNS_PER_TASK = 4096, 4  # The size of one thread's piece of work.
MAX_NUMBER_BINS = 255
MAX_LEVEL_BINS = 254
POOL_ABOVE_LEVELS = 32  # A factor with more levels than this puts its rare ones in a shared bin.
ROWS_TO_ESTIMATE_A_LEVEL = 10  # A level with fewer training rows than this is rare.

Specials = Mapping[int, Sequence[float]]
"""By feature: the codes that stand among its numbers, but are each a case of their own."""
NO_SPECIALS: Specials = {}


class Bins(NamedTuple):
    """The lookup tables from values to bins, for all the features.

    Feature `f` owns `points[starts[f]:starts[f + 1]]`, in ascending order, and each point has a
    bin. A number takes the bin of the last point at or below it. Ordinary bins count up from 0, and
    those of special values down from LAST_BIN.

    A factor's points are the level codes seen in training, and must match exactly. Any other code
    takes the factor's entry in `unseen_bins`: the bin of the mean rate if its levels are binned by
    rate, that of its rare levels if those are pooled, and otherwise UNSEEN_BIN.
    """

    points: Array  # float64 (points,)
    point_bins: Array  # uint8 (points,)
    starts: Array  # int64 (features + 1,)
    is_factor: Array  # bool (features,)
    counts: Array  # int64 (features,): the ordinary bins in use
    special_counts: Array  # int64 (features,)
    unseen_bins: Array  # uint8 (features,)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], prefix: str = "") -> "Bins":
        """Rebuilds the bins from a stored model's arrays, each named `prefix` plus its field."""
        # Artifact format 1 has no `unseen_bins`, as it never pooled unseen levels with rare ones.
        never_pooled = np.full(len(arrays[f"{prefix}counts"]), UNSEEN_BIN, np.uint8)
        stored = {f"{prefix}unseen_bins": never_pooled, **arrays}
        return cls(*(stored[prefix + name] for name in cls._fields))

    def of(self, feature: int) -> tuple[Array, Array]:
        """One feature's points, and the bin of each."""
        span = slice(self.starts[feature], self.starts[feature + 1])
        return self.points[span], self.point_bins[span]


class FeatureBins(NamedTuple):
    """One feature's part of `Bins`."""

    points: Array
    point_bins: Array
    n_bins: int
    unseen_bin: int = UNSEEN_BIN


def learn_bins(
    matrix: Array,
    is_factor: Array,
    specials: Specials = NO_SPECIALS,
    number_bins: int = MAX_NUMBER_BINS,
    level_bins: int = MAX_LEVEL_BINS,
    n_jobs: int | None = 1,
    ready: Mapping[int, FeatureBins] = {},
    progress: Progress = unobserved,
) -> Bins:
    """Chooses each feature's bins from a training matrix of shape (rows, features).

    `number_bins` and `level_bins` are the most bins for a numeric feature and for a large factor.
    Features in `ready` take the bins given there.
    """

    def learn(features: slice) -> list[FeatureBins]:
        progress(features.start / matrix.shape[1])
        columns = enumerate(np.ascontiguousarray(matrix[:, features].T), features.start)
        return [
            ready[at]
            if at in ready
            else _factor_bins(column, level_bins)
            if is_factor[at]
            else _numeric_bins(column, specials.get(at, ()), number_bins)
            for at, column in columns
        ]

    # With short columns, threads would only compete for the GIL.
    n_jobs = n_jobs if len(matrix) > ROWS_PER_TASK else 1
    learned = in_threads(learn, blocks(matrix.shape[1], COLUMNS_PER_TASK), n_jobs)
    points, point_bins, counts, unseen_bins = zip(*chain.from_iterable(learned), strict=True)
    return Bins(
        np.concatenate(points),
        np.concatenate(point_bins),
        np.cumsum([0, *map(len, points)]),
        is_factor,
        np.array(counts),
        np.array([len(specials.get(feature, ())) for feature in range(len(points))]),
        np.array(unseen_bins, np.uint8),
    )


def has_rare_levels(counts: Array) -> bool:
    """From the rows of each level: whether a factor is so large that new levels are ordinary."""
    is_any_rare = len(counts) >= MAX_LEVEL_BINS or (counts < ROWS_TO_ESTIMATE_A_LEVEL).any()
    return len(counts) > POOL_ABOVE_LEVELS and bool(is_any_rare)


def _factor_bins(column: Array, most_bins: int) -> FeatureBins:
    """Each level has a bin of its own, but in a large factor the rare levels share the last."""
    codes, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(codes) <= POOL_ABOVE_LEVELS:
        return FeatureBins(codes, np.arange(len(codes), dtype=np.uint8), max(len(codes), 1))
    commonest = np.argsort(-counts, kind="stable")[: most_bins - 1]
    kept = commonest[counts[commonest] >= ROWS_TO_ESTIMATE_A_LEVEL]
    bins = np.full(len(codes), len(kept), np.uint8)
    bins[kept] = np.arange(len(kept))
    if len(kept) == len(codes):
        return FeatureBins(codes, bins, len(kept))
    return FeatureBins(codes, bins, len(kept) + 1, unseen_bin=len(kept))


def _numeric_bins(column: Array, specials: Sequence[float], most_bins: int) -> FeatureBins:
    codes = np.array(specials, np.float64)
    is_ordinary = ~np.isnan(column) & (column[:, None] != codes).all(axis=1)
    values, counts = np.unique(column[is_ordinary], return_counts=True)
    edges = bin_edges(values, counts, min(most_bins, MAX_NUMBER_BINS - len(codes)))
    # Each special value gets a stretch of the number line that holds nothing else.
    points = np.unique(np.concatenate([[-np.inf], edges, codes, np.nextafter(codes, np.inf)]))
    bins = np.searchsorted(edges, points, side="right").astype(np.uint8)
    bins[np.searchsorted(points, codes)] = LAST_BIN - np.arange(len(codes))
    return FeatureBins(points, bins, len(edges) + 1)


def bin_edges(values: Array, counts: Array, most_bins: int) -> Array:
    """Bin edges, midway between distinct values: all if the bins suffice, else at quantiles."""
    below = np.arange(len(values) - 1)
    if len(values) > most_bins:
        # A value that fills many bins by itself, such as zero, should use up only one.
        cumulative_counts = np.cumsum(np.minimum(counts, counts.sum() / most_bins))
        quantiles = np.linspace(0, cumulative_counts[-1], most_bins + 1)[1:-1]
        below = np.unique(np.searchsorted(cumulative_counts, quantiles).clip(max=len(values) - 2))
    low, high = values[below], values[below + 1]
    middle = low / 2 + high / 2
    return np.where(middle > low, middle, high)


def apply_bins(bins: Bins, matrix: Array, n_jobs: int | None = 1) -> Array:
    """Replaces each value of a float64 matrix by its bin: uint8 (rows, features), row-major."""
    binned = np.empty(matrix.shape, np.uint8)
    lookup = bins.points, bins.point_bins, bins.starts, bins.is_factor, bins.unseen_bins
    if len(matrix) <= ROWS_PER_TASK:
        _bin_rows(*lookup, as_plain(matrix), binned)
    else:
        tasks = blocks(len(matrix), ROWS_PER_TASK)
        in_threads(
            lambda rows: _bin_rows(*lookup, as_plain(matrix[rows]), binned[rows]), tasks, n_jobs
        )
    return binned


@kernel
def _bin_rows(
    points: Array,
    point_bins: Array,
    starts: Array,
    is_factor: Array,
    unseen_bins: Array,
    matrix: Array,
    binned: Array,
) -> None:
    """A branchless binary search, run for many rows at once so that their memory loads overlap."""
    positions, values = np.empty(ROWS_IN_STEP, np.uint64), np.empty(ROWS_IN_STEP)
    for first in range(0, len(matrix), ROWS_IN_STEP):
        n_rows = min(ROWS_IN_STEP, len(matrix) - first)
        for feature in range(matrix.shape[1]):
            length = starts[feature + 1] - starts[feature]
            for row in range(n_rows):
                positions[row], values[row] = (
                    starts[feature],
                    matrix[unsigned(first + row), feature],
                )
            while length > 1:
                half = unsigned(length >> 1)
                for row in range(n_rows):
                    positions[row] += half * unsigned(points[positions[row] + half] <= values[row])
                length -= length >> 1
            for row in range(n_rows):
                if np.isnan(values[row]):
                    value_bin = MISSING_BIN
                elif not is_factor[feature] or (
                    length > 0 and points[positions[row]] == values[row]
                ):
                    value_bin = point_bins[positions[row]]
                else:
                    value_bin = unseen_bins[feature]
                binned[unsigned(first + row), feature] = value_bin
