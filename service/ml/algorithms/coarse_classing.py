"""Merges a feature's fine bins into the few of a scorecard, which lenders call coarse classing.

The bins are put in order: a number's as they are, and a factor's levels by their rate. Dynamic
programming then finds the runs of them that fit the labels best, among those that are large enough
and whose rate only rises, only falls or, if that is clearly better, turns once.

Weight of evidence (WoE) is ln(a bin's share of the goods / its share of the bads). Here the first
class stands for the goods; for the other reading, change its sign.
"""

from decimal import ROUND_FLOOR, Context
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from service.ml.features.binning import LAST_BIN, MISSING_BIN, UNSEEN_BIN, Bins, bin_edges
from service.runtime.arrays import Array
from service.runtime.compiling import kernel, step

MOST_PIECES = 100  # The fine bins are first merged into about this many, of equal rows.
PRICE_OF_A_BIN = 0.1  # In nats of log-likelihood. It can be low, as the shape keeps noise out.
PRICE_OF_A_TURN, SHARE_FOR_A_TURN = 4.0, 0.01  # Nats, and a share of what the feature explains.
FEWEST_ROWS_OF_A_RARE_VALUE = 20
NO_GROUP = 255


class Classing(NamedTuple):
    """One feature's groups of bins. The ordinary ones come first, in order."""

    group_of: Array  # uint8 (256,): each bin's group, or NO_GROUP if the feature has no such bin
    rows: Array  # int64 (groups,)
    weights: Array  # float64 (groups, 2): of each class


def weight_of_evidence(weights: Array, totals: Array) -> Array:
    """From each group's weight in each class, on the last axis, and the classes' `totals`.

    Both shares are raised by that of half a row of the rarer class. So a pure group has a finite
    WoE, and an empty one has 0.
    """
    shares = weights / totals + 0.5 / max(totals.min(), 0.5)
    woe: Array = np.log(shares[..., 0] / shares[..., 1])
    return woe


def information_value(weights: Array) -> float:
    """The sum, over a feature's groups, of (share of goods - share of bads) x WoE."""
    totals = weights.sum(axis=0)
    shares = weights / totals
    return float((shares[:, 0] - shares[:, 1]) @ weight_of_evidence(weights, totals))


def coarse_class(
    bins: Bins,
    feature: int,
    rows: Array,
    weights: Array,
    direction: int | None,
    max_bins: int,
    min_bin_share: float,
) -> Classing:
    """Groups one feature's bins, from their `rows` (256,) and `weights` (256, 2).

    `direction` is 1 or -1 if the second class's rate must rise or fall, and 0 if it is free. It is
    None for levels that have no order.
    """
    order, totals = np.arange(bins.counts[feature]), weights.sum(axis=0)
    if direction is None:
        order, direction = np.argsort(-weight_of_evidence(weights[order], totals), kind="stable"), 1
    piece_of = np.arange(len(order))
    if len(order) > MOST_PIECES:
        edges = bin_edges(piece_of, rows[order] + 1e-9, MOST_PIECES)
        piece_of = np.searchsorted(edges, piece_of)
    starts = np.flatnonzero(np.diff(piece_of, prepend=-1))
    by_piece = np.add.reduceat(np.column_stack([rows, weights])[order], starts)
    reached = np.vstack([np.zeros(3), np.cumsum(by_piece, axis=0)])
    fewest = min_bin_share * rows.sum()
    # If one value fills nearly all the rows, as with a rare flag, the rest may still be a bin.
    if np.minimum(reached[:, 0], reached[-1, 0] - reached[:, 0]).max() < fewest:
        fewest = FEWEST_ROWS_OF_A_RARE_VALUE
    cuts = _best_cuts(reached, totals, max(fewest, 1), direction, max_bins)

    group_of = np.full(256, NO_GROUP, np.uint8)
    group_of[order] = np.searchsorted(cuts, piece_of, side="right")
    apart = np.r_[LAST_BIN - np.arange(bins.special_counts[feature]), MISSING_BIN]
    group_of[apart] = len(cuts) + 1 + np.arange(len(apart))
    is_in = group_of == np.arange(len(cuts) + 1 + len(apart))[:, None]
    if bins.is_factor[feature] and group_of[UNSEEN_BIN] == NO_GROUP:
        group_of[UNSEEN_BIN] = (is_in @ rows)[: len(cuts) + 1].argmax()
    return Classing(group_of, is_in @ rows, is_in @ weights)


