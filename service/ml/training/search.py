"""Tries algorithms and parameters on the same inner folds of the training rows, against a clock."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from service.errors import Invalid, Notice, notice
from service.ml.algorithms.stratifying import stratified_positions
from service.ml.evaluation.metrics import Scored, brier, log_loss
from service.ml.evaluation.ranking import macro_auc
from service.ml.training import splits
from service.ml.training.candidates import SearchRecipe, best_to_blend
from service.ml.training.fitting import as_served, fit_model
from service.ml.training.plan import Plan
from service.ml.training.recipe import Recipe
from service.ml.training.splits import inner_splits
from service.ml.training.train import read_rows
from service.reading.table import Table
from service.runtime.arrays import Array
from service.runtime.progress import StageReporter

CELLS_PER_SECOND = 30_000  # Of the budget. Past that, candidates are compared on a sample of rows.
FEWEST_SAMPLED_ROWS = 5_000
BLOCKS = 10
# The time to train the winner, in fits of one fold: for its larger training set, its measures and,
# unless those fits included it, its calibration.
RAW_FITS_FOR_THE_WINNER, CALIBRATED_FITS_FOR_THE_WINNER = 6, 3
FITS_FOR_A_MEMBER = (
    2.5  # Of a blend: five, though boosters need no last fit and forests share trees.
)

METRICS: dict[str, tuple[Callable[[Scored], float | None], int]] = {
    "auc": (lambda scored: macro_auc(*scored), 1),
    "log_loss": (log_loss, -1),
    "brier": (brier, -1),
    "accuracy": (lambda s: s.mean(s.probabilities.argmax(axis=1) == s.labels), 1),
}


class Entry(BaseModel):
    """One candidate, as the inner folds found it."""

    algorithm: str = Field(description="Its algorithm.")
    params: dict[str, Any] = Field(description="Its parameters, with every default filled in.")
    score: float = Field(description="The metric's mean over the inner folds.")
    standard_error: float | None = Field(
        description="Of the score, from about ten blocks of the rows."
    )
    behind: float = Field(0, description="How much worse than the first it is.")
    behind_standard_error: float | None = Field(
        None, description="Of that gap, on the same blocks. Within two of these, it is a tie."
    )
    fit_seconds: float = Field(description="The mean time to fit one fold.")
    size_bytes: int = Field(description="The size of one fold's model.")
    is_baseline: bool = Field(
        description="The scorecard that the others have to beat; with many classes, `logistic`."
    )


class _TimeIsUp(Exception):
    pass


class _SharedFolds:
    """The rows and folds that all candidates share."""

    def __init__(self, table: Table, plan: Plan, request: SearchRecipe, n_jobs: int) -> None:
        self._plan, self._request, self._n_jobs = plan, request, n_jobs
        # A smooth rising map keeps the rows in their order, so AUC can do without fitting it.
        is_order_kept = request.metric == "auc" and request.calibration != "isotonic"
        self._is_raw = is_order_kept or request.calibration == "none"
        self._schema, rows = read_rows(table, plan)
        random = np.random.default_rng(request.seed)
        allowed = np.flatnonzero(~plan.folds[0]) if plan.folds else np.arange(len(rows.labels))
        most = max(CELLS_PER_SECOND * request.time_budget / len(plan.columns), FEWEST_SAMPLED_ROWS)
        used = allowed[stratified_positions(rows.labels[allowed], random) < most / len(allowed)]
        self.rows, self._ordering = rows.take(used), plan.ordering.take(used)
        self.scale = len(allowed) / len(used)
        self._folds = inner_splits(self.rows.labels, self._ordering, request.seed).folds
        self._folds = [held for held in self._folds if np.ptp(self.rows.labels[held])]
        if not self._folds:
            raise Invalid(
                "class_too_small", "There are too few training rows to compare models on."
            )
        per_fold = -(-BLOCKS // len(self._folds))
        self._blocks = [
            splits.folds(stratified_positions(self.rows.labels[held], random), per_fold)
            for held in self._folds
        ]

    def evaluate(self, recipe: Recipe, deadline: float = math.inf) -> tuple[Entry, Array]:
        """Fits a candidate on each fold, as a model is fitted. Also gives its metric by block."""

        def watch_the_clock(share: float) -> None:
            if time.monotonic() > deadline:
                raise _TimeIsUp

        as_tried = recipe.model_copy(update={"calibration": "none"}) if self._is_raw else recipe
        plan = replace(self._plan, recipe=as_tried)
        parts, began, metric = [], time.monotonic(), METRICS[self._request.metric][0]
        for held in self._folds:
            watch_the_clock(0)
            rest, ordering = self.rows.take(~held), self._ordering.take(~held)
            fitted = fit_model(plan, self._schema, rest, ordering, self._n_jobs, watch_the_clock)
            (matrix, labels, weights), predictor = self.rows.take(held), fitted.model.predictor
            shares = predictor.predict(matrix, n_jobs=self._n_jobs)
            parts.append(as_served(fitted.model, Scored(shares, labels, weights)))
        by_block = np.array(
            [
                metric(part.where(block))
                for part, blocks in zip(parts, self._blocks, strict=True)
                for block in blocks
            ],
            np.float64,
        )
        entry = Entry(
            algorithm=recipe.algorithm,
            params=recipe.params.model_dump(),
            score=np.mean([metric(part) or 0 for part in parts]),
            standard_error=_standard_error(by_block),
            fit_seconds=round((time.monotonic() - began) / len(self._folds), 4),
            size_bytes=sum(array.nbytes for array in predictor.arrays.values()),
            is_baseline=False,
        )
        return entry, by_block

    def seconds_to_train(self, winner: Entry) -> float:
        """A guess of how long a candidate would take to become a model, on all the rows."""
        n_fits = RAW_FITS_FOR_THE_WINNER if self._is_raw else CALIBRATED_FITS_FOR_THE_WINNER
        return n_fits * winner.fit_seconds * self.scale

    def seconds_to_blend(self, members: list[Entry]) -> float:
        """A guess of how long a blend of these would take to try, and then to train."""
        one_fit = FITS_FOR_A_MEMBER * sum(member.fit_seconds for member in members)
        return one_fit * (len(self._folds) + 1.5 * self.scale)


def _standard_error(by_block: Array) -> float | None:
    measured = by_block[~np.isnan(by_block)]
    return float(measured.std(ddof=1) / len(measured) ** 0.5) if len(measured) > 1 else None


def search(
    table: Table, plan: Plan, request: SearchRecipe, n_jobs: int, report: StageReporter
) -> tuple[Recipe, list[Entry], list[Notice]]:
    """The winner's recipe, and the leaderboard. No validation row is looked at."""
    began, sign = time.monotonic(), METRICS[request.metric][1]
    folds, candidates = _SharedFolds(table, plan, request, n_jobs), request.candidates(plan)
    results: list[tuple[Recipe, Entry, Array]] = []

    def evaluate(recipe: Recipe, deadline: float = math.inf) -> None:
        entry, by_block = folds.evaluate(recipe, deadline)
        entry.is_baseline = not results
        results.append((recipe, entry, by_block))
        results.sort(key=lambda result: -sign * result[1].score)

    def to_blend() -> list[Recipe]:
        return best_to_blend([recipe for recipe, _, _ in results])

    def seconds_to_finish() -> float:
        chosen = to_blend()
        members = [entry for recipe, entry, _ in results if recipe in chosen]
        return max(folds.seconds_to_train(results[0][1]), folds.seconds_to_blend(members))

    for number, recipe in enumerate(candidates):
        spent = (time.monotonic() - began) / request.time_budget
        report("searching", 0.75 * min(max(spent, number / len(candidates)), 1))
        try:  # The baseline and one rival are always tried.
            evaluate(
                recipe,
                began + request.time_budget - seconds_to_finish() if number > 1 else math.inf,
            )
        except _TimeIsUp:
            break
    n_tried = len(results)
    if members := to_blend():
        report("blending", 0.75)
        evaluate(request.blend_of(members))

    for _, entry, by_block in results[1:]:
        entry.behind = sign * (results[0][1].score - entry.score)
        entry.behind_standard_error = _standard_error(results[0][2] - by_block)
    notices = []
    if n_tried < len(candidates):
        message = f"Time ran out after {n_tried} of {len(candidates)} candidates."
        notices.append(notice("time_budget_spent", message))
    if folds.scale > 1:
        message = f"Candidates were compared on {len(folds.rows.labels):,} of the training rows."
        notices.append(notice("rows_sampled", message))
    return results[0][0], [entry for _, entry, _ in results], notices
