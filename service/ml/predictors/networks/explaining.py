"""Explains a linear model: its exact Shapley values are its centred terms."""

import numpy as np

from service.ml.features.binning import Bins
from service.ml.predictors.explaining import Scale, class_score
from service.ml.predictors.networks.design import Design, inputs_of
from service.runtime.arrays import Array


class LinearExplainer:
    """An `Explainer`: each input's weight times its distance from the mean, added up by feature."""

    def __init__(self, bins: Bins, design: Design, layer: Array, label: int) -> None:
        self._bins, self._design = bins, design
        self.scale: Scale = "log_odds" if layer.shape[1] == 2 else "class_score"
        self._weights, self._bias = class_score(layer[:-1], label), class_score(layer[-1], label)
        self.base = float(self._bias + self._weights @ design.input_means)

    def outputs(self, matrix: Array, n_jobs: int = 1) -> Array:
        inputs = inputs_of(self._design, self._bins, matrix)
        # Not a matrix product, which would round a row differently alone than in a batch.
        total: Array = np.einsum("ri,i->r", inputs, self._weights)
        return total + self._bias

    def contributions(self, matrix: Array, n_jobs: int = 1) -> Array:
        design = self._design
        terms = (inputs_of(design, self._bins, matrix) - design.input_means) * self._weights
        return np.add.reduceat(terms, design.starts[:-1], axis=1)
