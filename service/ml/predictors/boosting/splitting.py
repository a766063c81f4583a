"""Finds the split of one node that lowers the loss most, going by its gradients and hessians.

A side with gradient G and hessian H is best given the value -G / (H + l2), within the node's
bounds. Its gain is twice what that value saves of the loss. Every cut of a column is tried in one
short loop without branches, which the compiler turns into vector instructions.
"""

from typing import Any, NamedTuple

import numpy as np

from service.ml.predictors.boosting.gradients import Packing, count_of, sums_of
from service.ml.predictors.boosting.histograms import Columns
from service.ml.predictors.trees.forest import fill_factor_set, threshold_set
from service.ml.predictors.trees.sampling import draw_below, draw_candidate
from service.runtime.arrays import Array
from service.runtime.compiling import step, unsigned

LEAST_HESSIAN = 1e-3  # Of a side. With less, its value would be mostly noise.
LEVEL_SMOOTHING = 10.0  # Added to a level's hessian when ordering, so that rare ones stay central.
ROUNDING = 1e-6  # Of a node's own gain: a split that adds less has added only rounding.
ALONE, WITH_LEFT, WITH_RIGHT = range(3)  # Where a split on a number sends missing values.


class BoostingParams(NamedTuple):
    """The limits on a tree, as plain numbers. `GradientBoostingParams` describes them."""

    max_leaf_nodes: int
    max_depth: int
    min_samples_leaf: int
    n_candidates: int  # The columns that each node tries.
    l2_regularization: float
    learning_rate: float
    random_thresholds: bool


class SplitScratch(NamedTuple):
    """Working memory, reused from node to node."""

    candidates: Array  # uint32 (columns,)
    gains: Array  # int32 (256,): the bits of floats, which compare as the floats do
    order: Array  # uint8 (256,): a factor's occupied bins
    ratios: Array  # float32 (256,): what they are sorted by
    totals: Array  # int64 (256,): their running totals


def new_scratch(n_columns: int) -> SplitScratch:
    """The memory for one thread."""
    kinds = (np.int32, np.uint8, np.float32, np.int64)
    return SplitScratch(np.zeros(n_columns, np.uint32), *(np.zeros(256, kind) for kind in kinds))


@step
def value_and_gain(
    tally: int, packing: Packing, l2: float, low: float, high: float
) -> tuple[np.float32, np.float32]:
    """The best value for these rows between two bounds, and its gain."""
    gradient, hessian = sums_of(tally, packing)
    hessian += np.float32(l2 + 1e-30)
    value = min(max(-gradient / hessian, np.float32(low)), np.float32(high))
    return value, -value * (gradient + gradient + hessian * value)


@step
def find_split(
    columns: Columns,
    histogram: Array,
    node: Any,
    packing: Packing,
    params: BoostingParams,
    scratch: SplitScratch,
    factor_set: Array,
    stream: Array,
) -> None:
    """Sets the node's `gain`, `feature`, `bin_set` and `left_tally`. A gain of 0 means no split.

    For a factor, `bin_set` is left negative, and the set itself is put in `factor_set`.
    """
    n_columns = len(scratch.candidates)
    for tried in range(params.n_candidates):
        column = tried
        if params.n_candidates < n_columns:
            column = draw_candidate(scratch.candidates, tried, stream)
        # From the cell before the column's, which holds the total of all the earlier columns.
        totals = histogram[columns.starts[column] - 1 : columns.starts[column + 1]]
        gain = node.gain
        if columns.is_factor[column]:
            _split_factor(totals, node, packing, params, scratch, factor_set)
        else:
            direction = columns.directions[column]
            _split_number(totals, direction, node, packing, params, scratch, stream)
        if node.gain > gain:
            node.feature = column


@step
def _best_cut(
    totals: Array,
    before: int,
    direction: int,
    node: Any,
    packing: Packing,
    params: BoostingParams,
    gains: Array,
) -> int:
    """The first cut that beats the node's gain most, which it raises to that; or -1 if none does.

    Cut `at` has `totals[at] - before` on its left.
    """
    whole, low, high, l2 = node.tally, node.low, node.high, params.l2_regularization
    unsplit = node.own_gain + np.float32(ROUNDING) * abs(node.own_gain)
    least_hessian = np.float32(max(LEAST_HESSIAN, packing.hessian_unit / 2))
    fewest, best = np.int32(params.min_samples_leaf), np.int32(0)
    for at in range(len(totals)):
        left = totals[at] - before
        right = whole - left
        left_value, left_gain = value_and_gain(left, packing, l2, low, high)
        right_value, right_gain = value_and_gain(right, packing, l2, low, high)
        allowed = (
            (min(np.int32(count_of(left, packing)), np.int32(count_of(right, packing))) >= fewest)
            & (min(sums_of(left, packing)[1], sums_of(right, packing)[1]) >= least_hessian)
            & (np.float32(direction) * (right_value - left_value) >= 0)
        )
        gain = np.float32(left_gain + right_gain - unsplit if allowed else np.float32(0))
        gains[at] = bits = gain.view(np.int32)
        best = max(best, bits)
    if best <= np.float32(node.gain).view(np.int32):
        return -1
    node.gain, cut = np.int32(best).view(np.float32), 0
    while gains[unsigned(cut)] != best:
        cut += 1
    node.left_tally = totals[unsigned(cut)] - before
    return cut


