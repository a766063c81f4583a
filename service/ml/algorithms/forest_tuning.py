"""Chooses a forest's leaf size, features per node and sample size, from a few trial trees."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from service.ml.algorithms.base import Choice, TrainingData
from service.ml.algorithms.tree_fitting import BinnedData
from service.ml.predictors.bags import bags_of
from service.ml.predictors.trees.forest import THRESHOLD_SETS, Forest
from service.ml.predictors.trees.routing import sum_outputs
from service.runtime.arrays import Array

STEP = 3
FEWEST_LEAVES = 50  # At the largest size that is tried.
FIRST_SIZE = 81  # On many rows, large leaves cost nearly as much to grow as small ones.
MOST_ROWS = 20_000
WORTHWHILE = 0.001  # The share of the Brier score that smaller leaves must save, as they cost more.

# Of the model. It shares a job's memory with the rows, so it gives way to them, down to a share.
MOST_BYTES, LEAST_SHARE_OF_BYTES = 750_000_000, 0.4
FEWEST_TRIAL_TREES, MOST_TRIAL_TREES = 6, 120
TRIAL_ROWS_IN_ALL = 1_500_000  # Of trees x rows: on many rows, a few trees tell enough.

WORTHWHILE_FEATURES = 0.003  # The same for more features or rows, which cost more time still.


class Setting(NamedTuple):
    """What is tuned."""

    leaf_size: int
    n_features: int
    n_draws: int


GrowTrial = Callable[[int, Setting, Array], tuple[Forest, Array]]
"""Grows so many trial trees, with a setting and row weights, and gives them with their bags."""


def tune_forest(
    data: TrainingData,
    binned: BinnedData,
    grow: GrowTrial,
    n_trees: int,
    leaf_size: int | None,
    feature_counts: list[int],
    draw_counts: list[int],
) -> tuple[Setting, list[Choice]]:
    """Chooses the leaf size if it is None, and then among each list of counts, fewest first."""
    sizes = [leaf_size or 1]
    while leaf_size is None and sizes[-1] * STEP * FEWEST_LEAVES <= len(data.labels):
        sizes.append(sizes[-1] * STEP)
    trials = _Trials(data, binned, grow, n_trees, len(sizes))
    best = first = _best_leaf_size(trials, sizes, Setting(1, feature_counts[0], draw_counts[0]))
    for n_features in feature_counts[1:]:
        # Trees that try more features differ less, so they may want larger leaves.
        leaf_sizes = (size for size in (best.leaf_size, best.leaf_size * STEP) if size in sizes)
        rival = min(
            (Setting(size, n_features, best.n_draws) for size in leaf_sizes), key=trials.score
        )
        if not trials.clearly_beats(rival, best):
            break
        best = rival
    by_features = {s.n_features: s for s in sorted(trials.scores, key=trials.score, reverse=True)}
    by_size = {s.leaf_size: s for s in trials.scores if s.n_features == best.n_features}
    by_draws = {best.n_draws: best}
    for n_draws in draw_counts[1:]:
        # This trial is the slowest, so only the smallest leaves that should fit are tried.
        n_bytes = trials.model_bytes(best) * best.leaf_size * n_draws / best.n_draws
        fitting = (s for s in sizes if s >= best.leaf_size and n_bytes / s <= trials.most_bytes)
        rival = by_draws[n_draws] = Setting(next(fitting, sizes[-1]), best.n_features, n_draws)
        best = rival if trials.clearly_beats(rival, best) else best

    choices = []
    if leaf_size is None:
        reason, smaller = trials.account(by_size), first._replace(leaf_size=best.leaf_size // STEP)
        if smaller in trials.scores and trials.model_bytes(smaller) > trials.most_bytes:
            reason += (
                f" Smaller leaves would make a model of over {trials.most_bytes / 1e6:.0f} MB."
            )
        choices.append(Choice(parameter="min_samples_leaf", value=best.leaf_size, reason=reason))
    if len(feature_counts) > 1:
        reason = trials.account(by_features)
        choices.append(Choice(parameter="max_features", value=best.n_features, reason=reason))
    if len(draw_counts) > 1:
        reason = trials.account(by_draws)
        choices.append(Choice(parameter="max_samples", value=best.n_draws, reason=reason))
    return best, choices


class _Trials:
    """Scores settings on the same rows, out of bag or else on the tuning holdout."""

    def __init__(
        self, data: TrainingData, binned: BinnedData, grow: GrowTrial, n_trees: int, n_sizes: int
    ) -> None:
        self._data, self._grow, self._n_trees, n_rows = data, grow, n_trees, len(data.labels)
        candidates = np.arange(n_rows) if data.holdout is None else np.flatnonzero(data.holdout)
        self._rows = np.sort(data.random.permutation(candidates)[:MOST_ROWS])
        self._binned = binned.training_set.binned[self._rows]
        self._weights = data.weights if data.holdout is None else data.weights * ~data.holdout
        # The trials of leaf size together grow fewer trees than the final fit.
        n_trial_trees = min(n_trees // (n_sizes + 2), max(TRIAL_ROWS_IN_ALL // n_rows, 20))
        self._n_trial_trees = min(max(n_trial_trees, FEWEST_TRIAL_TREES), MOST_TRIAL_TREES)
        self.most_bytes = max(
            MOST_BYTES - 2 * data.matrix.nbytes, LEAST_SHARE_OF_BYTES * MOST_BYTES
        )
        self._least_saving: float = WORTHWHILE_FEATURES + 0.5 / len(self._rows) ** 0.5
        self.scores: dict[Setting, float] = {}
        self._model_bytes: dict[Setting, float] = {}

    def score(self, setting: Setting) -> float:
        if setting not in self.scores:
            data, rows = self._data, self._rows
            forest, bags = self._grow(self._n_trial_trees, setting, self._weights)
            bags = bags_of(bags, rows) * np.uint8(data.holdout is None)
            n_bytes = sum(part.nbytes for part in forest) - THRESHOLD_SETS.nbytes
            self._model_bytes[setting] = n_bytes * self._n_trees / self._n_trial_trees
            self.scores[setting] = _brier_with_all_trees(
                forest, bags, self._binned, data, rows, self._n_trees
            )
        return self.scores[setting]

    def model_bytes(self, setting: Setting) -> float:
        """About how large the whole forest would be."""
        self.score(setting)
        return self._model_bytes[setting]

    def clearly_beats(self, costlier: Setting, other: Setting) -> bool:
        return self.score(costlier) < self.score(other) * (1 - self._least_saving)

    def account(self, tried: dict[int, Setting]) -> str:
        if not tried:
            return "There are too few rows for more."
        figures = ", ".join(
            f"{self.scores[tried[value]]:.4f} at {value}" for value in sorted(tried)
        )
        on = "out of bag" if self._data.holdout is None else "on training rows set aside for this"
        return f"The Brier score {on} was {figures}."


def _best_leaf_size(trials: _Trials, sizes: list[int], setting: Setting) -> Setting:
    """Goes to smaller leaves for as long as they help or, if they never do, to larger ones."""

    def beats_larger(size: int) -> bool:
        small, large = setting._replace(leaf_size=size), setting._replace(leaf_size=size * STEP)
        is_better = trials.score(small) < trials.score(large) * (1 - WORTHWHILE)
        return is_better and trials.model_bytes(small) <= max(
            trials.most_bytes, trials.model_bytes(large)
        )

    best = first = max(min(sizes[-1], FIRST_SIZE), sizes[0])
    while best > sizes[0] and beats_larger(best // STEP):
        best //= STEP
    while first <= best < sizes[-1] and not beats_larger(best):
        best *= STEP
    return setting._replace(leaf_size=best)


def _brier_with_all_trees(
    forest: Forest, bags: Array, binned: Array, data: TrainingData, rows: Array, n_trees: int
) -> float:
    """The trial's Brier score, less the variance that the full number of trees would remove.

    The shares are first stretched about their mean as far as fits best. Large leaves are too
    cautious, but calibration mends that, so it should not count against them.
    """
    # Two more columns make the same walk add up each output's square, and count the trees.
    outputs = np.column_stack(
        [forest.outputs, (forest.outputs**2).sum(axis=1), np.ones(len(forest.outputs))]
    )
    sums = sum_outputs(
        forest._replace(outputs=outputs, weights=np.ones(len(forest.roots))),
        binned,
        bags,
        data.n_jobs,
    )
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
