"""What every algorithm that grows trees does with a task: bin it, and join the trees up."""

from collections.abc import Sequence

import numpy as np

from service.ml.algorithms.base import Task
from service.ml.algorithms.params import TreeParams
from service.ml.arrays import Array
from service.ml.rowwise import likeliest
from service.ml.trees.binning import apply_bins, learn_bins
from service.ml.trees.ensemble import TreeEnsemble
from service.ml.trees.forest import Tree, join_trees
from service.ml.trees.growing import training_set
from service.ml.trees.routing import sum_outputs
from service.ml.trees.splitting import MAX_ROWS, Rules
from service.ml.trees.view import view_of


class BinnedTask:
    def __init__(self, task: Task) -> None:
        self.bins = learn_bins(task.matrix, task.is_factor, task.specials, n_jobs=task.n_jobs)
        self.view = view_of(self.bins, task.directions)
        binned = apply_bins(self.bins, task.matrix, task.n_jobs)
        self.data = training_set(self.view, binned, task.labels, task.precedence)

    def rules(self, params: TreeParams, vote: bool, max_features: int | None = None) -> Rules:
        return Rules(
            params.max_depth or MAX_ROWS,
            params.min_samples_split,
            params.min_samples_leaf,
            max_features or len(self.view.source),
            params.cp,
            vote,
        )

    def outputs(self, tree: Tree) -> Array:
        """(rows, classes): what one tree gives each training row."""
        return sum_outputs(join_trees([tree], np.ones(1)), self.data.binned)

    def misclassified(self, tree: Tree) -> Array:
        wrong: Array = likeliest(self.outputs(tree), self.data.precedence) != self.data.labels
        return wrong

    def join(
        self, trees: Sequence[Tree], votes: Sequence[float], baseline: Array | None = None
    ) -> tuple[TreeEnsemble, Array]:
        """The predictor, and each feature's gain."""
        forest = self.view.translate(join_trees(trees, np.array(votes)))
        gains = np.average([tree.gains for tree in trees], axis=0, weights=votes)
        return TreeEnsemble(self.bins, forest, baseline), self.view.by_feature(gains)
