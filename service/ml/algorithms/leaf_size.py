"""Chooses the leaf size of a forest or of bagging, from a few trial trees at each size."""

from collections.abc import Callable, Sequence

import numpy as np

from service.ml.algorithms.base import Choice, TrainingData
from service.ml.algorithms.tree_fitting import BinnedData
from service.ml.predictors.bags import bags_of
from service.ml.predictors.trees.forest import Tree, join_trees
from service.ml.predictors.trees.routing import sum_outputs
from service.runtime.arrays import Array

STEP = 3
FEWEST_LEAVES = 50  # At the largest size that is tried.
FIRST_SIZE = 81  # On many rows, large leaves cost nearly as much to grow as small ones.
MOST_ROWS = 20_000
WORTHWHILE = 0.001  # The share of the Brier score that smaller leaves must save, as they cost more.

MOST_BYTES = 750_000_000  # Of the model. Training takes twice that, and so does explaining.
FEWEST_TRIAL_TREES, MOST_TRIAL_TREES = 6, 120
TRIAL_ROWS_IN_ALL = 1_500_000  # Of trees x rows: on many rows, a few trees tell enough.

GrowTrial = Callable[[int, int, Array], tuple[Sequence[Tree], Array]]
"""Grows so many trial trees, with a leaf size and row weights, and gives them with their bags."""


def choose_leaf_size(
    data: TrainingData, binned: BinnedData, trial: GrowTrial, n_trees: int
) -> Choice:
    """Goes to smaller leaves for as long as they help or, if they never do, to larger ones."""
    n_rows, weights = len(data.labels), data.weights
    candidates = np.arange(n_rows) if data.holdout is None else np.flatnonzero(data.holdout)
    rows = np.sort(data.random.permutation(candidates)[:MOST_ROWS])
    if data.holdout is not None:
        weights = weights * ~data.holdout
    sizes = [1]
    while sizes[-1] * STEP * FEWEST_LEAVES <= n_rows:
        sizes.append(sizes[-1] * STEP)
    # All the trials together grow fewer trees than the final fit.
    n_trial_trees = min(n_trees // (len(sizes) + 2), max(TRIAL_ROWS_IN_ALL // n_rows, 20))
    n_trial_trees = min(max(n_trial_trees, FEWEST_TRIAL_TREES), MOST_TRIAL_TREES)
    scores: dict[int, float] = {}
    model_bytes: dict[int, float] = {}

    def score(size: int) -> float:
        if size not in scores:
            trees, bags = trial(n_trial_trees, size, weights)
            bags = bags_of(bags, rows) * np.uint8(data.holdout is None)
            model_bytes[size] = sum(p.nbytes for t in trees for p in t) * n_trees / n_trial_trees
            sample = binned.training_set.binned[rows]
            scores[size] = _brier_with_all_trees(trees, bags, sample, data, rows, n_trees)
        return scores[size]

    def beats_larger(size: int) -> bool:
        is_better = score(size) < score(size * STEP) * (1 - WORTHWHILE)
        return is_better and model_bytes[size] <= max(MOST_BYTES, model_bytes[size * STEP])

    best = first = min(sizes[-1], FIRST_SIZE)
    while best > 1 and beats_larger(best // STEP):
        best //= STEP
    while first <= best < sizes[-1] and not beats_larger(best):
        best *= STEP
    tried = ", ".join(f"{scores[size]:.4f} at {size}" for size in sorted(scores))
    on = "out of bag" if data.holdout is None else "on training rows set aside for this"
    reason = f"The Brier score {on} was {tried}." if scores else "There are too few rows for more."
    if model_bytes.get(best // STEP, 0) > MOST_BYTES:
        reason += f" Smaller leaves would make a model of over {MOST_BYTES // 10**6} MB."
    return Choice(parameter="min_samples_leaf", value=best, reason=reason)


def _brier_with_all_trees(
    trees: Sequence[Tree], bags: Array, binned: Array, data: TrainingData, rows: Array, n_trees: int
) -> float:
    """The trial's Brier score, less the variance that the full number of trees would remove.

    The shares are first stretched about their mean as far as fits best. Large leaves are too
    cautious, but calibration mends that, so it should not count against them.
    """
    forest = join_trees(trees, np.ones(len(trees)))
    # Two more columns make the same walk add up each output's square, and count the trees.
    outputs = np.column_stack(
        [forest.outputs, (forest.outputs**2).sum(axis=1), np.ones(len(forest.outputs))]
    )
    sums = sum_outputs(forest._replace(outputs=outputs), binned, bags, data.n_jobs)
    if not (counted := sums[:, -1] > 1).any():
        return np.inf
    sums, rows, counts = sums[counted], rows[counted], sums[counted, -1]
    means, weights = sums[:, :-2] / counts[:, None], data.weights[rows] / data.weights[rows].sum()
    between_trees = (sums[:, -2] - counts * (means**2).sum(axis=1)) / (counts - 1)
    truth = np.eye(means.shape[1])[data.labels[rows]]
    means, truth = means - weights @ means, truth - weights @ truth
    spread = weights @ ((means**2).sum(axis=1) - between_trees * (1 / counts - 1 / n_trees))
    agreement = max(weights @ (means * truth).sum(axis=1), 0)
    brier = weights @ (truth**2).sum(axis=1) - (agreement**2 / spread if spread > 0 else 0)
    return float(brier) / (2 if means.shape[1] == 2 else 1)