def with_round_cuts(bins: Bins, feature: int, group_of: Array, column: Array) -> None:
    """Moves a number's cuts, in place, to round figures that part the training rows as before.

    A table can then say "from 24", not "from 23.5", and mean exactly that.
    """
    points, point_bins = bins.of(feature)
    groups = group_of[point_bins]
    is_ordinary = point_bins < bins.counts[feature]
    column = np.sort(column)
    # A cut next to a special value stays, as it may not move past that.
    for at in np.flatnonzero((groups[1:] != groups[:-1]) & is_ordinary[1:] & is_ordinary[:-1]) + 1:
        n_below = column.searchsorted(points[at])
        below, above = max(column[n_below - 1], points[at - 1]), column[n_below]
        if at + 1 == len(points) or above < points[at + 1]:
            figures = (
                Context(n, ROUND_FLOOR).create_decimal(repr(float(above))) for n in range(1, 18)
            )
            points[at] = next(float(figure) for figure in figures if float(figure) > below)


def _best_cuts(
    reached: Array, totals: Array, fewest: float, direction: int, max_bins: int
) -> Array:
    """The pieces at which groups start, after the first. `reached` has running rows and weights."""
    runs = (reached[None] - reached[:, None]).clip(0)  # Of the pieces from `i` up to `j`.
    weights = runs[..., 1:]
    goods, bads = weights[..., 0], weights[..., 1]
    both = (goods + bads).clip(1e-300)
    fits = xlogy(goods, goods / both) + xlogy(bads, bads / both) - PRICE_OF_A_BIN
    as_one = fits[0, -1]
    fits[runs[..., 0] < fewest] = -np.inf
    risks = np.stack([bads / both, -weight_of_evidence(weights, totals)])
    steady, turning = [(as_one, np.zeros(0, np.int64))], []
    for sign in (direction,) if direction else (1, -1):
        best, earlier = _best_runs(fits, sign * risks, max_bins)
        steady.append(_trace(best, earlier, turned=0))
        turning += [] if direction else [_trace(best, earlier, turned=1)]
    fit, cuts = max(steady, key=itemgetter(0))
    needed = fit + PRICE_OF_A_TURN + SHARE_FOR_A_TURN * (fit - as_one)
    return max([(needed, cuts), *turning], key=itemgetter(0))[1]


@kernel
def _best_runs(fits: Array, risks: Array, max_bins: int) -> tuple[Array, Array]:
    """best[k, turned, i, j] is the best fit of k + 1 groups that end with the pieces from i to j.

    Both measures of risk rise from group to group until they have turned, and then fall. `earlier`
    has 2 x the start of the group before, plus whether they had turned by then.
    """
    size = len(fits)
    best = np.full((max_bins, 2, size, size), -np.inf)
    earlier = np.zeros((max_bins, 2, size, size), np.int16)
    for end in range(size):
        best[0, 0, 0, end] = fits[0, end]
    for start in range(1, size):
        # The shorter groups that begin here have too few rows.
        first = start + 1
        while first < size and fits[start, first] == -np.inf:
            first += 1
        ends = slice(first, size)
        for k in range(1, max_bins if first < size else 0):
            for before in range(start):
                steady, turned = best[k - 1, 0, before, start], best[k - 1, 1, before, start]
                for falls in range(2):
                    was_turned = falls and turned > steady
                    if (so_far := turned if was_turned else steady) > -np.inf:
                        _extend(
                            so_far,
                            2 * before + was_turned,
                            1 - 2 * falls,
                            (risks[0, before, start], risks[1, before, start]),
                            (risks[0, start, ends], risks[1, start, ends]),
                            fits[start, ends],
                            best[k, falls, start, ends],
                            earlier[k, falls, start, ends],
                        )
    return best, earlier


@step
def _extend(
    so_far: float,
    origin: int,
    sign: int,
    last_risks: tuple[float, float],
    risks: tuple[Array, Array],
    fits: Array,
    best: Array,
    earlier: Array,
) -> None:
    """Tries one more group, up to each end, if its risks move by `sign`. It has no branches."""
    for end in range(len(fits)):
        fit = so_far + fits[end]
        is_better = (
            (sign * (risks[0][end] - last_risks[0]) > 0)
            & (sign * (risks[1][end] - last_risks[1]) > 0)
            & (fit > best[end])
        )
        best[end] = fit if is_better else best[end]
        earlier[end] = origin if is_better else earlier[end]


def _trace(best: Array, earlier: Array, turned: int) -> tuple[float, Array]:
    """The best fit that covers every piece, and its cuts."""
    endings, end = best[:, turned, :, -1], best.shape[-1] - 1
    n_cuts, start = divmod(int(endings.argmax()), endings.shape[1])
    fit, cuts = float(endings[n_cuts, start]), []
    for k in range(n_cuts, 0, -1):
        cuts.append(start)
        (start, turned), end = divmod(int(earlier[k, turned, start, end]), 2), start
    return fit, np.array(cuts[::-1], np.int64)
