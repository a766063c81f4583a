"""Turns features into the inputs of a network: scaled numbers, and a 0 or 1 for each case.

A few wild values, such as a count of 98 among zeros and ones, would set a number's scale and its
weight by themselves. So numbers are first cut off at limits that such values cannot move.
Large values can be real, though, so a limit moves out where the labels show that they matter.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from service.ml.features.binning import LAST_BIN, MISSING_BIN, UNSEEN_BIN, Bins, apply_bins
from service.runtime.arrays import Array, as_plain
from service.runtime.compiling import kernel

MOST_LEVELS = 50  # Of one factor. The rarer ones share an input.
LARGEST = 1e100  # No limit is beyond this, so that no sum of numbers can overflow.
# The first limit is the nearer of these multiples of the median and upper quartile of the distances
# from the median. On a normal column it is 3.5 standard deviations out.
DISTANCE_QUANTILES, DISTANCE_MULTIPLES = (0.5, 0.75), (12, 3)
ROWS_FOR_QUANTILES = 10_000
WIDENING, MOST_WIDENINGS = 4, 8
CLEARLY_BETTER = 10  # A gain in the chi-squared of a number against the labels.
NO_INPUT = -1


class Design(NamedTuple):
    """A case is a level, a special value or being missing. It is found by the value's bin."""

    case_input: Array  # int64 (features, 256): the input that is 1, or NO_INPUT
    number_input: Array  # int64 (features,): the input that holds the number, or NO_INPUT
    centres: Array  # float64 (features,): the mean, which also stands in for what is missing
    scales: Array  # float64 (features,)
    owners: Array  # int64 (inputs,): the feature behind each input
    input_means: Array  # float64 (inputs,)
    limits: Array  # float64 (features, 2): the least and greatest number, to which others are cut

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Design":
        stored = {"limits": _no_limits(len(arrays["centres"])), **arrays}  # As in format 1.
        return cls(*(stored[name] for name in cls._fields))

    @property
    def starts(self) -> Array:
        """int64 (features + 1,): where each feature's inputs begin."""
        return np.searchsorted(self.owners, np.arange(len(self.centres) + 1))


def _no_limits(n_features: int) -> Array:
    return np.tile([-LARGEST, LARGEST], (n_features, 1))


def _limits_of(values: Array, labels: Array, weights: Array) -> Array:
    median = _quantiles(values, 0.5, weights)
    offsets = values - median
    # Values at the median are left out of the distances, since a count is mostly zeros.
    if not (differs := offsets != 0).any():
        return np.array([median, median])
    distances = abs(offsets[differs])
    typical = _quantiles(distances, DISTANCE_QUANTILES, weights[differs])
    reaches = (typical * DISTANCE_MULTIPLES).min() * WIDENING ** np.arange(MOST_WIDENINGS + 1)
    reaches = reaches[: np.searchsorted(reaches, distances.max()) + 1]
    reach = reaches[0]
    if len(reaches) > 1:
        fits = np.array([_chi_squared((offsets / r).clip(-1, 1), labels, weights) for r in reaches])
        reach = reaches[np.argmax(fits > fits.max() - CLEARLY_BETTER)]
    return np.array([median - reach, median + reach]).clip(-LARGEST, LARGEST)


def _quantiles(values: Array, shares: float | tuple[float, ...], weights: Array) -> Any:
    step = -(-len(values) // ROWS_FOR_QUANTILES)
    values, weights = values[::step], weights[::step]
    unequal = weights if np.ptp(weights) else None  # Weights cost a whole sort.
    return np.quantile(values, shares, weights=unequal, method="inverted_cdf")


def _chi_squared(values: Array, labels: Array, weights: Array) -> float:
    """How plainly the classes' means differ: rows times the share of variance between classes."""
    centred = values - np.average(values, weights=weights)
    sums, totals = np.bincount(labels, weights * centred), np.bincount(labels, weights)
    between = (sums[totals > 0] ** 2 / totals[totals > 0]).sum()
    return float(between / (np.average(centred**2, weights=weights) or 1))


def learn_design(bins: Bins, matrix: Array, labels: Array, weights: Array) -> Design:
    """Chooses the inputs, and the limits and scale of each number, from training rows."""
    binned, n_features = apply_bins(bins, matrix), matrix.shape[1]
    case_input, number_input = np.full((n_features, 256), NO_INPUT), np.full(n_features, NO_INPUT)
    centres, scales = np.zeros(n_features), np.ones(n_features)
    limits, owners = _no_limits(n_features), list[int]()
    for feature in range(n_features):
        in_bin = np.bincount(binned[:, feature], weights, 256)
        if bins.is_factor[feature]:
            commonest = np.argsort(-in_bin[:MISSING_BIN], kind="stable")[: bins.counts[feature]]
            inputs = len(owners) + np.minimum(np.arange(len(commonest)), MOST_LEVELS - 1)
            case_input[feature, [UNSEEN_BIN, MISSING_BIN]] = inputs[0]
            case_input[feature, commonest] = inputs
            owners += [feature] * min(len(commonest), MOST_LEVELS)
        else:
            number_input[feature] = len(owners)
            owners.append(feature)
            if (ordinary := binned[:, feature] < bins.counts[feature]).any():
                values = matrix[ordinary, feature].clip(-LARGEST, LARGEST)
                limits[feature] = _limits_of(values, labels[ordinary], weights[ordinary])
                values = values.clip(*limits[feature])
                centres[feature] = np.average(values, weights=weights[ordinary])
                variance = np.average((values - centres[feature]) ** 2, weights=weights[ordinary])
                scales[feature] = max(variance**0.5, 1 / LARGEST) if np.ptp(values) else np.inf
            else:
                scales[feature] = np.inf
        for case in range(LAST_BIN + 1 - bins.special_counts[feature], MISSING_BIN + 1):
            if in_bin[case]:
                case_input[feature, case] = len(owners)
                owners.append(feature)
    design = Design(
        case_input, number_input, centres, scales, np.array(owners), np.zeros(len(owners)), limits
    )
    means = np.average(inputs_of(design, bins, matrix), axis=0, weights=weights)
    return design._replace(input_means=means)


def inputs_of(design: Design, bins: Bins, matrix: Array) -> Array:
    """float64 (rows, inputs): what a network's first layer takes."""
    inputs = np.zeros((len(matrix), len(design.owners)))
    matrix = as_plain(matrix)
    _fill_inputs(design, bins.counts, matrix, apply_bins(bins, matrix), inputs)
    return inputs


@kernel
def _fill_inputs(
    design: Design, counts: Array, matrix: Array, binned: Array, inputs: Array
) -> None:
    case_input, number_input, centres, scales, _, _, limits = design
    for row in range(matrix.shape[0]):
        for feature in range(matrix.shape[1]):
            value_bin = binned[row, feature]
            if case_input[feature, value_bin] != NO_INPUT:
                inputs[row, case_input[feature, value_bin]] = 1
            elif number_input[feature] != NO_INPUT and value_bin < counts[feature]:
                value = min(max(matrix[row, feature], limits[feature, 0]), limits[feature, 1])
                inputs[row, number_input[feature]] = (value - centres[feature]) / scales[feature]
