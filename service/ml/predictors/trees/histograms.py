"""Adds up a node's rows by bin and class.

Where every node tries every feature, a large node keeps its histograms. Only its smaller child's
rows are then added up, and the larger child has what is left. The sums are whole numbers, so that
is exact.
"""

from typing import NamedTuple

import numpy as np

from service.runtime.arrays import Array
from service.runtime.compiling import step, unsigned

FAR_APART = 32  # One row in so many, or fewer.
ROWS_PER_CACHED_CELL = 2  # With fewer, adding the rows up again is quicker.


class Features(NamedTuple):
    """The binned columns that trees are grown on, with what is known of each."""

    bins: Array  # uint8 (2 * rows * features,): feature by feature, and then again row by row
    n_rows: int
    bin_counts: Array  # int64 (features,)
    is_factor: Array  # bool (features,)
    directions: Array  # int64 (features,): 1 or -1 if class 1's share may only rise or fall


class Sample(NamedTuple):
    """The rows of a node, side by side with what the histogram needs of them."""

    rows: Array  # uint32
    labels: Array  # uint16
    tallies: Array  # int64


@step
def locate(features: Features, feature: int, sample: Sample) -> tuple[int, int]:
    """Row `r` has this feature's bin at `first + r * stride`.

    Where a node's rows lie far apart, each takes a cache line of its own in either layout. Row by
    row, that one line then serves every feature, in this node and in all those under it.
    """
    n_features = len(features.bin_counts)
    if len(sample.rows) * FAR_APART < features.n_rows:
        return unsigned(features.n_rows * n_features + feature), unsigned(n_features)
    return unsigned(features.n_rows * feature), unsigned(1)


@step
def add_rows(
    features: Features, feature: int, sample: Sample, histogram: Array, n_classes: int
) -> None:
    """Adds the sample's tallies into one feature's histogram, by bin and class."""
    (first, stride), bins = locate(features, feature, sample), features.bins
    rows, labels, tallies = sample
    for at in range(len(rows)):
        hit = bins[first + rows[at] * stride]
        histogram[unsigned(hit * n_classes + labels[at])] += tallies[at]


class HistogramCache(NamedTuple):
    """The histograms of the nodes still to grow that have `fewest_rows`, by place in the stack."""

    histograms: Array  # int64 (places, features, 256 * classes)
    fewest_rows: int


def new_cache(n_rows: int, n_features: int, n_classes: int, is_wanted: bool) -> HistogramCache:
    """Room for the histograms that one tree needs at once. None is kept unless `is_wanted`."""
    fewest_rows = ROWS_PER_CACHED_CELL * 256 * n_classes if is_wanted else n_rows + 1
    # The smaller child is grown first, so each place holds at most half the rows of the one below.
    n_places = (n_rows // fewest_rows).bit_length() + 1 if n_rows >= fewest_rows else 0
    return HistogramCache(np.empty((n_places, n_features, 256 * n_classes), np.int64), fewest_rows)


@step
def cache_histograms(
    features: Features, sample: Sample, cache: HistogramCache, place: int, n_classes: int
) -> None:
    """Adds up these rows at `place`, and takes them out of their parent's, which stand below."""
    for feature in range(len(features.bin_counts)):
        histogram = cache.histograms[place, feature]
        for cell in range(len(histogram)):
            histogram[cell] = 0
        add_rows(features, feature, sample, histogram, n_classes)
        if place > 0:
            parent = cache.histograms[place - 1, feature]
            for cell in range(len(histogram)):
                parent[cell] -= histogram[cell]
