"""Every split of rows, outer or inner, is a cut through one ordering of them.

Each row gets a position from 0 to 1. A holdout is the rows past some position, and folds are equal
stretches. The ordering is what keeps classes in proportion, groups whole, or the past first.
"""

from typing import NamedTuple

import numpy as np

from service.ml.algorithms.learner import InnerSplits
from service.ml.algorithms.out_of_sample import MOST_ROWS_FOR_FOLDS
from service.ml.algorithms.stratifying import (
    INNER_HOLDOUT,
    leaves_every_class,
    stratified_positions,
)
from service.runtime.arrays import Array

INNER_FOLDS = {2_000: 5, MOST_ROWS_FOR_FOLDS: 3}  # Up to so many rows.


class Ordering(NamedTuple):
    """What ties rows together, if anything: a group code or a time for each."""

    groups: Array | None = None
    times: Array | None = None

    @property
    def is_random(self) -> bool:
        """Whether rows are independent, so that out-of-bag rows are honestly out of sample."""
        return self.groups is None and self.times is None

    def take(self, rows: Array) -> "Ordering":
        """The ordering of only these rows."""
        return Ordering(*(None if part is None else part[rows] for part in self))

    def positions(self, labels: Array, random: np.random.Generator) -> Array:
        """Each row's position from 0 to 1: by time, or else random with classes spread evenly."""
        if self.times is None:
            return stratified_positions(labels, random, self.groups)
        _, moment, rows = np.unique(self.times, return_inverse=True, return_counts=True)
        return ((np.cumsum(rows) - rows / 2) / len(labels))[moment]


def folds(placed: Array, count: int) -> list[Array]:
    """For each fold that has any rows, which they are."""
    numbers = (placed * count).astype(np.int64)
    return [numbers == number for number in np.unique(numbers)]


def inner_splits(labels: Array, ordering: Ordering, seed: int) -> InnerSplits:
    """Splits a model's own training rows, keeping groups and times as validation does."""
    placed = ordering.positions(labels, np.random.default_rng([seed, 1]))
    holdout = placed >= 1 - INNER_HOLDOUT
    n_folds = next((n for most, n in INNER_FOLDS.items() if len(placed) <= most), None)
    cut = folds(placed, n_folds) if n_folds and ordering.times is None else [holdout]
    return InnerSplits(
        None if ordering.is_random else placed,
        holdout if not ordering.is_random and leaves_every_class(holdout, labels) else None,
        [held for held in cut if leaves_every_class(held, labels)],
    )
