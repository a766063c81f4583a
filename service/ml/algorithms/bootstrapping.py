"""Fits each member on its own bootstrap sample: what bagging and forests have in common."""

import threading
from collections.abc import Callable, Iterator
from itertools import count
from typing import Literal, TypeVar

import numpy as np
from pydantic import Field

from service.ml.algorithms.base import Choice, FitResult, TrainingData
from service.ml.algorithms.forest_tuning import Setting, tune_forest
from service.ml.algorithms.params import (
    Aggregation,
    MaxSamples,
    MinSamplesLeaf,
    NEstimators,
    TreeParams,
)
from service.ml.algorithms.tree_fitting import BINNED, BinnedData, join_voting
from service.ml.predictors.trees.forest import Forest, Tree
from service.ml.predictors.trees.growing import Grower
from service.ml.predictors.trees.sampling import bootstrap, new_stream
from service.runtime.arrays import Array
from service.runtime.progress import in_two_parts, part_of
from service.runtime.threads import as_ready

Fitted = TypeVar("Fitted")
ENOUGH_DRAWS = 250_000  # Noisy data gains nothing from more, and a tree takes time in step.
SMALLEST_VOTE = 1e-9  # Keeps shares defined when every member is always wrong.
TUNED, LEFT_BY_A_TRIAL = 0.2, 0.75  # Shares of a fit's progress, and of its tuning's.


class BootstrapParams(TreeParams):
    """The parameters that bagging and forests share."""

    min_samples_leaf: Literal["auto"] | MinSamplesLeaf = Field(  # type: ignore[assignment]
        "auto",
        description="The fewest distinct rows that a leaf may have. `auto` chooses among 1, 3, 9, "
        "... by the out-of-bag Brier score of a few trial trees.",
    )
    max_samples: MaxSamples = "auto"
    aggregation: Aggregation = "mean"
    n_estimators: NEstimators = 100

    @property
    def n_bags(self) -> int:
        return self.n_estimators

    def feature_counts(self, n_features: int, n_columns: int) -> list[int]:
        """How many columns a node may try: one number, or several to choose from."""
        return [n_columns]

    def n_draws(self, n_rows: int) -> int:
        """The size of one bootstrap sample."""
        size = n_rows if self.max_samples == "auto" else self.max_samples
        return min(size, n_rows) if isinstance(size, int) else max(round(size * n_rows), 1)

    def draw_counts(self, n_rows: int) -> list[int]:
        """The sizes that a tree's sample may have: one, or two to choose from."""
        is_open = self.max_samples == "auto" and n_rows > ENOUGH_DRAWS
        return [ENOUGH_DRAWS] * is_open + [self.n_draws(n_rows)]


def bag(
    data: TrainingData,
    params: BootstrapParams,
    fit: Callable[[Array, Array], Fitted],
    misclassified: Callable[[Fitted], Array],
) -> tuple[Iterator[tuple[Fitted, float]], Array]:
    """Each member with its vote, as it is fitted, and the bags, which are filled in meanwhile.

    `fit` takes row weights and a random stream.
    """
    n_rows, finished = len(data.labels), count(1)
    seeds = data.random.integers(2**63, size=params.n_estimators).tolist()
    bags = np.empty((len(seeds), -(-n_rows // 8)), np.uint8)

    def one(number: int) -> tuple[Fitted, float]:
        stream = new_stream(seeds[number])
        draws = bootstrap(stream, n_rows, params.n_draws(n_rows))
        member, vote = fit(draws * data.weights, stream), 1.0
        if params.aggregation == "weighted_vote":
            accuracy = np.average(~misclassified(member), weights=data.weights)
            vote = max(float(accuracy), SMALLEST_VOTE)
        data.progress(next(finished) / params.n_estimators)
        bags[number] = np.packbits(draws > 0, bitorder="little")
        return member, vote

    return as_ready(one, range(len(seeds)), data.n_jobs), bags


def bag_trees(data: TrainingData, params: BootstrapParams) -> FitResult:
    """Bags trees, after choosing whatever is `auto`."""
    binned = BinnedData(data)
    of_tuning, of_growing = in_two_parts(part_of(data.progress, BINNED, 1), TUNED)
    setting, chosen = choose_setting(data._replace(progress=of_tuning), binned, params)
    forest, gains, bags = grow_trees(data._replace(progress=of_growing), binned, params, setting)
    return binned.as_fit(forest, gains)._replace(bags=bags, chosen=tuple(chosen))


def choose_setting(
    data: TrainingData, binned: BinnedData, params: BootstrapParams
) -> tuple[Setting, list[Choice]]:
    """The leaf size, the features per node and the sample's size, with the choices made."""
    counts = params.feature_counts(data.matrix.shape[1], len(binned.columns.source))
    leaf_size = None if params.min_samples_leaf == "auto" else params.min_samples_leaf
    draw_counts = params.draw_counts(len(data.labels))
    if leaf_size and len(counts) == len(draw_counts) == 1:
        return Setting(leaf_size, counts[0], draw_counts[0]), []
    # The same seeds for every setting, so that the settings differ by less chance.
    seed, trial_numbers = data.random.integers(2**63), count()

    def grow(n_trees: int, setting: Setting, weights: Array) -> tuple[Forest, Array]:
        # Nobody knows how many trials there will be, so each takes a share of what is left.
        left = LEFT_BY_A_TRIAL ** next(trial_numbers)
        progress = part_of(data.progress, 1 - left, 1 - left * LEFT_BY_A_TRIAL)
        trial = data._replace(
            weights=weights, random=np.random.default_rng(seed), progress=progress
        )
        fewer = params.model_copy(update={"n_estimators": n_trees})
        forest, _, bags = grow_trees(trial, binned, fewer, setting)
        return forest, bags

    return tune_forest(data, binned, grow, params.n_estimators, leaf_size, counts, draw_counts)


def grow_trees(
    data: TrainingData, binned: BinnedData, params: BootstrapParams, setting: Setting
) -> tuple[Forest, Array, Array]:
    """The forest, each column's gain, and the bags. Rows of no weight are in no tree."""
    sized = params.model_copy(
        update={"min_samples_leaf": setting.leaf_size, "max_samples": setting.n_draws}
    )
    growth_params = binned.growth_params(sized, params.aggregation != "mean", setting.n_features)
    per_thread = threading.local()

    def grow(weights: Array, stream: Array) -> Tree:
        if not hasattr(per_thread, "grower"):
            per_thread.grower = Grower(binned.training_set, binned.columns, growth_params)
        # A small sample can hold nothing but rows that were set aside.
        tree: Tree = per_thread.grower.grow(weights if weights.any() else data.weights, stream)
        return tree

    voting_trees, bags = bag(data, sized, grow, binned.misclassified)
    return *join_voting(voting_trees), bags
