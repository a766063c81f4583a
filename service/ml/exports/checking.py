"""Checks arrays that come from outside, before any kernel indexes with them.

Kernels check no bounds, so a wrong index would read or write any memory, and a cycle in a tree
would never end. Every function here raises `ValueError`, naming what is wrong.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from service.ml.evaluation.drift_reference import DriftReference, Histograms
from service.ml.evaluation.saved_scores import SavedScores
from service.ml.features.binning import LAST_BIN, Bins
from service.ml.features.schema import Feature
from service.ml.model import Model
from service.ml.predictors.calibration import Isotonic, Sigmoid
from service.ml.predictors.networks.design import NO_INPUT
from service.ml.predictors.networks.ensemble import NetworkEnsemble
from service.ml.predictors.scorecard import ScorecardTable, ScorecardTrees
from service.ml.predictors.trees.averaged import AveragedTrees
from service.ml.predictors.trees.ensemble import TreeEnsemble
from service.ml.predictors.trees.forest import NODE, SET_WORDS, Forest
from service.runtime.arrays import Array

DEEPEST = 2_000  # Explaining a tree takes time with the square of its depth.
LARGEST = 1e150  # No sum or product of two such numbers overflows.


def require(condition: Any, what: str) -> None:
    """Raises unless the condition, or every element of it, holds."""
    if not np.all(condition):
        raise ValueError(what)


def _array(values: Array, what: str, dtype: Any, *shape: int | None) -> Array:
    """Requires a type and a shape, in which None is any length."""
    is_shaped = values.ndim == len(shape) and values.flags.c_contiguous
    is_shaped = is_shaped and all(n in (None, m) for n, m in zip(shape, values.shape, strict=True))
    require(is_shaped and values.dtype == dtype, f"the type or shape of {what}")
    return values


def _numbers(values: Array, what: str, *shape: int | None, least: float = -LARGEST) -> None:
    _array(values, what, np.float64, *shape)
    require((values >= least) & (values <= LARGEST), f"a value in {what}")


def _indices(values: Array, what: str, end: Any, *shape: int | None, least: int = 0) -> None:
    _array(values, what, np.int64, *shape)
    require((values >= least) & (values < end), f"an index in {what}")


def _starts(values: Array, what: str, end: int, n_parts: int | None = None) -> None:
    """Requires the starts of parts that lie end to end."""
    _indices(values, what, end + 1, None if n_parts is None else n_parts + 1)
    require(len(values) > 1 and values[0] == 0 and values[-1] == end, f"the ends of {what}")
    require(np.diff(values) >= 0, f"the order of {what}")


def _order_of_classes(order: Array, what: str, n_classes: int) -> None:
    require(np.sort(_array(order, what, np.int64, n_classes)) == np.arange(n_classes), what)


def check_model(model: Model) -> None:
    """Checks a model's description and every array of its predictor."""
    description, predictor, n_classes = model.description, model.predictor, len(model.classes)
    features = description.inputs.features
    require(len(set(model.classes)) == n_classes > 1, "the classes")
    require(description.positive in ((0, 1) if n_classes == 2 else (None,)), "the positive class")
    require(len({feature.name for feature in features}) == len(features) > 0, "the features' names")
    for feature in features:
        _check_feature(feature)
    if description.population is not None:
        _numbers(np.array(description.population), "the population", n_classes, least=1e-300)
    if isinstance(calibration := description.calibration, Sigmoid):
        _numbers(np.array(calibration.biases), "the calibration", n_classes)
        _numbers(np.array([calibration.power, calibration.slope]), "the calibration", 2)
        require(1e-300 < calibration.floor < LARGEST, "the calibration's floor")
    elif isinstance(calibration, Isotonic):
        require(len(calibration.shares) == (1 if n_classes == 2 else n_classes), "the calibration")
        for shares, rates in zip(calibration.shares, calibration.rates, strict=True):
            _numbers(points := np.array([shares, rates]), "the calibration", 2, None, least=0)
            require(len(shares) and (points <= 1 + 1e-9).all(), "the calibration")
    _order_of_classes(model.precedence, "the order of the classes", n_classes)
    _check_bins(predictor.bins, features)
    if isinstance(predictor, NetworkEnsemble):
        _check_networks(predictor, len(features), n_classes)
    else:
        assert isinstance(predictor, TreeEnsemble)
        _check_trees(predictor, len(features), n_classes)


