"""Grows one CART tree on binned, weighted rows: the grower under every ensemble.

A node owns a stretch of the sample. Splitting it moves the rows that go left to the front of that
stretch and hands each child its part. Nodes are grown depth first, so the rows stay in cache.
"""

from typing import NamedTuple

import numpy as np

from service.ml.predictors.trees.column_map import ColumnMap
from service.ml.predictors.trees.finishing import DRAFT_NODE, LEAF, Draft, finish_tree
from service.ml.predictors.trees.forest import (
    N_THRESHOLD_SETS,
    SET_WORDS,
    THRESHOLD_SETS,
    Tree,
    goes_right,
)
from service.ml.predictors.trees.histograms import (
    Features,
    Sample,
    cache_histograms,
    locate,
    new_cache,
)
from service.ml.predictors.trees.splitting import (
    FACTOR_SET,
    MAX_ROWS,
    NO_SPLIT,
    ROW_BITS,
    WEIGHT_BITS,
    GrowthParams,
    SplitScratch,
    best_split,
    new_scratch,
)
from service.runtime.arrays import Array
from service.runtime.compiling import kernel, step, unsigned

NEGLIGIBLE = 1e-4  # Of an average row's weight: other classes with less are not worth a split.


class TrainingSet(NamedTuple):
    """Binned rows with their labels, shared by all the trees of a fit."""

    features: Features
    binned: Array  # uint8 (rows, features): the same bins by row, for routing
    labels: Array  # uint16 (rows,)
    precedence: Array  # int64 (classes,): the classes in the order in which they win ties


def training_set(
    columns: ColumnMap, binned: Array, labels: Array, precedence: Array
) -> TrainingSet:
    """Lays the bins out for the grower, both by feature and by row."""
    if len(labels) > MAX_ROWS:
        raise ValueError(f"A tree can be grown on at most {MAX_ROWS:,} rows.")
    binned = columns.of(binned)
    bins = np.concatenate([binned.T, binned], axis=None)
    features = Features(bins, len(binned), columns.counts, columns.is_factor, columns.directions)
    binned = bins[binned.size :].reshape(binned.shape)
    return TrainingSet(features, binned, labels.astype(np.uint16), precedence)


class Workspace(NamedTuple):
    """One thread's working memory, reused from tree to tree."""

    sample: Sample
    spare: Sample  # Holds the rows that go right while a node is partitioned.
    scratch: SplitScratch
    draft: Draft
    pending: Array  # int64 (rows + 1,): a stack of the nodes still to grow


