"""What every algorithm that grows trees shares: binning the rows, and joining the trees."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from service.ml.algorithms.base import FitResult, TrainingData
from service.ml.algorithms.params import TreeParams
from service.ml.features.binning import MAX_NUMBER_BINS, FeatureBins, apply_bins, learn_bins
from service.ml.features.level_rates import NO_CROSS_FIT, bin_by_rate, large_factors
from service.ml.predictors.rowwise import likeliest
from service.ml.predictors.trees.column_map import column_map_of
from service.ml.predictors.trees.ensemble import TreeEnsemble
from service.ml.predictors.trees.forest import Forest, Tree, join_trees
from service.ml.predictors.trees.growing import TrainingSet, training_set
from service.ml.predictors.trees.routing import leaves_of
from service.ml.predictors.trees.splitting import MAX_ROWS, GrowthParams
from service.runtime.arrays import Array
from service.runtime.progress import Progress, part_of

BINNED = 0.03  # The share of a fit that is done once its rows are binned.


def join_voting(voting_trees: Iterable[tuple[Tree, float]]) -> tuple[Forest, Array]:
    """Gini trees with their votes as one forest, and each column's gain, averaged by the votes."""
    gains, votes = [], []

    def trees() -> Iterator[Tree]:
        for tree, vote in voting_trees:
            gains.append(tree.gains)
            votes.append(vote)
            yield tree

    forest = join_trees(trees())
    return forest._replace(weights=np.array(votes, np.float64)), np.average(gains, 0, votes)


class BinnedData:
    """Training data as bins, made once for all the trees.

    `is_additive` says that the model takes each feature alone, as a scorecard does.
    """

    def __init__(
        self, data: TrainingData, number_bins: int = MAX_NUMBER_BINS, is_additive: bool = False
    ) -> None:
        self._data, self.cross_fit, by_rate = data, NO_CROSS_FIT, dict[int, FeatureBins]()
        if large := large_factors(data.matrix, data.is_factor, len(data.precedence)):
            by_rate, self.cross_fit = bin_by_rate(
                data.matrix,
                large,
                data.labels,
                data.weights,
                self.folds,
                data.order,
                is_additive,
                self._step(0),
            )
        self.bins = learn_bins(
            data.matrix,
            data.is_factor,
            data.specials,
            number_bins,
            n_jobs=data.n_jobs,
            ready=by_rate,
            progress=self._step(1),
        )
        as_sets = data.is_factor.copy()
        as_sets[list(by_rate)] = False
        self.columns = column_map_of(self.bins, data.directions, as_sets)

    def _step(self, number: int) -> Progress:
        """The progress of one of binning's three steps."""
        return part_of(self._data.progress, number * BINNED / 3, (number + 1) * BINNED / 3)

    def by_feature(self) -> Array:
        """uint8 (rows, features): the bins that are trained on, before they become `columns`."""
        data = self._data
        return self.cross_fit.in_blocks(
            data.matrix, lambda part, _: apply_bins(self.bins, part, data.n_jobs), self._step(2)
        )

    @cached_property
    def training_set(self) -> TrainingSet:
        """The columns, laid out for the growers."""
        data = self._data
        return training_set(self.columns, self.by_feature(), data.labels, data.precedence)

    @cached_property
    def folds(self) -> Array:
        """Each row's fold. Whatever holds rows out uses these, as the cross-fitted rates do."""
        return self._data.folds()

    @property
    def held_out(self) -> list[Array]:
        """bool (rows,), for each fold that has rows."""
        return [self.folds == number for number in np.unique(self.folds)]

    def growth_params(
        self, params: TreeParams, vote: bool, max_features: int | None = None
    ) -> GrowthParams:
        """The parameters in the plain form that the kernels take."""
        return GrowthParams(
            params.max_depth or MAX_ROWS,
            params.min_samples_split,
            params.min_samples_leaf,
            max_features or len(self.columns.source),
            params.cp,
            vote,
        )

    def route(self, tree: Tree) -> tuple[Array, Array]:
        """For each training row, the node at which it ends, and whether the tree gets it wrong."""
        forest, rows = join_trees([tree]), self.training_set
        leaves = leaves_of(forest, rows.binned)
        votes = likeliest(forest.outputs, rows.precedence)[forest.nodes["output"]]
        return leaves, votes[leaves] != rows.labels

    def misclassified(self, tree: Tree) -> Array:
        """bool (rows,): the training rows that this tree gets wrong."""
        return self.route(tree)[1]

    def as_fit(self, forest: Forest, gains: Array, intercept: Array | None = None) -> FitResult:
        """A forest that was grown on these columns, and each column's gain, as a fit."""
        predictor = TreeEnsemble(self.bins, self.columns.translate(forest), intercept)
        return FitResult(predictor, self.columns.by_feature(gains), cross_fit=self.cross_fit)