def _check_feature(feature: Feature) -> None:
    what, values = (
        f"the feature {feature.name[:60]!r}",
        [feature.low, feature.high, feature.typical],
    )
    values += [feature.magnitude, *feature.quantiles, *feature.special_values]
    require(np.isfinite([value for value in values if value is not None]), what)
    if feature.type == "categorical":
        require(len(feature.level_counts) == len(feature.levels), what)
        require(not feature.special_values and feature.low is feature.high is None, what)
    else:
        require(len({value is None for value in values[:3]}) == 1, what)
        require(feature.typical is None or len(feature.quantiles), what)
    for value in values[:3] + feature.quantiles * (feature.type == "date"):
        feature.shown(value)  # It raises for a level or a date that does not exist.


def _check_bins(bins: Bins, features: list[Feature]) -> None:
    n_features, n_points = len(features), len(_array(bins.points, "the bins", np.float64, None))
    _array(bins.point_bins, "the bins", np.uint8, n_points)
    _array(bins.unseen_bins, "the bins", np.uint8, n_features)
    _array(bins.is_factor, "the bins", np.bool_, n_features)
    _starts(bins.starts, "the bins", n_points, n_features)
    _indices(bins.special_counts, "the bins", LAST_BIN + 1, n_features)
    _indices(bins.counts, "the bins", LAST_BIN + 2 - bins.special_counts, n_features, least=1)
    for at, feature in enumerate(features):
        (points, numbers), what = bins.of(at), f"the bins of {feature.name[:60]!r}"
        require(bins.is_factor.view(np.uint8)[at] == (feature.type == "categorical"), what)
        require(bins.special_counts[at] == len(feature.special_values), what)
        require(points[1:] >= points[:-1], what)
        is_ordinary = numbers < bins.counts[at]
        require(is_ordinary | (LAST_BIN - numbers < bins.special_counts[at]), what)
        if bins.is_factor[at]:
            require((points >= 0) & (points < len(feature.levels)), what)
            require(
                bins.unseen_bins[at] < bins.counts[at] or bins.unseen_bins[at] == LAST_BIN, what
            )
        else:
            require(len(points) and points[0] == -np.inf, what)
            require(np.isin(np.arange(bins.counts[at]), numbers), what)


def _check_trees(trees: TreeEnsemble, n_features: int, n_classes: int) -> None:
    _check_forest(forest := trees.forest, n_features, n_classes)
    if trees.intercept is not None:
        _numbers(trees.intercept, "the intercept", n_classes)
    else:  # Shares are divided by their total, which no row may bring to zero.
        _numbers(forest.outputs, "the leaves", None, n_classes, least=0)
        require(forest.weights.min() >= 0 < forest.weights.max(), "the trees' weights")
        leaves = np.delete(forest.nodes["output"], forest.splits)
        require(forest.outputs.sum(axis=1)[leaves] > 0, "the leaves")
    if isinstance(trees, AveragedTrees):
        _starts(trees.member_starts, "the members", len(forest.roots))
        require(trees.intercept is not None and np.diff(trees.member_starts).all(), "the members")
    elif isinstance(trees, ScorecardTrees):
        require(n_classes == 2 and trees.intercept is not None, "the scorecard")
        _check_table(trees.table, trees.bins)
    else:
        require(len(forest.roots) % trees.trees_per_member == 0, "the number of trees")


