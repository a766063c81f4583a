"""The columns that a grower sees, and the way back from them to the features.

Special values have no place in a number's order. So a feature that has some is seen twice: as a
number in which they are missing, and as a factor that tells which one a row has, if any. A split on
either is a set of the one feature's bins, so the finished forest knows nothing of this.
"""

from typing import NamedTuple

import numpy as np

from service.ml.features.binning import LAST_BIN, MISSING_BIN, Bins
from service.ml.predictors.trees.forest import SET_WORDS, Forest, pack_sets, unpack_sets
from service.runtime.arrays import Array


class ColumnMap(NamedTuple):
    """One column for each feature, and then one more for each that has special values."""

    source: Array  # int64 (columns,): the feature behind each
    lookup: Array  # uint8 (columns, 256): the column's bin for each of the feature's
    counts: Array  # int64 (columns,)
    is_factor: Array  # bool (columns,)
    directions: Array  # int64 (columns,)

    @property
    def n_features(self) -> int:
        return int(self.source.max()) + 1

    def of(self, binned: Array) -> Array:
        """The grower's columns, from the features' bins."""
        if len(self.source) == self.n_features:
            return binned
        columns = [table[binned[:, at]] for at, table in zip(self.source, self.lookup, strict=True)]
        return np.column_stack(columns)

    def by_feature(self, of_columns: Array) -> Array:
        """Adds up a figure for each column into one for each feature."""
        return np.bincount(self.source, of_columns)

    def translate(self, forest: Forest) -> Forest:
        """Rewrites, in place, a forest that was grown on these columns."""
        if len(self.source) == self.n_features:
            return forest
        nodes, splits = forest.nodes, forest.splits
        splits = splits[
            np.isin(self.source[nodes["feature"][splits]], self.source[self.n_features :])
        ]
        pairs = (nodes["feature"][splits].astype(np.int64) << 32) | nodes["bin_set"][splits]
        pairs, which = np.unique(pairs, return_inverse=True)
        members = unpack_sets(forest.bin_sets, pairs & 0xFFFFFFFF)
        new_sets = pack_sets(np.take_along_axis(members, self.lookup[pairs >> 32], axis=1))
        nodes["feature"][splits] = self.source[nodes["feature"][splits]]
        nodes["bin_set"][splits] = len(forest.bin_sets) // SET_WORDS + which
        return forest._replace(bin_sets=np.concatenate([forest.bin_sets, new_sets.ravel()]))


def column_map_of(bins: Bins, directions: Array, is_factor: Array) -> ColumnMap:
    """The columns to grow on. `is_factor` is False for a factor whose bins are in order."""
    twice = np.flatnonzero(bins.special_counts)
    source = np.r_[np.arange(len(bins.counts)), twice]
    lookup = np.tile(np.arange(256, dtype=np.uint8), (len(source), 1))
    for column, feature in enumerate(twice, len(bins.counts)):
        special_bins = LAST_BIN - np.arange(bins.special_counts[feature])
        lookup[feature, special_bins] = MISSING_BIN
        lookup[column, :MISSING_BIN] = 0
        lookup[column, special_bins] = 1 + np.arange(len(special_bins))
    return ColumnMap(
        source,
        lookup,
        np.r_[bins.counts, bins.special_counts[twice] + 1],
        np.r_[is_factor, np.ones(len(twice), bool)],
        np.r_[directions, np.zeros(len(twice), np.int64)],
    )
