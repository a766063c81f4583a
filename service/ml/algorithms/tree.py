"""One tree: the baseline that shows what an ensemble of them adds."""

from typing import Any

from service.ml.algorithms.base import Algorithm, Classifier, Fit, Task
from service.ml.algorithms.params import MaxDepth, MinSamplesLeaf, MinSamplesSplit, TreeParams
from service.ml.algorithms.tree_fitting import BinnedTask
from service.ml.trees.growing import Grower
from service.ml.trees.sampling import new_stream


class SingleTreeParams(TreeParams):
    """Parameters of `tree`."""

    max_depth: MaxDepth = 6
    min_samples_split: MinSamplesSplit = 20
    min_samples_leaf: MinSamplesLeaf = 7


class TreeClassifier(Classifier):
    """One CART tree. `SingleTreeParams` describes the parameters."""

    Params = SingleTreeParams
    fits_side_by_side = True

    def __init__(
        self,
        *,
        max_depth: int | None = 6,
        min_samples_split: int = 20,
        min_samples_leaf: int = 7,
        cp: float = 0.0,
        class_weight: Any = None,
        categorical_features: Any = None,
        special_values: Any = None,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())

    def _fit(self, task: Task, params: SingleTreeParams) -> Fit:
        binned = BinnedTask(task)
        grower = Grower(binned.data, binned.view, binned.rules(params, vote=False))
        return Fit(*binned.join([grower.grow(task.weights, new_stream(0))], [1.0]))


TREE = Algorithm(
    "tree",
    "One tree, pruned as rpart does: a baseline",
    TreeClassifier,
    {"max_depth": 30, "cp": 0.01},
)
