"""Bagging: each member learns from its own bootstrap sample, and their answers are averaged."""

import threading
from itertools import count
from typing import Any

import numpy as np

from service.ml.algorithms.base import Algorithm, Classifier, Fit, Task
from service.ml.algorithms.params import Aggregation, MaxSamples, NEstimators, TreeParams
from service.ml.algorithms.tree_fitting import bin_task, growth_rules, misclassified
from service.ml.arrays import Array
from service.ml.threads import in_threads
from service.ml.trees.ensemble import TreeEnsemble
from service.ml.trees.forest import Tree, join_trees
from service.ml.trees.growing import Grower
from service.ml.trees.sampling import bootstrap, new_stream

SMALLEST_VOTE = 1e-9  # Keeps shares defined when every member is always wrong.


class BootstrapParams(TreeParams):
    max_samples: MaxSamples = 1.0
    aggregation: Aggregation = "mean"
    n_estimators: NEstimators = 100


class BaggingParams(BootstrapParams):
    """Parameters of `bagging`."""


def bag_trees(task: Task, params: BootstrapParams, max_features: int) -> Fit:
    """Grows each tree on a bootstrap sample, trying `max_features` features at each node."""
    bins, data = bin_task(task)
    rules = growth_rules(params, max_features, vote=params.aggregation != "mean")
    n_rows, size = len(task.labels), params.max_samples
    n_draws = min(size, n_rows) if isinstance(size, int) else max(round(size * n_rows), 1)
    own, finished = threading.local(), count(1)

    def grow(seed: int) -> tuple[Tree, Array, float]:
        if not hasattr(own, "grower"):
            own.grower = Grower(data, rules)
        stream = new_stream(seed)
        draws = bootstrap(stream, n_rows, n_draws)
        tree = own.grower.grow(draws * task.weights, stream)
        vote = 1.0
        if params.aggregation == "weighted_vote":
            accuracy = np.average(~misclassified(tree, data), weights=task.weights)
            vote = max(float(accuracy), SMALLEST_VOTE)
        task.progress(next(finished) / params.n_estimators)
        return tree, np.packbits(draws > 0, bitorder="little"), vote

    seeds = task.random.integers(2**63, size=params.n_estimators).tolist()
    trees, bags, votes = zip(*in_threads(grow, seeds, task.n_jobs), strict=True)
    gains = np.average([tree.gains for tree in trees], axis=0, weights=votes)
    return Fit(TreeEnsemble(bins, join_trees(trees, np.array(votes))), gains, np.array(bags))


class BaggingClassifier(Classifier):
    """Bagged CART trees. `BaggingParams` describes the parameters."""

    Params = BaggingParams

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        cp: float = 0.0,
        max_samples: float = 1.0,
        aggregation: str = "mean",
        class_weight: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())

    def _fit(self, task: Task, params: BaggingParams) -> Fit:
        return bag_trees(task, params, max_features=task.matrix.shape[1])


BAGGING = Algorithm(
    "bagging",
    "Bagging: deep trees on bootstrap samples, here voting as in R's adabag",
    BaggingClassifier,
    {"n_estimators": 50, "max_depth": 10, "min_samples_split": 5, "aggregation": "vote"},
)
