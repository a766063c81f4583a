"""The small steps from a row's sums to its answer. For one row, numpy's calls would cost more than
all the trees, so they are compiled.
"""

import numpy as np

from service.runtime.arrays import Array, as_plain
from service.runtime.compiling import kernel, step


def as_shares(sums: Array) -> Array:
    """Each row over its total: NaN where that is zero."""
    return _as_shares(as_plain(sums))


def softmax(scores: Array) -> Array:
    """Turns each row of scores into probabilities."""
    return _softmax(as_plain(scores))


def tie_precedence(labels: Array, n_classes: int) -> Array:
    """The classes in the order in which they win ties: the more frequent in training first."""
    return np.argsort(-np.bincount(labels, minlength=n_classes), kind="stable")


def likeliest(probabilities: Array, precedence: Array) -> Array:
    """Each row's likeliest class. Of those that tie, the first in `precedence` wins."""
    return _likeliest(as_plain(probabilities), precedence)


def sigmoid_map(shares: Array, power: float, floor: float, slope: float, biases: Array) -> Array:
    """softmax(power x ln(share + floor) + slope x share + bias)"""
    return _sigmoid_map(as_plain(shares), power, floor, slope, biases)


@kernel
def _as_shares(sums: Array) -> Array:
    shares = np.empty_like(sums)
    for row in range(len(sums)):
        total = 0.0
        for label in range(sums.shape[1]):
            total += sums[row, label]
        for label in range(sums.shape[1]):
            shares[row, label] = sums[row, label] / total if total != 0 else np.nan
    return shares


@kernel
def _softmax(scores: Array) -> Array:
    powers = np.empty_like(scores)
    for row in range(len(scores)):
        highest = scores[row, 0]
        for label in range(scores.shape[1]):
            highest = max(highest, scores[row, label])
        for label in range(scores.shape[1]):
            powers[row, label] = np.exp(scores[row, label] - highest)
    return _as_shares(powers)


@kernel
def _sigmoid_map(shares: Array, power: float, floor: float, slope: float, biases: Array) -> Array:
    scores = np.empty_like(shares)
    for row in range(len(shares)):
        for label in range(shares.shape[1]):
            share = shares[row, label]
            scores[row, label] = power * np.log(share + floor) + slope * share + biases[label]
    return _softmax(scores)


@kernel
def _likeliest(probabilities: Array, precedence: Array) -> Array:
    chosen = np.empty(len(probabilities), np.int64)
    for row in range(len(probabilities)):
        chosen[row] = winner_of(probabilities[row], precedence)
    return chosen


@step
def winner_of(scores: Array, precedence: Array) -> int:
    """`likeliest`, for one row inside a kernel."""
    winner = precedence[0]
    for at in range(1, len(precedence)):
        winner = precedence[at] if scores[precedence[at]] > scores[winner] else winner
    return int(winner)
