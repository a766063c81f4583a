"""Fitted networks of no or one hidden layer, as one predictor of raw values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from service.ml.arrays import Array
from service.ml.compiling import kernel, step
from service.ml.networks.design import Design, inputs_of
from service.ml.predictor import NO_BAGS, Predictor
from service.ml.threads import blocks, in_threads
from service.ml.trees.binning import Bins
from service.ml.trees.routing import is_in_bag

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

    def first(self, n_members: int) -> Self:
        return replace(self, networks=self.networks.only(slice(n_members)))

    @property
    def arrays(self) -> dict[str, Array]:
        return self.bins._asdict() | self.design._asdict() | self.networks._asdict()

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        return cls(
            Bins(*(arrays[name] for name in Bins._fields)),
            Design(*(arrays[name] for name in Design._fields)),
            Networks(*(arrays[name] for name in Networks._fields)),
        )


@kernel
def sum_networks(networks: Networks, inputs: Array, bags: Array, first_row: int) -> Array:
    """Row by row: a matrix product would round a row differently alone than in a batch."""
    hidden, last, votes, voting_order = networks
    units, scores = np.empty(hidden.shape[2]), np.empty(last.shape[2])
    sums = np.zeros((len(inputs), len(scores)))
    for row in range(len(inputs)):
        for member in range(len(votes)):
            if is_in_bag(bags, member, first_row + row):
                continue
            if len(units) == 0:
                _apply_layer(last[member], inputs[row], scores)
            else:
                _apply_layer(hidden[member], inputs[row], units)
                np.maximum(units, 0, units)
                _apply_layer(last[member], units, scores)
            if len(voting_order) > 0:
                sums[row, voting_order[scores[voting_order].argmax()]] += votes[member]
                continue
            highest, total = scores.max(), 0.0
            for label in range(len(scores)):
                scores[label] = np.exp(scores[label] - highest)
                total += scores[label]
            for label in range(len(scores)):
                sums[row, label] += votes[member] * scores[label] / total
    return sums


@step
def _apply_layer(layer: Array, inputs: Array, outputs: Array) -> None:
    for unit in range(len(outputs)):
        outputs[unit] = layer[len(inputs), unit]
    for at in range(len(inputs)):
        if inputs[at] != 0:
            for unit in range(len(outputs)):
                outputs[unit] += inputs[at] * layer[at, unit]
