"""The ways to score a model's training rows as if they were new.

A model scores its own training rows too well, so calibration needs scores from members or models
that have not seen them. Each algorithm names one way to get those:

- `out_of_bag`: each row is scored by the members that did not draw it. It takes no further fit.
- `refits`: the model is fitted again without each fold, and scores that fold.
- A way of its own, built from the steps here. The boosters have theirs.
"""

from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from service.ml.algorithms.base import FitResult, FoldModel
from service.ml.algorithms.learner import InnerSplits, Learner
from service.ml.features.labelled import Rows
from service.ml.features.level_rates import NO_CROSS_FIT, CrossFit
from service.runtime.arrays import Array
from service.runtime.progress import Progress, in_two_parts, unobserved
from service.runtime.threads import in_threads

MOST_ROWS_FOR_FOLDS = 50_000  # With more, one holdout gives enough scores.
FEWEST_MEMBERS_FOR_OOB = 20  # With fewer, out-of-bag shares are too unlike the whole ensemble's.
ROWS_TO_COMPARE = 5_000


class ScoredFit(NamedTuple):
    """A fit on all the rows, with raw out-of-sample shares for some of them."""

    fit: FitResult
    shares: Array | None  # (rows, classes), with NaN for a row that has none
    fold_models: Sequence[FoldModel] = ()  # Those that gave the shares, unless bags did.
    oob_shares: Array | None = None  # Wherever they are honest, even from few members.


FitAndScore = Callable[[Learner, Rows, InnerSplits, Progress], ScoredFit]


def out_of_bag(learner: Learner, rows: Rows, splits: InnerSplits, progress: Progress) -> ScoredFit:
    """For ensembles whose members draw samples. Where bags leak or are too few, it refits."""
    if splits.order is not None:  # A row's group, or its future, can be in the bag.
        return refits(learner, rows, splits, progress)
    of_fit, of_scoring = in_two_parts(progress, 0.93)
    if learner.params.n_bags < FEWEST_MEMBERS_FOR_OOB:
        fit, shares, fold_models, _ = refits(learner, rows, splits, of_fit)
    else:
        fit, shares, fold_models = learner.fit(rows, splits, of_fit), None, ()
    oob_shares = shares_out_of_bag(fit, rows.matrix, learner.n_jobs, of_scoring)
    return ScoredFit(fit, oob_shares if shares is None else shares, fold_models, oob_shares)


def shares_out_of_bag(
    fit: FitResult, matrix: Array, n_jobs: int | None, progress: Progress = unobserved
) -> Array:
    """Scores each training row by the members that did not draw it, as those members saw it."""

    def predict(part: Array, rows: slice) -> Array:
        bags = np.ascontiguousarray(fit.bags[:, rows.start // 8 : -(-rows.stop // 8)])
        return fit.predictor.predict(part, bags, n_jobs)

    return fit.cross_fit.in_blocks(matrix, predict, progress)


def refits(
    learner: Learner, rows: Rows, splits: InnerSplits, progress: Progress, n_at_once: int | None = 1
) -> ScoredFit:
    """Fits all the rows, and then all but each fold, with the parameters that the first chose."""
    of_fit, of_refits = in_two_parts(progress, 1 / (1 + len(splits.folds)))
    fit = learner.fit(rows, splits, of_fit)
    settled = learner.with_params(fit.chosen)
    fold_models = fit_folds(settled, rows, splits, of_refits, n_at_once)
    return scored_by(fold_models, fit, rows, learner.n_jobs)


def parallel_refits(
    learner: Learner, rows: Rows, splits: InnerSplits, progress: Progress
) -> ScoredFit:
    """`refits`, with a fold to each thread: for a fit that takes one and releases the GIL."""
    return refits(learner, rows, splits, progress, learner.n_jobs)


def fit_folds(
    learner: Learner, rows: Rows, splits: InnerSplits, progress: Progress, n_at_once: int | None = 1
) -> list[FoldModel]:
    """For each fold, a model of all the other rows."""
    n_done = count(1)

    def fit_without(held: Array) -> FoldModel:
        order = None if splits.order is None else splits.order[~held]
        predictor = learner.fit(rows.take(~held), InnerSplits(order)).predictor
        progress(next(n_done) / len(splits.folds))
        return FoldModel(predictor, held)

    return in_threads(fit_without, splits.folds, n_at_once)


def scored_by(
    fold_models: Sequence[FoldModel],
    fit: FitResult,
    rows: Rows,
    n_jobs: int | None,
    cross_fit: CrossFit = NO_CROSS_FIT,
) -> ScoredFit:
    """The fit, with each fold model's shares for the rows that it did not see.

    Fold models that share the fit's bins need its `cross_fit`, since those bins saw every row.
    """
    if not fold_models:
        return ScoredFit(fit, None)
    shares = np.full((len(rows.labels), rows.labels.max() + 1), np.nan)
    for predictor, held in fold_models:
        shares[held] = predictor.predict(
            cross_fit.take(held).apply(rows.matrix[held]), n_jobs=n_jobs
        )
    return ScoredFit(fit, shares, fold_models)


def sample_to_compare(matrix: Array, chosen: Array) -> Array:
    """Enough of the chosen rows to compare two sets of scores on, evenly spread among them."""
    rows = np.flatnonzero(chosen)
    sample: Array = matrix[rows[:: -(-len(rows) // ROWS_TO_COMPARE)]]
    return sample
