"""Gives each row a random position from 0 to 1, so that any stretch of them is a fair sample."""

import numpy as np

from service.runtime.arrays import Array

INNER_HOLDOUT = 0.2
ALMOST_ONE = 1 - 1e-12


def stratified_positions(
    labels: Array, random: np.random.Generator, groups: Array | None = None
) -> Array:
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


def leaves_every_class(held: Array, labels: Array) -> bool:
    """Whether some rows are held out, and all the classes remain to train on."""
    remaining = np.bincount(labels[~held], minlength=labels.max() + 1)
    return bool(held.any() and remaining.all())
