"""What every algorithm that grows trees shares: binning the rows, and joining the trees."""

from collections.abc import Sequence

import numpy as np

from service.ml.algorithms.base import TrainingData
from service.ml.algorithms.params import TreeParams
from service.ml.features.binning import apply_bins, learn_bins
from service.ml.predictors.rowwise import likeliest
from service.ml.predictors.trees.column_map import column_map_of
from service.ml.predictors.trees.ensemble import TreeEnsemble
from service.ml.predictors.trees.forest import Tree, join_trees
from service.ml.predictors.trees.growing import training_set
from service.ml.predictors.trees.routing import sum_outputs
from service.ml.predictors.trees.splitting import MAX_ROWS, GrowthParams
from service.runtime.arrays import Array


class BinnedData:
    """Training data as bins, made once for all the trees."""

    def __init__(self, data: TrainingData) -> None:
        self.bins = learn_bins(data.matrix, data.is_factor, data.specials, n_jobs=data.n_jobs)
        self.columns = column_map_of(self.bins, data.directions)
        binned = apply_bins(self.bins, data.matrix, data.n_jobs)
        self.training_set = training_set(self.columns, binned, data.labels, data.precedence)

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

    def outputs(self, tree: Tree) -> Array:
        """(rows, classes): what one tree gives each training row."""
        return sum_outputs(join_trees([tree], np.ones(1)), self.training_set.binned)

    def misclassified(self, tree: Tree) -> Array:
        """bool (rows,): the training rows that this tree gets wrong."""
        wrong: Array = (
            likeliest(self.outputs(tree), self.training_set.precedence) != self.training_set.labels
        )
        return wrong

    def join(
        self, trees: Sequence[Tree], votes: Sequence[float], intercept: Array | None = None
    ) -> tuple[TreeEnsemble, Array]:
        """The predictor, and each feature's gain."""
        forest = self.columns.translate(join_trees(trees, np.array(votes)))
        gains = np.average([tree.gains for tree in trees], axis=0, weights=votes)
        return TreeEnsemble(self.bins, forest, intercept), self.columns.by_feature(gains)
