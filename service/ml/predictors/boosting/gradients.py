"""Each row's gradient and hessian of the log loss, packed with a count into one integer.

A tree needs three sums over the rows of every bin: gradient, hessian and count. Packed as one
*tally*, they cost one addition. The sums are then exact, so a child's histogram can be subtracted
from its parent's, and nothing depends on the order of adding.

The count takes as many bits as the rows need, and the other two share the rest, scaled afresh for
each tree to fill them. Rounding is dithered, so it leaves no bias even where a row gets few bits.

The model's state is each row's *powers*: exp(score) for each class. Adding a leaf's value to a
score is then one multiplication, and a probability is a power over the row's total.
"""

from typing import NamedTuple

import numpy as np

from service.ml.predictors.trees.sampling import draw_below
from service.runtime.arrays import Array
from service.runtime.compiling import kernel, step

FILLED = 0.9  # Of a field's range. The rest is room for what rounding adds.
GOLDEN = 0x9E3779B9  # Its multiples, as fractions of 2^32, spread evenly: they are the dither.


class Packing(NamedTuple):
    """From its lowest bit, a tally has the count, the hessian and the signed gradient."""

    hessian_shift: int
    gradient_shift: int
    gradient_unit: float
    hessian_unit: float


class Targets(NamedTuple):
    """What the rounds learn from and are judged on."""

    labels: Array  # int32 (rows,)
    weights: Array  # float64 (rows,): 0 for a row that is held out
    heaviest: float  # The greatest of those weights.
    rows: Array  # uint32: those that have weight
    held_rows: Array  # uint32
    held_weights: Array  # float64, one for each of the held rows


@step
def pack_gradients(
    targets: Targets, label: int, powers: Array, inverses: Array, stream: Array, tallies: Array
) -> Packing:
    """Fills `tallies` for one class. `powers` are that class's, and `inverses` 1 / all of them."""
    labels, weights = targets.labels, targets.weights
    # Summed as integers, since the compiler may not reorder, and so vectorise, a sum of floats.
    to_whole = 2.0**30 / targets.heaviest
    gradients = hessians = np.int64(len(labels))
    for row in range(len(labels)):
        probability, weight = powers[row] * inverses[row], weights[row] * to_whole
        gradients += np.int32(abs(probability - (labels[row] == label)) * weight)
        hessians += np.int32(probability * (1 - probability) * weight)
    count_bits = 2
    while len(targets.rows) >> count_bits:
        count_bits += 1
    hessian_bits = (64 - count_bits) // 2 - 1
    gradient_shift = count_bits + hessian_bits
    gradient_scale = FILLED * (1 << (63 - gradient_shift)) * to_whole / gradients
    hessian_scale = FILLED * (1 << hessian_bits) * to_whole / hessians
    start = draw_below(stream, 2**31)
    for row in range(len(labels)):
        probability, weight = powers[row] * inverses[row], weights[row]
        dither = np.int32(np.uint32(start + row * GOLDEN) >> 1) * 2.0**-31
        gradient = (probability - (labels[row] == label)) * weight * gradient_scale
        hessian = probability * (1 - probability) * weight * hessian_scale
        tallies[row] = (
            (np.int64(np.int32(np.floor(gradient + dither))) << gradient_shift)
            + (np.int64(np.int32(hessian + dither)) << count_bits)
            + 1
        )
    return Packing(count_bits, gradient_shift, 1 / gradient_scale, 1 / hessian_scale)


@step
def count_of(tally: int, packing: Packing) -> int:
    """How many rows a tally holds."""
    return tally & ((1 << packing.hessian_shift) - 1)


@step
def sums_of(tally: int, packing: Packing) -> tuple[np.float32, np.float32]:
    """A tally's gradient and hessian. In single precision, twice as many fit a vector."""
    hessian = (tally & ((1 << packing.gradient_shift) - 1)) >> packing.hessian_shift
    return (
        np.float32(np.int32(tally >> packing.gradient_shift)) * np.float32(packing.gradient_unit),
        np.float32(np.int32(hessian)) * np.float32(packing.hessian_unit),
    )


@kernel
def normalise(targets: Targets, powers: Array, inverses: Array) -> float:
    """Sets each row's inverse to 1 / the total of its powers. Returns the held rows' log loss."""
    for row in range(len(inverses)):
        inverses[row] = powers[0, row]
    for label in range(1, len(powers)):
        for row in range(len(inverses)):
            inverses[row] += powers[label, row]
    for row in range(len(inverses)):
        inverses[row] = 1 / inverses[row]
    loss = 0.0
    for at in range(len(targets.held_rows)):
        row = targets.held_rows[at]
        loss -= targets.held_weights[at] * np.log(powers[targets.labels[row], row] * inverses[row])
    return loss
