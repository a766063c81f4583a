"""Every split of rows, outer or inner, is a cut through one ordering of them.

Each row gets a position from 0 to 1. A holdout is the rows past some position, and folds are equal
stretches. The ordering is what keeps classes in proportion, groups whole, or the past first.
"""

from typing import NamedTuple

import numpy as np

from service.ml.arrays import Array

INNER_HOLDOUT = 0.2
MOST_ROWS_FOR_FOLDS = 50_000  # With more, one inner holdout is enough.
ALMOST_ONE = 1 - 1e-12


def positions(labels: Array, random: np.random.Generator, groups: Array | None = None) -> Array:
    """Spreads every class evenly, in random order. A group counts as of its rarest class."""
    if groups is None:
        unit_of_row, strata = np.arange(len(labels)), labels
    else:
        unit_of_row = np.unique(groups, return_inverse=True)[1]
        rarity = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
        strata = np.zeros(unit_of_row.max() + 1, np.int64)
        np.maximum.at(strata, unit_of_row, rarity[labels])
    sizes, placed = np.bincount(unit_of_row), np.zeros(len(strata))
    for stratum in np.unique(strata):
        units = random.permutation(np.flatnonzero(strata == stratum))
        placed[units] = (np.cumsum(sizes[units]) - sizes[units] / 2) / sizes[units].sum()
        # However small the holdout is, it and the rest each get one, if there are two.
        placed[units[-1]], placed[units[0]] = ALMOST_ONE, 0
    return placed[unit_of_row]


class Ordering(NamedTuple):
    """What ties rows together, if anything: a group code or a time for each."""

    groups: Array | None = None
    times: Array | None = None

    @property
    def is_random(self) -> bool:
        """Whether rows are independent, so that out-of-bag rows are honestly out of sample."""
        return self.groups is None and self.times is None

    def take(self, rows: Array) -> "Ordering":
        return Ordering(*(None if part is None else part[rows] for part in self))

    def positions(self, labels: Array, random: np.random.Generator) -> Array:
        if self.times is None:
            return positions(labels, random, self.groups)
        _, moment, rows = np.unique(self.times, return_inverse=True, return_counts=True)
        return ((np.cumsum(rows) - rows / 2) / len(labels))[moment]


def folds(placed: Array, count: int) -> list[Array]:
    """For each fold that has any rows, which they are."""
    numbers = (placed * count).astype(np.int64)
    return [numbers == number for number in np.unique(numbers)]


def leaves_every_class(held: Array, labels: Array) -> bool:
    """Whether some rows are held out, and all the classes remain to train on."""
    remaining = np.bincount(labels[~held], minlength=labels.max() + 1)
    return bool(held.any() and remaining.all())