@step
def _split_number(
    totals: Array,
    direction: int,
    node: Any,
    packing: Packing,
    params: BoostingParams,
    scratch: SplitScratch,
    stream: Array,
) -> None:
    """Tries the thresholds. `totals[1 + b]` covers the missing values and the bins below b."""
    first, end = 1, len(totals) - 2  # Of the bins that may be the first to go right.
    if params.random_thresholds:
        first = _random_bin(totals, packing, stream)
        end = min(first + 1, end)
    has_missing = totals[1] != totals[0]
    for way in range(ALONE if has_missing else WITH_RIGHT, WITH_RIGHT + 1):
        start, stop = (0, 1) if way == ALONE else (first, end)
        before = totals[1] if way == WITH_RIGHT else totals[0]
        # Missing values have no place in the order, so parting them from the rest is always free.
        rising = direction * (way != ALONE)
        cut = _best_cut(
            totals[1 + start : 1 + stop], before, rising, node, packing, params, scratch.gains
        )
        if cut < 0:
            continue
        lowest = highest = start + cut
        while (
            way != ALONE and highest + 3 < len(totals) and totals[highest + 2] == totals[lowest + 1]
        ):
            highest += 1
        missing_go_right = way == WITH_RIGHT
        if not has_missing:  # New ones then go with most rows.
            missing_go_right = _is_right_heavier(node, packing)
        # Halfway across any empty bins, so that new values go to the nearer side.
        node.bin_set = threshold_set((lowest + highest) >> 1, missing_go_right)


@step
def _random_bin(totals: Array, packing: Packing, stream: Array) -> int:
    """A first bin to go right: the one after that of a random row, unless no row is above it."""
    n_rows = count_of(totals[len(totals) - 1] - totals[1], packing)
    rank, low, high = draw_below(stream, n_rows), 0, len(totals) - 2
    while high - low > 1:
        middle = (low + high) >> 1
        is_below = count_of(totals[unsigned(1 + middle)] - totals[1], packing) <= rank
        low, high = (middle, high) if is_below else (low, middle)
    is_last = totals[unsigned(2 + low)] == totals[len(totals) - 1]
    return max(low + (not is_last), 1)


@step
def _is_right_heavier(node: Any, packing: Packing) -> bool:
    return 2 * count_of(node.left_tally, packing) < count_of(node.tally, packing)


@step
def _split_factor(
    totals: Array,
    node: Any,
    packing: Packing,
    params: BoostingParams,
    scratch: SplitScratch,
    factor_set: Array,
) -> None:
    """Tries the cuts through the levels, in the order of their values. Missing is a level too."""
    order, ratios, tallies, n_levels = scratch.order, scratch.ratios, scratch.totals, 0
    for cell in range(len(totals) - 1):
        tally = totals[cell + 1] - totals[cell]
        if tally == 0:
            continue
        gradient, hessian = sums_of(tally, packing)
        ratio, place = gradient / (hessian + np.float32(LEVEL_SMOOTHING)), n_levels
        while place > 0 and ratios[unsigned(place - 1)] > ratio:
            to, source = unsigned(place), unsigned(place - 1)
            order[to], ratios[to], tallies[to] = order[source], ratios[source], tallies[source]
            place -= 1
        to, n_levels = unsigned(place), n_levels + 1
        order[to], ratios[to], tallies[to] = (cell - 1) & 255, ratio, tally
    for at in range(1, n_levels):
        tallies[at] += tallies[at - 1]
    cut = _best_cut(tallies[: n_levels - 1], 0, 0, node, packing, params, scratch.gains)
    if cut >= 0:
        is_right_heavier = _is_right_heavier(node, packing)
        fill_factor_set(order[:n_levels], cut + 1, is_right_heavier, factor_set)
        node.bin_set = -1
        if is_right_heavier:  # The two sides have changed places.
            node.left_tally = node.tally - node.left_tally
