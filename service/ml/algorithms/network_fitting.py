"""What every algorithm that fits networks does with a task: encode it, and join the members up."""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from service.ml.algorithms.base import Task
from service.ml.arrays import Array
from service.ml.networks.design import inputs_of, learn_design
from service.ml.networks.ensemble import NetworkEnsemble, Networks, sum_networks
from service.ml.networks.learners import fit_member
from service.ml.predictor import NO_BAGS
from service.ml.rowwise import likeliest
from service.ml.trees.binning import learn_bins

Layers = tuple[Array, Array]


class EncodedTask:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._bins = learn_bins(task.matrix, task.is_factor, task.specials)
        self._design = learn_design(self._bins, task.matrix, task.labels, task.weights)
        self._inputs = inputs_of(self._design, self._bins, task.matrix)

    def fit(self, base: str, weights: Array, seed: int) -> Layers:
        task = self._task
        with threadpool_limits(1, "blas"):  # More threads would round differently.
            return fit_member(base, self._inputs, task.labels, weights, len(task.precedence), seed)

    def misclassified(self, member: Layers) -> Array:
        shares = sum_networks(self.join([member], [1.0], False).networks, self._inputs, NO_BAGS, 0)
        wrong: Array = likeliest(shares, self._task.precedence) != self._task.labels
        return wrong

    def join(
        self, members: Sequence[Layers], votes: Sequence[float], vote: bool
    ) -> NetworkEnsemble:
        hidden, last = map(np.array, zip(*members, strict=True))
        voting_order = self._task.precedence[: None if vote else 0]
        networks = Networks(hidden, last, np.array(votes), voting_order)
        return NetworkEnsemble(self._bins, self._design, networks)
