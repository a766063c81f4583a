"""Tries algorithms and parameters on the same inner folds of the training rows, against a clock."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, zip_longest
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError, model_validator
from sklearn.model_selection import ParameterGrid, ParameterSampler

from service.errors import Invalid, Notice, notice
from service.ml import splits
from service.ml.algorithms import ALGORITHMS
from service.ml.arrays import Array
from service.ml.calibration import calibrate
from service.ml.data.table import Table
from service.ml.evaluation.metrics import Scored, brier, log_loss
from service.ml.evaluation.ranking import macro_auc
from service.ml.fitting import fit_estimator, inner_splits, new_estimator
from service.ml.plan import Plan, with_params_settled
from service.ml.recipe import AlgorithmName, Recipe, Study
from service.ml.train import Report, read_rows

BASELINE = "logistic"
MOST_CANDIDATES = 500
DRAWS_PER_ALGORITHM = 12
CELLS_PER_SECOND = 30_000  # Of the budget. Past that, candidates are compared on a sample of rows.
FEWEST_SAMPLED_ROWS = 5_000
BLOCKS = 10
FEWEST_OF_A_CLASS = 5
FITS_FOR_THE_WINNER = 6  # Its larger training set, its calibration and its measures.

Metric = Literal["auc", "log_loss", "brier", "accuracy"]
METRICS: dict[str, tuple[Callable[[Scored], float | None], int]] = {
    "auc": (lambda scored: macro_auc(*scored), 1),
    "log_loss": (log_loss, -1),
    "brier": (brier, -1),
    "accuracy": (lambda s: s.mean(s.probabilities.argmax(axis=1) == s.labels), 1),
}


class SearchRecipe(Study):
    metric: Metric = Field("auc", description="What candidates are ranked by.")
    time_budget: float = Field(
        60,
        ge=1,
        le=86_400,
        description="Seconds to aim for, with the winner's training. It is not a limit.",
    )
    grid: dict[AlgorithmName, dict[str, list[Any]]] | None = Field(
        None,
        description='Every combination to try, by algorithm: `{"tree": {"max_depth": [2, 4]}}`. '
        "Default: each algorithm's defaults, and then other sensible parameters.",
    )

    @model_validator(mode="after")
    def _can_be_searched(self) -> Self:
        if self.validation.method == "cv":
            raise ValueError(
                "`cv` leaves no rows untouched by the search; use `holdout` with `refit`"
            )
        if self.grid is not None:
            sizes = [math.prod(map(len, own.values())) for own in self.grid.values()]
            if not sizes or not 1 <= min(sizes) <= sum(sizes) <= MOST_CANDIDATES:
                raise ValueError(
                    f"`grid` must have from 1 to {MOST_CANDIDATES} combinations, and no empty list"
                )
        return self

    def recipe(self, algorithm: str, params: dict[str, Any], **changes: Any) -> Recipe:
        study = self.model_dump(include=set(Study.model_fields)) | changes
        try:
            return Recipe.model_validate(study | {"algorithm": algorithm, "params": params})
        except ValidationError as error:
            first = error.errors()[0]
            where = "".join(f"`{part}`: " for part in first["loc"][1:2])
            raise Invalid(
                "invalid_request", f"In the grid for {algorithm}: {where}{first['msg']}."
            ) from None

    @property
    def any_recipe(self) -> Recipe:
        """One that asks nothing of the data, from which to plan the rows and features."""
        return self.recipe("tree", {"min_samples_leaf": 1})

    def candidates(self, plan: Plan) -> list[Recipe]:
        """The baseline, and then the algorithms by turns, so that none is left out."""
        if (
            np.bincount(plan.labels[~plan.folds[0]] if plan.folds else plan.labels).min()
            < FEWEST_OF_A_CLASS
        ):
            detail = (
                f"A search needs {FEWEST_OF_A_CLASS} training rows of each class to "
                "compare models on."
            )
            raise Invalid("class_too_small", detail)
        if self.grid is not None:
            tries = {name: list(ParameterGrid(own)) for name, own in self.grid.items()}
        else:
            tries = {
                name: [{}, *_drawn(algorithm.search_space, self.seed)]
                for name, algorithm in ALGORITHMS.items()
            }
        turns = zip_longest(*([(name, params) for params in own] for name, own in tries.items()))
        recipes = [with_params_settled(plan, self.recipe(BASELINE, {}, monotone={}))]
        for name, params in filter(None, chain.from_iterable(turns)):
            recipe = self.recipe(name, params)
            if self.grid is None and recipe.monotone and not recipe.params.can_be_monotone:
                continue
            if (recipe := with_params_settled(plan, recipe)) not in recipes:
                recipes.append(recipe)
        return recipes


def _drawn(space: dict[str, list[Any]], seed: int) -> list[dict[str, Any]]:
    count = min(DRAWS_PER_ALGORITHM, len(ParameterGrid(space)))
    return list(ParameterSampler(space, count, random_state=seed))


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
    is_baseline: bool = Field(description="The logistic regression that the others have to beat.")


class _TimeIsUp(Exception):
    pass


class _Contest:
    """The rows and folds that all candidates share."""

    def __init__(self, table: Table, plan: Plan, request: SearchRecipe, n_jobs: int) -> None:
        self._plan, self._request, self._n_jobs = plan, request, n_jobs
        self._schema, rows = read_rows(table, plan)
        random = np.random.default_rng(request.seed)
        allowed = np.flatnonzero(~plan.folds[0]) if plan.folds else np.arange(len(rows.labels))
        most = max(CELLS_PER_SECOND * request.time_budget / len(plan.columns), FEWEST_SAMPLED_ROWS)
        used = allowed[splits.positions(rows.labels[allowed], random) < most / len(allowed)]
        self.rows, self._ordering = rows.take(used), plan.ordering.take(used)
        self.scale = len(allowed) / len(used)
        self._folds = inner_splits(self.rows, self._ordering, request.seed)[1]
        self._folds = [held for held in self._folds if np.ptp(self.rows.labels[held])]
        if not self._folds:
            raise Invalid(
                "class_too_small", "There are too few training rows to compare models on."
            )
        per_fold = -(-BLOCKS // len(self._folds))
        self._blocks = [
            splits.folds(splits.positions(self.rows.labels[held], random), per_fold)
            for held in self._folds
        ]

    def enter(self, recipe: Recipe, deadline: float) -> tuple[Entry, Array]:
        """The entry, and its metric on each block."""

        def watch_the_clock(share: float) -> None:
            if time.monotonic() > deadline:
                raise _TimeIsUp

        parts, began = [], time.monotonic()
        for held in self._folds:
            watch_the_clock(0)
            rest, ordering = self.rows.take(~held), self._ordering.take(~held)
            holdout = None if ordering.is_random else inner_splits(rest, ordering, recipe.seed)[0]
            estimator = new_estimator(
                replace(self._plan, recipe=recipe), self._schema, self._n_jobs
            )
            predictor = fit_estimator(estimator, rest, holdout, watch_the_clock).predictor_
            matrix, labels, weights = self.rows.take(held)
            parts.append(Scored(predictor.predict(matrix, n_jobs=self._n_jobs), labels, weights))
        metric = METRICS[self._request.metric][0]
        if recipe.calibration != "none" and self._request.metric != "auc":  # As it would be served.
            if sigmoid := calibrate(
                Scored.joined(parts), "auto", np.random.default_rng(recipe.seed)
            ):
                parts = [
                    part._replace(probabilities=sigmoid.apply(part.probabilities)) for part in parts
                ]
        by_block = np.array(
            [
                metric(part.where(block))
                for part, own in zip(parts, self._blocks, strict=True)
                for block in own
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
            is_baseline=recipe.algorithm == BASELINE and recipe.params.class_weight is None,
        )
        return entry, by_block


def _standard_error(by_block: Array) -> float | None:
    known = by_block[~np.isnan(by_block)]
    return float(known.std(ddof=1) / len(known) ** 0.5) if len(known) > 1 else None


def search(
    table: Table, plan: Plan, request: SearchRecipe, n_jobs: int, report: Report
) -> tuple[Recipe, list[Entry], list[Notice]]:
    """The winner's recipe, and the leaderboard. No validation row is looked at."""
    began, sign = time.monotonic(), METRICS[request.metric][1]
    contest, candidates = _Contest(table, plan, request, n_jobs), request.candidates(plan)
    results: list[tuple[Recipe, Entry, Array]] = []

    def leader() -> tuple[Recipe, Entry, Array] | None:
        # Where monotonicity is asked for, the baseline lacks it and cannot win.
        return next((result for result in results if result[0].monotone == request.monotone), None)

    for number, recipe in enumerate(candidates):
        spent = (time.monotonic() - began) / request.time_budget
        report("searching", 0.85 * min(max(spent, number / len(candidates)), 1))
        deadline = math.inf  # The baseline and one rival are always tried.
        if number > 1 and (best := leader()):
            deadline = (
                began
                + request.time_budget
                - FITS_FOR_THE_WINNER * best[1].fit_seconds * contest.scale
            )
        try:
            results.append((recipe, *contest.enter(recipe, deadline)))
        except _TimeIsUp:
            break
        results.sort(key=lambda result: -sign * result[1].score)

    for _, entry, by_block in results[1:]:
        entry.behind = sign * (results[0][1].score - entry.score)
        entry.behind_standard_error = _standard_error(results[0][2] - by_block)
    notices = []
    if len(results) < len(candidates):
        message = f"Time ran out after {len(results)} of {len(candidates)} candidates."
        notices.append(notice("time_budget_spent", message))
    if contest.scale > 1:
        message = f"Candidates were compared on {len(contest.rows.labels):,} of the training rows."
        notices.append(notice("rows_sampled", message))
    winner = leader()
    assert winner is not None
    return winner[0], [entry for _, entry, _ in results], notices
