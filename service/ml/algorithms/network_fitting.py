"""What every algorithm that fits networks shares: encoding the rows, and joining the members."""

from collections.abc import Sequence

import numpy as np

from service.ml.algorithms.base import TrainingData
from service.ml.features.binning import learn_bins
from service.ml.predictors.bags import NO_BAGS
from service.ml.predictors.networks.design import inputs_of, learn_design
from service.ml.predictors.networks.ensemble import NetworkEnsemble, Networks, sum_networks
from service.ml.predictors.networks.learners import fit_member
from service.ml.predictors.rowwise import likeliest
from service.runtime.arrays import Array
from service.runtime.threads import one_blas_thread

Layers = tuple[Array, Array]


class NetworkData:
    """Training data as a network's inputs, encoded once for all the members."""

    def __init__(self, data: TrainingData) -> None:
        self._data = data
        self._bins = learn_bins(data.matrix, data.is_factor, data.specials)
        self._design = learn_design(self._bins, data.matrix, data.labels, data.weights)
        self._inputs = inputs_of(self._design, self._bins, data.matrix)

    def fit(self, base: str, weights: Array, seed: int) -> Layers:
        """Fits one member of that kind on the rows that have weight."""
        data = self._data
        with one_blas_thread():
            return fit_member(base, self._inputs, data.labels, weights, len(data.precedence), seed)

    def misclassified(self, member: Layers) -> Array:
        """bool (rows,): the training rows that this member gets wrong."""
        shares = sum_networks(self.join([member], [1.0], False).networks, self._inputs, NO_BAGS, 0)
        wrong: Array = likeliest(shares, self._data.precedence) != self._data.labels
        return wrong

    def join(
        self, members: Sequence[Layers], votes: Sequence[float], vote: bool
    ) -> NetworkEnsemble:
        """The members as one predictor. With `vote`, each gives only its likeliest class."""
        hidden, last = map(np.array, zip(*members, strict=True))
        voting_order = self._data.precedence[: None if vote else 0]
        networks = Networks(hidden, last, np.array(votes), voting_order)
        return NetworkEnsemble(self._bins, self._design, networks)
