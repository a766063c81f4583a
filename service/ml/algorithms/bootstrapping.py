"""Fits each member on its own bootstrap sample: what bagging and forests have in common."""

import threading
from collections.abc import Callable, Sequence
from itertools import count
from typing import Literal, TypeVar

import numpy as np
from pydantic import Field

from service.ml.algorithms.base import FitResult, TrainingData
from service.ml.algorithms.leaf_size import choose_leaf_size
from service.ml.algorithms.params import (
    Aggregation,
    MaxSamples,
    MinSamplesLeaf,
    NEstimators,
    TreeParams,
)
from service.ml.algorithms.tree_fitting import BinnedData
from service.ml.predictors.trees.forest import Tree
from service.ml.predictors.trees.growing import Grower
from service.ml.predictors.trees.sampling import bootstrap, new_stream
from service.runtime.arrays import Array
from service.runtime.progress import unobserved
from service.runtime.threads import in_threads

Member = TypeVar("Member")
SMALLEST_VOTE = 1e-9  # Keeps shares defined when every member is always wrong.


class BootstrapParams(TreeParams):
    """The parameters that bagging and forests share."""

    min_samples_leaf: Literal["auto"] | MinSamplesLeaf = Field(  # type: ignore[assignment]
        "auto",
        description="The fewest distinct rows that a leaf may have. `auto` chooses among 1, 3, 9, "
        "... by the out-of-bag Brier score of a few trial trees.",
    )
    max_samples: MaxSamples = 1.0
    aggregation: Aggregation = "mean"
    n_estimators: NEstimators = 100

    @property
    def n_bags(self) -> int:
        return self.n_estimators

    def n_draws(self, n_rows: int) -> int:
        """The size of one bootstrap sample."""
        size = self.max_samples
        return min(size, n_rows) if isinstance(size, int) else max(round(size * n_rows), 1)


def bag(
    data: TrainingData,
    params: BootstrapParams,
    fit: Callable[[Array, Array], Member],
    misclassified: Callable[[Member], Array],
) -> tuple[Sequence[Member], Sequence[float], Array]:
    """The members, their votes and their bags. `fit` takes row weights and a random stream."""
    n_rows, finished = len(data.labels), count(1)

    def one(seed: int) -> tuple[Member, float, Array]:
        stream = new_stream(seed)
        draws = bootstrap(stream, n_rows, params.n_draws(n_rows))
        member, vote = fit(draws * data.weights, stream), 1.0
        if params.aggregation == "weighted_vote":
            accuracy = np.average(~misclassified(member), weights=data.weights)
            vote = max(float(accuracy), SMALLEST_VOTE)
        data.progress(next(finished) / params.n_estimators)
        return member, vote, np.packbits(draws > 0, bitorder="little")

    seeds = data.random.integers(2**63, size=params.n_estimators).tolist()
    members, votes, bags = zip(*in_threads(one, seeds, data.n_jobs), strict=True)
    return members, votes, np.array(bags)


def bag_trees(
    data: TrainingData, params: BootstrapParams, max_features: int | None = None
) -> FitResult:
    """Bags trees, after choosing their leaf size if it is `auto`. A forest sets `max_features`."""
    binned, chosen = BinnedData(data), []

    def grow_all(
        data: TrainingData, params: BootstrapParams
    ) -> tuple[Sequence[Tree], Sequence[float], Array]:
        growth_params = binned.growth_params(params, params.aggregation != "mean", max_features)
        per_thread = threading.local()

        def grow(weights: Array, stream: Array) -> Tree:
            if not hasattr(per_thread, "grower"):
                per_thread.grower = Grower(binned.training_set, binned.columns, growth_params)
            # A small sample can hold nothing but rows that were set aside.
            tree: Tree = per_thread.grower.grow(weights if weights.any() else data.weights, stream)
            return tree

        return bag(data, params, grow, binned.misclassified)

    def trial(n_trees: int, size: int, weights: Array) -> tuple[Sequence[Tree], Array]:
        # The same seeds at every size, so that the sizes differ by less chance.
        same = data._replace(
            weights=weights, random=np.random.default_rng(seed), progress=unobserved
        )
        trees, _, bags = grow_all(
            same, params.model_copy(update={"min_samples_leaf": size, "n_estimators": n_trees})
        )
        return trees, bags

    if params.min_samples_leaf == "auto":
        seed = data.random.integers(2**63)
        chosen.append(choose_leaf_size(data, binned, trial, params.n_estimators))
        params = params.model_copy(update={"min_samples_leaf": chosen[0].value})
    trees, votes, bags = grow_all(data, params)
    return FitResult(*binned.join(trees, votes), bags, chosen=tuple(chosen))
