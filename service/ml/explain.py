"""Splits a model's raw output for one class among the features, exactly."""

from typing import Literal

import numpy as np

from service.errors import Invalid
from service.ml.arrays import Array
from service.ml.networks.design import inputs_of
from service.ml.networks.ensemble import NetworkEnsemble
from service.ml.predictor import Predictor
from service.ml.threads import blocks, in_threads
from service.ml.trees.binning import apply_bins
from service.ml.trees.ensemble import TreeEnsemble
from service.ml.trees.shapley import prepare, shapley_values

Scale = Literal["share", "log_odds", "class_score"]
ROWS_PER_TASK = 32


def _of_class(scores: Array, label: int) -> Array:
    """From the last axis: with two classes the log-odds, and with more the class's own score."""
    own: Array = scores[..., label]
    return own - scores[..., 1 - label] if scores.shape[-1] == 2 else own


class TreeExplainer:
    def __init__(self, trees: TreeEnsemble, label: int) -> None:
        forest, self._trees, self._label = trees.forest, trees, label
        self.scale: Scale = "share"
        values, baseline = forest.outputs[:, label] / forest.weights.sum(), 0.0
        if trees.baseline is not None:
            self.scale = "log_odds" if len(trees.baseline) == 2 else "class_score"
            values = _of_class(forest.outputs, label)
            baseline = float(_of_class(trees.baseline, label))
        self._paths = prepare(forest, np.ascontiguousarray(values))
        self.base = self._paths.base + baseline

    def outputs(self, matrix: Array, n_jobs: int = 1) -> Array:
        """What `base` and each row's contributions add up to, without working those out."""
        sums, baseline = self._trees.sums(matrix, n_jobs=n_jobs), self._trees.baseline
        if baseline is None:
            return self._trees.shares(sums)[:, self._label]
        return _of_class(sums + baseline, self._label)

    def contributions(self, matrix: Array, n_jobs: int = 1) -> Array:
        binned, bin_sets = apply_bins(self._trees.bins, matrix), self._trees.forest.bin_sets
        tasks = blocks(len(binned), ROWS_PER_TASK)
        return np.vstack(
            in_threads(
                lambda rows: shapley_values(self._paths, bin_sets, binned[rows]), tasks, n_jobs
            )
        )


class LinearExplainer:
    """Each input's weight times its distance from the training mean, added up by feature."""

    def __init__(self, linear: NetworkEnsemble, label: int) -> None:
        layer, self._linear = linear.networks.last[0], linear
        self.scale: Scale = "log_odds" if layer.shape[1] == 2 else "class_score"
        self._weights, self._bias = _of_class(layer[:-1], label), _of_class(layer[-1], label)
        self.base = float(self._bias + self._weights @ linear.design.input_means)

    def outputs(self, matrix: Array, n_jobs: int = 1) -> Array:
        """What `base` and each row's contributions add up to."""
        inputs = inputs_of(self._linear.design, self._linear.bins, matrix)
        # Not a matrix product, which would round a row differently alone than in a batch.
        total: Array = np.einsum("ri,i->r", inputs, self._weights)
        return total + self._bias

    def contributions(self, matrix: Array, n_jobs: int = 1) -> Array:
        design = self._linear.design
        terms = (inputs_of(design, self._linear.bins, matrix) - design.input_means) * self._weights
        return np.add.reduceat(terms, design.starts[:-1], axis=1)


Explainer = TreeExplainer | LinearExplainer


def explainer_of(predictor: Predictor, label: int) -> Explainer:
    if isinstance(predictor, TreeEnsemble):
        return TreeExplainer(predictor, label)
    if isinstance(predictor, NetworkEnsemble) and predictor.n_members == 1:
        if not predictor.networks.hidden.size and not len(predictor.networks.voting_order):
            return LinearExplainer(predictor, label)
    raise Invalid(
        "not_explainable",
        "Bagged networks and bagged linear models have no exact Shapley values, so they can "
        "give no reasons. Use trees or `logistic`.",
    )
