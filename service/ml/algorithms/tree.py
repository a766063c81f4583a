"""One tree: the baseline that shows what an ensemble of them adds."""

from typing import Any

from service.ml.algorithms.algorithm import Algorithm
from service.ml.algorithms.base import FitResult, TrainingData
from service.ml.algorithms.estimator import Classifier
from service.ml.algorithms.out_of_sample import parallel_refits
from service.ml.algorithms.params import MaxDepth, MinSamplesLeaf, MinSamplesSplit, TreeParams
from service.ml.algorithms.tree_fitting import BinnedData, join_voting
from service.ml.predictors.trees.growing import Grower
from service.ml.predictors.trees.sampling import new_stream


class SingleTreeParams(TreeParams):
    """Parameters of `tree`."""

    max_depth: MaxDepth = 6
    min_samples_split: MinSamplesSplit = 20
    min_samples_leaf: MinSamplesLeaf = 7


class TreeClassifier(Classifier):
    """One CART tree. `SingleTreeParams` describes the parameters."""

    Params = SingleTreeParams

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
        self._store_arguments(locals())

    @staticmethod
    def learn(data: TrainingData, params: SingleTreeParams) -> FitResult:
        binned = BinnedData(data)
        grower = Grower(
            binned.training_set, binned.columns, binned.growth_params(params, vote=False)
        )
        return binned.as_fit(*join_voting([(grower.grow(data.weights, new_stream(0)), 1.0)]))


TREE = Algorithm(
    "tree",
    "One pruned tree, as a baseline.",
    TreeClassifier,
    parallel_refits,
    {"max_depth": 30, "cp": 0.01},
)