def _check_forest(forest: Forest, n_features: int, n_classes: int) -> None:
    nodes, roots = _array(forest.nodes, "the nodes", NODE, None), forest.roots
    _array(roots, "the roots", np.uint32, None)
    _starts(bounds := np.r_[roots, len(nodes)].astype(np.int64), "the trees", len(nodes))
    _numbers(forest.weights, "the trees' weights", len(roots))
    _numbers(forest.outputs, "the leaves", None, n_classes)
    cover = _array(forest.cover, "the nodes' cover", np.float32, len(nodes))
    sets = _array(forest.bin_sets, "the splits", np.uint64, None).reshape(-1, SET_WORDS)
    require(np.diff(bounds) > 0, "an empty tree")
    require(nodes["feature"] < n_features, "a node's feature")
    require(nodes["bin_set"] < len(sets), "a node's split")
    require(nodes["output"] < len(forest.outputs), "a node's output")
    left, splits = nodes["left"].astype(np.int64), forest.splits
    # Routing goes on stepping from a leaf, so that step must lead nowhere.
    require(sets[np.unique(np.delete(nodes["bin_set"], splits))] == 0, "a leaf that splits")
    children, tree_ends = left[splits], bounds[1:].repeat(np.diff(bounds))[splits]
    require((children > splits) & (children + 1 < tree_ends), "a child outside its tree")
    n_parents = np.bincount(np.r_[bounds[:-1], children, children + 1], minlength=len(nodes))
    require(n_parents == 1, "a node with no parent, or with two")
    require(np.isfinite(cover) & (cover >= 0), "the nodes' cover")
    require((cover[children] > 0) & (cover[children + 1] > 0), "the nodes' cover")
    level = bounds[:-1]
    for _ in range(DEEPEST):
        if not len(level := left[level][left[level] != level]):
            return
        level = np.r_[level, level + 1]
    raise ValueError("a tree's depth")


def _check_table(table: ScorecardTable, bins: Bins) -> None:
    what, n_features, n_groups = "the scorecard", len(bins.counts), len(table.woe)
    _numbers(table.woe, what, None)
    _numbers(table.group_weights, what, n_groups, 2, least=0)
    _numbers(table.information_values, what, n_features)
    _numbers(table.coefficients, what, n_features)
    _array(table.group_rows, what, np.int64, n_groups)
    _array(table.group_of, what, np.uint8, n_features, 256)
    _starts(table.group_starts, what, n_groups, n_features)
    for at, (start, end) in enumerate(pairwise(table.group_starts)):
        groups = np.unique(table.group_of[at, : bins.counts[at]])
        require(groups == np.arange(len(groups)), what)
        require(end - start == len(groups) + bins.special_counts[at] + 1, what)


def _check_networks(ensemble: NetworkEnsemble, n_features: int, n_classes: int) -> None:
    design, (hidden, last, votes, voting_order), what = (
        ensemble.design,
        ensemble.networks,
        "the inputs",
    )
    _indices(design.owners, what, n_features, None)
    require(len(design.owners) and (np.diff(design.owners) >= 0).all(), what)
    require(np.isin(np.arange(n_features), design.owners), what)
    n_inputs = len(design.owners)
    _indices(design.case_input, what, n_inputs, n_features, 256, least=NO_INPUT)
    _indices(design.number_input, what, n_inputs, n_features, least=NO_INPUT)
    _numbers(design.centres, what, n_features)
    _numbers(design.limits, what, n_features, 2)
    _numbers(design.input_means, what, n_inputs)
    require(_array(design.scales, what, np.float64, n_features) >= 1 / LARGEST, what)
    _numbers(votes, "the votes", None, least=0)
    require(votes.sum() > 0, "the votes")
    _numbers(hidden, "the hidden layers", len(votes), n_inputs + 1, None)
    _numbers(last, "the last layers", len(votes), (hidden.shape[2] or n_inputs) + 1, n_classes)
    if len(_array(voting_order, "the voting order", np.int64, None)):
        _order_of_classes(voting_order, "the voting order", n_classes)


def check_drift_reference(reference: DriftReference, model: Model) -> None:
    """Checks that a drift reference is of this model's features and classes."""

    def check(histograms: Histograms, features: list[Feature]) -> None:
        _check_bins(histograms.bins, features)
        counts = _array(histograms.counts, "the drift reference", np.int32, len(features), 256)
        require((counts >= 0).all() and counts.sum(axis=1).all(), "the drift reference")

    check(reference.features, model.description.inputs.features)
    if reference.scores:
        check(reference.scores, [Feature(name=label, type="numeric") for label in model.classes])


def check_saved_scores(saved: SavedScores, n_classes: int) -> None:
    """Checks the scores from which curves are drawn."""
    for rows, (probabilities, labels, weights) in saved.scored.items():
        what = f"the {rows} scores"
        _indices(labels, what, n_classes, None)
        _numbers(probabilities, what, len(labels), n_classes, least=0)
        require(len(labels) and (probabilities <= 1 + 1e-9).all(), what)
        require(abs(_array(saved.margins[rows], what, np.float32, len(labels))) <= 1.001, what)
        if weights is not None:
            _numbers(weights, what, len(labels), least=1e-300)
