"""Finds the best Gini split of one node.

For each candidate feature: add the node's rows into a histogram, put the occupied bins in order,
and try every cut between them.

Rows are added up as *tallies*. A tally is one integer with a weight in its high bits and a number
of rows in its low bits, so a single exact addition keeps both: impurity needs the weight, and the
size limits need the rows. Taken as a float, a tally is its weight; the low bits are too small to
matter.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from service.ml.features.binning import MISSING_BIN
from service.ml.predictors.trees.forest import (
    N_THRESHOLD_SETS,
    SET_WORDS,
    fill_factor_set,
    threshold_set,
)
from service.ml.predictors.trees.histograms import (
    Features,
    HistogramCache,
    Sample,
    add_rows,
    locate,
)
from service.ml.predictors.trees.sampling import draw_candidate
from service.runtime.arrays import Array
from service.runtime.compiling import step, unsigned

ROW_BITS = 26
WEIGHT_BITS = 36
MAX_ROWS = (1 << ROW_BITS) - 1
NO_SPLIT = -1.0
FACTOR_SET = N_THRESHOLD_SETS  # Stands for the set in `SplitScratch.factor_set`.


class GrowthParams(NamedTuple):
    """The limits on a tree, as plain numbers. `TreeParams` describes them."""

    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    max_features: int
    cp: float
    vote: bool  # A leaf gives its majority class alone, not its class shares.


class SplitScratch(NamedTuple):
    """Working memory for finding splits, reused from node to node."""

    totals: Array  # int64 (classes,): the node's tallies
    left: Array  # int64 (classes,): those left of the cut being tried
    histogram: Array  # int64 (256 * classes,): all zero between features
    marks: Array  # uint64 (SET_WORDS,): all zero between features
    order: Array  # uint8 (257,): the occupied bins, in the order in which to cut them
    rates: Array  # float64 (256,): what a factor's bins are sorted by
    factor_set: Array  # uint64 (SET_WORDS,): the best split so far, if it is on a factor
    candidates: Array  # uint32 (features,)
    cache: HistogramCache


def new_scratch(n_features: int, n_classes: int, cache: HistogramCache) -> SplitScratch:
    """One thread's working memory."""
    return SplitScratch(
        totals=np.zeros(n_classes, np.int64),
        left=np.zeros(n_classes, np.int64),
        histogram=np.zeros(256 * n_classes, np.int64),
        marks=np.zeros(SET_WORDS, np.uint64),
        order=np.zeros(257, np.uint8),
        rates=np.zeros(256),
        factor_set=np.zeros(SET_WORDS, np.uint64),
        candidates=np.zeros(n_features, np.uint32),
        cache=cache,
    )


@step
def best_split(
    features: Features,
    sample: Sample,
    params: GrowthParams,
    scratch: SplitScratch,
    place: int,
    stream: Array,
    n_classes: int,
) -> tuple[float, int, int]:
    """The purity, feature and bin set of the best split; the purity is NO_SPLIT if there is none.

    Purity is the sum, over both sides, of the squared class weights divided by the side's weight.
    Less the same figure for the whole node, it is the Gini gain. `place` is where the node stood
    in the stack.
    """
    best_purity, best_feature, best_set = NO_SPLIT, 0, 0
    n_features = len(scratch.candidates)
    for tried in range(n_features):
        if tried >= params.max_features and best_purity != NO_SPLIT:
            break
        feature = tried
        if params.max_features < n_features:
            feature = draw_candidate(scratch.candidates, tried, stream)
        n_bins = _build_histogram(features, feature, sample, scratch, place, n_classes)
        if features.is_factor[feature]:
            purity, bin_set = _split_factor(scratch, n_bins, params, best_purity, n_classes)
        else:
            purity, bin_set = _split_number(
                scratch, n_bins, params, features.directions[feature], n_classes
            )
        if purity > best_purity:
            best_purity, best_feature, best_set = purity, feature, bin_set
        _clear_histogram(scratch, n_bins, n_classes)
    return best_purity, best_feature, best_set


@step
def _build_histogram(
    features: Features,
    feature: int,
    sample: Sample,
    scratch: SplitScratch,
    place: int,
    n_classes: int,
) -> int:
    """Tallies the rows by bin and class, lists the occupied bins in `order`, and counts them."""
    bins, histogram, marks = features.bins, scratch.histogram, scratch.marks
    first, stride = locate(features, feature, sample)
    rows, labels, tallies = sample
    n_bins = 0
    if len(rows) < features.bin_counts[feature]:
        # Most nodes have fewer rows than the feature has bins: mark the bins that are hit.
        for at in range(len(rows)):
            hit = bins[first + rows[at] * stride]
            histogram[unsigned(hit * n_classes + labels[at])] += tallies[at]
            marks[unsigned(hit >> 6)] |= unsigned(1) << unsigned(hit & 63)
        for word in range(SET_WORDS):
            bits, marks[word] = marks[word], 0
            while bits:
                scratch.order[unsigned(n_bins)] = unsigned(64 * word) + trailing_zeros(bits)
                bits &= bits - unsigned(1)
                n_bins += 1
        return n_bins
    if len(rows) >= scratch.cache.fewest_rows:
        cache = scratch.cache.histograms[place, feature]
        for cell in range(len(histogram)):
            histogram[cell] = cache[cell]
    else:
        add_rows(features, feature, sample, histogram, n_classes)
    for value_bin in range(features.bin_counts[feature]):
        scratch.order[unsigned(n_bins)] = value_bin
        n_bins += _bin_tally(histogram, value_bin, n_classes) != 0
    scratch.order[unsigned(n_bins)] = MISSING_BIN
    return n_bins + (_bin_tally(histogram, MISSING_BIN, n_classes) != 0)


