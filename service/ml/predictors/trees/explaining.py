"""Explains a tree ensemble by exact Shapley values."""

import numpy as np

from service.ml.features.binning import Bins, apply_bins
from service.ml.predictors.explaining import Scale, class_score
from service.ml.predictors.rowwise import as_shares
from service.ml.predictors.trees.forest import Forest
from service.ml.predictors.trees.routing import sum_outputs
from service.ml.predictors.trees.shapley import prepare, shapley_values
from service.runtime.arrays import Array
from service.runtime.threads import blocks, in_threads

ROWS_PER_TASK = 32


class TreeExplainer:
    """An `Explainer` of averaged shares or, if there is an intercept, of added log-odds."""

    def __init__(self, bins: Bins, forest: Forest, intercept: Array | None, label: int) -> None:
        self._bins, self._forest, self._intercept, self._label = bins, forest, intercept, label
        self.scale: Scale = "share"
        values, offset = forest.outputs[:, label] / forest.weights.sum(), 0.0
        if intercept is not None:
            self.scale = "log_odds" if len(intercept) == 2 else "class_score"
            values = class_score(forest.outputs, label)
            offset = float(class_score(intercept, label))
        self._paths = prepare(forest, np.ascontiguousarray(values))
        self.base = self._paths.base + offset

    def outputs(self, matrix: Array, n_jobs: int = 1) -> Array:
        sums = sum_outputs(self._forest, apply_bins(self._bins, matrix, n_jobs), n_jobs=n_jobs)
        if self._intercept is None:
            return as_shares(sums)[:, self._label]
        return class_score(sums + self._intercept, self._label)

    def contributions(self, matrix: Array, n_jobs: int = 1) -> Array:
        binned, bin_sets = apply_bins(self._bins, matrix), self._forest.bin_sets
        tasks = blocks(len(binned), ROWS_PER_TASK)
        return np.vstack(
            in_threads(
                lambda rows: shapley_values(self._paths, bin_sets, binned[rows]), tasks, n_jobs
            )
        )
