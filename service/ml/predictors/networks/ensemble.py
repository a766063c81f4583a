"""Fitted networks of no or one hidden layer, as one predictor of raw values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from service.errors import Invalid
from service.ml.features.binning import Bins
from service.ml.predictors.bags import NO_BAGS, is_in_bag
from service.ml.predictors.base import Predictor
from service.ml.predictors.explaining import Explainer
from service.ml.predictors.networks.design import Design, inputs_of
from service.ml.predictors.networks.explaining import LinearExplainer
from service.ml.predictors.rowwise import winner_of
from service.runtime.arrays import Array
from service.runtime.compiling import kernel, step
from service.runtime.threads import blocks, in_threads

ROWS_PER_TASK = 4096


class Networks(NamedTuple):
    """Each layer's last row is its bias. A linear member has a hidden layer of no units."""

    hidden: Array  # float64 (members, inputs + 1, units), with ReLU
    last: Array  # float64 (members, inputs or units + 1, classes), with softmax
    votes: Array  # float64 (members,): each one's weight
    voting_order: Array  # int64: the precedence of the classes if members vote, or else empty

    def only(self, members: slice) -> "Networks":
        return Networks(
            self.hidden[members], self.last[members], self.votes[members], self.voting_order
        )


@dataclass(frozen=True)
class NetworkEnsemble(Predictor):
    """One logistic regression, or bagged linear models or networks."""

    kind = "networks"
    most_rows_to_shuffle = 5_000  # Every network answers again for each row and feature.

    bins: Bins
    design: Design
    networks: Networks

    @property
    def n_members(self) -> int:
        return len(self.networks.votes)

    def sums(self, matrix: Array, bags: Array = NO_BAGS, n_jobs: int | None = 1) -> Array:
        def of_block(rows: slice) -> Array:
            inputs = inputs_of(self.design, self.bins, matrix[rows])
            return sum_networks(self.networks, inputs, bags, rows.start)

        return np.vstack(in_threads(of_block, blocks(len(matrix), ROWS_PER_TASK), n_jobs))

    def member_sums(self, matrix: Array) -> Iterator[Array]:
        inputs = inputs_of(self.design, self.bins, matrix)
        for member in range(self.n_members):
            yield sum_networks(self.networks.only(slice(member, member + 1)), inputs, NO_BAGS, 0)

    def shuffled_changes(self, matrix: Array, bags: Array, shifts: Array, n_jobs: int) -> Array:
        inputs = inputs_of(self.design, self.bins, matrix)
        changes = sum_shuffled(self.networks, inputs, self.design.starts, shifts, bags)
        changes -= sum_networks(self.networks, inputs, bags, 0)
        return changes

    def explainer(self, label: int) -> Explainer:
        if self.n_members > 1 or self.networks.hidden.size or len(self.networks.voting_order):
            raise Invalid(
                "not_explainable",
                "Bagged networks and bagged linear models have no exact Shapley values, so they "
                "can give no reasons. Use trees or `logistic`.",
            )
        return LinearExplainer(self.bins, self.design, self.networks.last[0], label)

    def first(self, n_members: int) -> Self:
        return replace(self, networks=self.networks.only(slice(n_members)))

    @property
    def arrays(self) -> dict[str, Array]:
        return self.bins._asdict() | self.design._asdict() | self.networks._asdict()

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        return cls(
            Bins.from_arrays(arrays),
            Design.from_arrays(arrays),
            Networks(*(arrays[name] for name in Networks._fields)),
        )


@kernel
def sum_networks(networks: Networks, inputs: Array, bags: Array, first_row: int) -> Array:
    """Row by row: a matrix product would round a row differently alone than in a batch."""
    layers = _first_layers(networks)
    units, scores = np.empty(layers.shape[2]), np.empty(networks.last.shape[2])
    sums = np.zeros((len(inputs), len(scores)))
    for row in range(len(inputs)):
        for member in range(len(layers)):
            if not is_in_bag(bags, member, first_row + row):
                _apply_layer(layers[member], inputs[row], units)
                _add_output(networks, member, units, scores, sums[row])
    return sums


@kernel
def sum_shuffled(
    networks: Networks, inputs: Array, starts: Array, shifts: Array, bags: Array
) -> Array:
    """(features, rows, classes): the sums when row `r` takes feature `f` from `r + shifts[f]`.

    The feature owns the inputs from `starts[f]` up to the next, and only those are weighed again.
    """
    layers = _first_layers(networks)
    unshuffled, units = np.empty(layers.shape[2]), np.empty(layers.shape[2])
    scores = np.empty(networks.last.shape[2])
    sums = np.zeros((len(shifts), len(inputs), len(scores)))
    for row in range(len(inputs)):
        for member in range(len(layers)):
            if is_in_bag(bags, member, row):
                continue
            _apply_layer(layers[member], inputs[row], unshuffled)
            for feature in range(len(shifts)):
                donor = (row + shifts[feature]) % len(inputs)
                for unit in range(len(units)):
                    units[unit] = unshuffled[unit]
                for at in range(starts[feature], starts[feature + 1]):
                    change = inputs[donor, at] - inputs[row, at]
                    if change != 0:
                        for unit in range(len(units)):
                            units[unit] += change * layers[member, at, unit]
                _add_output(networks, member, units, scores, sums[feature, row])
    return sums


@kernel
def _first_layers(networks: Networks) -> Array:
    return networks.hidden if networks.hidden.shape[2] else networks.last


@step
def _add_output(networks: Networks, member: int, units: Array, scores: Array, sums: Array) -> None:
    """Takes one member on from its first layer's `units`, which it overwrites."""
    hidden, last, votes, voting_order = networks
    if hidden.shape[2]:
        for unit in range(len(units)):
            units[unit] = max(units[unit], 0.0)
        _apply_layer(last[member], units, scores)
    else:
        scores = units
    if len(voting_order):
        sums[winner_of(scores, voting_order)] += votes[member]
        return
    highest, total = scores[0], 0.0
    for label in range(len(scores)):
        highest = max(highest, scores[label])
    for label in range(len(scores)):
        scores[label] = np.exp(scores[label] - highest)
        total += scores[label]
    for label in range(len(scores)):
        sums[label] += votes[member] * scores[label] / total


@step
def _apply_layer(layer: Array, inputs: Array, outputs: Array) -> None:
    for unit in range(len(outputs)):
        outputs[unit] = layer[len(inputs), unit]
    for at in range(len(inputs)):
        if inputs[at] != 0:
            for unit in range(len(outputs)):
                outputs[unit] += inputs[at] * layer[at, unit]