@step
def _bin_tally(histogram: Array, value_bin: int, n_classes: int) -> int:
    tally = 0
    for label in range(n_classes):
        tally += histogram[unsigned(value_bin * n_classes + label)]
    return tally


@step
def _clear_histogram(scratch: SplitScratch, n_bins: int, n_classes: int) -> None:
    for at in range(n_bins):
        first = scratch.order[at] * n_classes
        for label in range(n_classes):
            scratch.histogram[unsigned(first + label)] = 0


@step
def _best_cut(
    scratch: SplitScratch, n_bins: int, params: GrowthParams, direction: int, n_classes: int
) -> tuple[float, int, bool]:
    """The best purity, how many bins of `order` go left for it, and if the right is heavier."""
    totals, left, histogram = scratch.totals, scratch.left, scratch.histogram
    whole = 0
    for label in range(n_classes):
        left[label] = 0
        whole += totals[label]
    best_purity, best_cut, best_left = NO_SPLIT, 0, 0
    for at in range(n_bins - 1):
        first = scratch.order[at] * n_classes
        on_left, left_squares, right_squares = 0, 0.0, 0.0
        for label in range(n_classes):
            tally = left[label] + histogram[unsigned(first + label)]
            left[label] = tally
            on_left += tally
            left_squares += float(tally) ** 2
            right_squares += float(totals[label] - tally) ** 2
        on_right = whole - on_left
        purity = left_squares / on_left + right_squares / on_right
        allowed = min(on_left & MAX_ROWS, on_right & MAX_ROWS) >= params.min_samples_leaf
        if direction != 0:
            rise = (totals[1] - left[1]) / on_right - left[1] / on_left
            allowed &= (direction * rise >= 0) | (scratch.order[at + 1] == MISSING_BIN)
        if allowed & (purity > best_purity):
            best_purity, best_cut, best_left = purity, at + 1, on_left
    return best_purity, best_cut, whole - best_left > best_left


@step
def _split_number(
    scratch: SplitScratch, n_bins: int, params: GrowthParams, direction: int, n_classes: int
) -> tuple[float, int]:
    """The best threshold. Missing values go where they fit best; if there are none, with most."""
    order = scratch.order
    purity, cut, right_is_heavier = _best_cut(scratch, n_bins, params, direction, n_classes)
    if order[unsigned(n_bins - 1)] != MISSING_BIN:
        return purity, threshold_set(_first_bin_right(order, cut), right_is_heavier)
    with_missing_right = threshold_set(_first_bin_right(order, cut), True)
    for at in range(n_bins - 1, 0, -1):
        order[at] = order[at - 1]
    order[0] = MISSING_BIN
    left_purity, cut, _ = _best_cut(scratch, n_bins, params, direction, n_classes)
    if left_purity > purity and cut > 1:
        return left_purity, threshold_set(_first_bin_right(order, cut), False)
    return purity, with_missing_right


@step
def _first_bin_right(order: Array, cut: int) -> int:
    """Halfway across the empty bins at the cut, so that new values go to the nearer side."""
    low, high = np.int64(order[unsigned(max(cut - 1, 0))]), np.int64(order[unsigned(cut)])
    return MISSING_BIN if high == MISSING_BIN else int(low + high + 1) >> 1


@step
def _split_factor(
    scratch: SplitScratch, n_bins: int, params: GrowthParams, to_beat: float, n_classes: int
) -> tuple[float, int]:
    """The best two sets of levels, kept in `factor_set` if they beat `to_beat`.

    With two classes, a cut through the levels in order of event rate is the best of all splits.
    With more, each class's rate is tried in turn. Missing is a level like any other.
    """
    for label in range(1 if n_classes == 2 else n_classes):
        if scratch.totals[label] == 0:
            continue
        _sort_by_rate(scratch, n_bins, label, n_classes)
        purity, cut, right_is_heavier = _best_cut(scratch, n_bins, params, 0, n_classes)
        if purity > to_beat:
            to_beat = purity
            fill_factor_set(scratch.order[:n_bins], cut, right_is_heavier, scratch.factor_set)
    return to_beat, FACTOR_SET


@step
def _sort_by_rate(scratch: SplitScratch, n_bins: int, label: int, n_classes: int) -> None:
    order, rates, histogram = scratch.order, scratch.rates, scratch.histogram
    for at in range(n_bins):
        level = order[at]
        in_class = histogram[unsigned(level * n_classes + label)]
        rate = in_class / _bin_tally(histogram, level, n_classes)
        place = at
        while place > 0 and rates[unsigned(place - 1)] > rate:
            order[unsigned(place)] = order[unsigned(place - 1)]
            rates[unsigned(place)] = rates[unsigned(place - 1)]
            place -= 1
        order[unsigned(place)], rates[unsigned(place)] = level, rate