class Grower:
    """Grows trees one after another in the same memory. Each thread needs its own."""

    def __init__(self, data: TrainingSet, columns: ColumnMap, params: GrowthParams) -> None:
        (n_rows, n_features), n_classes = data.binned.shape, len(data.precedence)
        most_leaves = min(max(n_rows // params.min_samples_leaf, 1), 2 ** min(params.max_depth, 32))
        bin_sets = np.empty((N_THRESHOLD_SETS + most_leaves, SET_WORDS), np.uint64)
        bin_sets[:N_THRESHOLD_SETS] = THRESHOLD_SETS
        draft = Draft(
            np.empty(2 * most_leaves, DRAFT_NODE),
            np.empty((2 * most_leaves, n_classes), np.int64),
            bin_sets.ravel(),
        )
        is_worth_keeping = params.max_features >= n_features and params.max_depth > 1
        cache = new_cache(n_rows, n_features, n_classes, is_worth_keeping)
        self._data, self._columns, self._params = data, columns, params
        self._workspace = Workspace(
            _empty_sample(n_rows),
            _empty_sample(n_rows),
            new_scratch(n_features, n_classes, cache),
            draft,
            np.empty(n_rows + 1, np.int64),
        )

    def grow(self, weights: Array, stream: Array) -> Tree:
        """A tree on the rows whose weight is above zero."""
        data, params, draft = self._data, self._params, self._workspace.draft
        n_nodes = _grow(data, weights, params, self._workspace, stream)
        return finish_tree(draft, n_nodes, params, data.precedence, self._columns)


def _empty_sample(size: int) -> Sample:
    return Sample(np.empty(size, np.uint32), np.empty(size, np.uint16), np.empty(size, np.int64))


@kernel
def _grow(
    data: TrainingSet, weights: Array, params: GrowthParams, work: Workspace, stream: Array
) -> int:
    n_rows = _load_sample(data.labels, weights, work.sample)
    # Inlined with a constant 2, every loop over the classes unrolls.
    if len(data.precedence) == 2:
        return _grow_nodes(data.features, n_rows, params, work, stream, 2)
    return _grow_nodes(data.features, n_rows, params, work, stream, len(data.precedence))


@step
def _load_sample(labels: Array, weights: Array, sample: Sample) -> int:
    """Fills the sample with the rows that have weight, and counts them."""
    total = 0.0
    for row in range(len(weights)):
        total += weights[row]
    # A power of two, so that whole-number weights stay exact.
    scale = 2.0 ** (WEIGHT_BITS - np.ceil(np.log2(total)))
    n_rows = 0
    for row in range(len(weights)):
        at = unsigned(n_rows)
        sample.rows[at], sample.labels[at] = row, labels[row]
        sample.tallies[at] = (max(int(weights[row] * scale + 0.5), 1) << ROW_BITS) + 1
        n_rows += weights[row] > 0
    return n_rows


@step
def _grow_nodes(
    features: Features,
    n_rows: int,
    params: GrowthParams,
    work: Workspace,
    stream: Array,
    n_classes: int,
) -> int:
    """Fills the draft, and returns its number of nodes."""
    draft, scratch, pending = work.draft, work.scratch, work.pending
    for feature in range(len(scratch.candidates)):
        scratch.candidates[feature] = feature
    _open_node(draft, 0, 0, n_rows, 0)
    if n_rows >= scratch.cache.fewest_rows:
        cache_histograms(features, _stretch(work.sample, 0, n_rows), scratch.cache, 0, n_classes)
    pending[0] = 0
    n_pending, n_nodes, n_sets = 1, 1, N_THRESHOLD_SETS
    while n_pending > 0:
        n_pending -= 1
        node = draft.nodes[pending[n_pending]]
        sample = _stretch(work.sample, node.start, node.end)
        own_purity, is_pure = _tally_classes(sample, scratch.totals, n_classes)
        for label in range(n_classes):
            draft.tallies[pending[n_pending], label] = scratch.totals[label]
        too_small = len(sample.rows) < max(params.min_samples_split, 2 * params.min_samples_leaf)
        if is_pure or too_small or node.depth >= params.max_depth:
            continue

        purity, feature, bin_set = best_split(
            features, sample, params, scratch, n_pending, stream, n_classes
        )
        if purity == NO_SPLIT:
            continue
        if bin_set == FACTOR_SET:
            bin_set, n_sets = n_sets, n_sets + 1
            for word in range(SET_WORDS):
                draft.bin_sets[bin_set * SET_WORDS + word] = scratch.factor_set[word]
        node.left, node.feature, node.bin_set = n_nodes, feature, bin_set
        node.gain = max(purity - own_purity, 0.0)

        middle = node.start + _partition(
            sample, work.spare, features, feature, draft.bin_sets, bin_set
        )
        _open_node(draft, n_nodes, node.start, middle, node.depth + 1)
        _open_node(draft, n_nodes + 1, middle, node.end, node.depth + 1)
        first = n_nodes
        if max(middle - node.start, node.end - middle) >= scratch.cache.fewest_rows:
            first += middle - node.start > node.end - middle
            if node.depth + 1 < params.max_depth:
                smaller = _stretch(work.sample, draft.nodes[first].start, draft.nodes[first].end)
                cache_histograms(features, smaller, scratch.cache, n_pending + 1, n_classes)
        pending[n_pending], pending[n_pending + 1] = 2 * n_nodes + 1 - first, first
        n_pending, n_nodes = n_pending + 2, n_nodes + 2
    return n_nodes


@step
def _open_node(draft: Draft, number: int, start: int, end: int, depth: int) -> None:
    node = draft.nodes[number]
    node.left, node.start, node.end, node.depth = LEAF, start, end, depth


@step
def _stretch(sample: Sample, start: int, end: int) -> Sample:
    return Sample(sample.rows[start:end], sample.labels[start:end], sample.tallies[start:end])


@step
def _tally_classes(sample: Sample, totals: Array, n_classes: int) -> tuple[float, bool]:
    """Fills `totals`. Returns the purity of the unsplit node, and whether one class fills it."""
    for label in range(n_classes):
        totals[label] = 0
    for at in range(len(sample.rows)):
        totals[sample.labels[at]] += sample.tallies[at]
    whole, largest, squares = 0, 0, 0.0
    for label in range(n_classes):
        whole += totals[label]
        squares += float(totals[label]) ** 2
        largest = max(largest, totals[label])
    return squares / whole, whole - largest <= NEGLIGIBLE * whole / len(sample.rows)


@step
def _partition(
    sample: Sample, spare: Sample, features: Features, feature: int, bin_sets: Array, bin_set: int
) -> int:
    """Moves the rows that go left to the front, keeping their order, and counts them.

    Each row is written to both sides and only one side moves on: no branch to mispredict.
    """
    rows, labels, tallies = sample
    first, stride = locate(features, feature, sample)
    n_left = n_right = unsigned(0)
    for at in range(len(rows)):
        row, label, tally = rows[at], labels[at], tallies[at]
        rows[n_left], labels[n_left], tallies[n_left] = row, label, tally
        spare.rows[n_right], spare.labels[n_right], spare.tallies[n_right] = row, label, tally
        right = goes_right(bin_sets, bin_set, features.bins[first + row * stride])
        n_right += right
        n_left += unsigned(1) - right
    for moved in range(n_right):
        to = n_left + unsigned(moved)
        rows[to], labels[to] = spare.rows[moved], spare.labels[moved]
        tallies[to] = spare.tallies[moved]
    return int(np.int64(n_left))
