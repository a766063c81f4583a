"""What every kind of fitted model is: members whose outputs add up, then turn into shares."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, NamedTuple, Self

import numpy as np

from service.ml.features.binning import Bins
from service.ml.predictors.bags import NO_BAGS
from service.ml.predictors.explaining import Explainer
from service.ml.predictors.rowwise import as_shares
from service.runtime.arrays import Array


class ShuffleRows(NamedTuple):
    """Rows that the members did not learn from: held out, or out of the given bags."""

    matrix: Array
    labels: Array
    weights: Array | None
    bags: Array = NO_BAGS


class Predictor(ABC):
    """A fitted ensemble, which scores, explains and stores itself.

    Its scores are raw *shares*, one for each class. `Model` calibrates them into probabilities.
    """

    kind: ClassVar[str]  # Stored in the artifact, to say which class reads its arrays.
    most_rows_to_shuffle: ClassVar[int]  # For importance, as its cost for each row allows.
    bins: Bins

    @property
    @abstractmethod
    def n_members(self) -> int:
        """How many trees, boosting rounds or networks it has."""

    @abstractmethod
    def sums(self, matrix: Array, bags: Array = NO_BAGS, n_jobs: int | None = 1) -> Array:
        """(rows, classes): the members' weighted outputs, added up.

        `bags` holds a packed bit for each member and row. A member is passed over where it is set.
        """

    @abstractmethod
    def member_sums(self, matrix: Array) -> Iterator[Array]:
        """Each member's part of `sums`, in turn."""

    @abstractmethod
    def shuffled_changes(self, matrix: Array, bags: Array, shifts: Array, n_jobs: int) -> Array:
        """(features, rows, classes): how `sums` changes as each column is rotated by its shift."""

    def member_error_changes(
        self, rows: ShuffleRows, precedence: Array, random: np.random.Generator, n_jobs: int
    ) -> Array:
        """(members, features): how shuffling each feature changes each member's own error rate.

        It has no rows for a kind of model whose members are not measured alone.
        """
        return np.empty((0, rows.matrix.shape[1]))

    @abstractmethod
    def explainer(self, label: int) -> Explainer:
        """The explainer of one class's raw output. Refuses if it could not be exact."""

    @abstractmethod
    def first(self, n_members: int) -> Self:
        """The model that its first members make."""

    @property
    @abstractmethod
    def arrays(self) -> dict[str, Array]:
        """All that it is made of, by the names that artifacts store."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        """The predictor that gave these `arrays`."""

    def shares(self, sums: Array) -> Array:
        """Turns `sums` into shares. A row that no member has scored gets NaN."""
        return as_shares(sums)

    def predict(self, matrix: Array, bags: Array = NO_BAGS, n_jobs: int | None = 1) -> Array:
        """(rows, classes): raw shares. Given the training rows' `bags`, they are out of bag."""
        return self.shares(self.sums(matrix, bags, n_jobs))
