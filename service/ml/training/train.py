"""From a table and a plan to a measured model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from service.errors import Notice
from service.ml.algorithms.base import Choice, FoldModel, Member
from service.ml.evaluation import guards
from service.ml.evaluation.drift_reference import DriftReference, as_weighted
from service.ml.evaluation.importance import Importance
from service.ml.evaluation.metrics import ModelMetrics, measure
from service.ml.evaluation.saved_scores import HELD_OUT_SETS, ROW_SETS, SavedScores
from service.ml.features.labelled import Rows, read_labelled
from service.ml.features.matrices import schema_of, source_matrix
from service.ml.features.schema import Schema, fit_to_rows
from service.ml.model import Model
from service.ml.predictors.population import row_weights_in
from service.ml.training.fitting import CalibratedFit, fit_model, scores_alike
from service.ml.training.measuring import (
    Holdout,
    data_warnings,
    feature_importance,
    gather_scores,
    reference_scores,
)
from service.ml.training.plan import Plan
from service.reading.table import Table
from service.runtime.arrays import Array, move_to_front
from service.runtime.progress import Progress, StageReporter, Stages, in_two_parts, unobserved


@dataclass(frozen=True)
class TrainingResult:
    """All that a training job stores."""

    model: Model
    metrics: ModelMetrics
    importance: Importance
    saved_scores: SavedScores
    drift_reference: DriftReference
    chosen: tuple[Choice, ...]
    members: tuple[Member, ...]
    rows: dict[str, int]
    timings: dict[str, float]
    notices: list[Notice]


def check_second_dataset(table: Table, second: Table, plan: Plan) -> None:
    """Refuses a validation dataset that the model could not read."""
    schema = schema_of(table, plan.columns, plan.recipe.categorical)
    read_labelled(second, schema, plan.target, plan.recipe.weight, [])


def read_rows(table: Table, plan: Plan, progress: Progress = unobserved) -> tuple[Schema, Rows]:
    """All the labelled rows, in a schema that only the served model's training rows have shaped."""
    schema = schema_of(table, plan.columns, plan.recipe.categorical)
    for feature in schema.features:
        feature.special_values = sorted(set(plan.recipe.special_values.get(feature.name, ())))
    if table.info.columns[-1].name == plan.recipe.target:
        # A file to score that has no header may then leave the target out.
        schema.widths.append(len(table.info.columns) - 1)
    of_reading, of_fitting = in_two_parts(progress, 0.7)
    used = plan.used if len(plan.used) < table.info.rows else None
    matrix = source_matrix(table, schema, used, of_reading)
    return fit_to_rows(schema, matrix, plan.training, of_fitting), Rows(
        matrix, plan.labels, plan.weights
    )


def _split_in_place(rows: Rows, is_training: Array) -> tuple[Rows, Rows]:
    """The training rows and the others, which share the matrix of `rows` and leave it reordered."""
    move_to_front(rows.matrix, is_training)
    matrices = np.split(rows.matrix, [is_training.sum()])
    training, others = (
        Rows(matrix, rows.labels[which], None if rows.weights is None else rows.weights[which])
        for matrix, which in zip(matrices, (is_training, ~is_training), strict=True)
    )
    return training, others


def train(
    table: Table,
    second: Table | None,
    plan: Plan,
    n_jobs: int,
    report: StageReporter,
    once_read: Callable[[], None] = lambda: None,
) -> TrainingResult:
    """Reads the rows, fits the model and any that validation needs, and measures it.

    `second` is the validation dataset, if the recipe names one. `once_read` is called when the
    tables' cells are no longer needed, so that the caller can free them.
    """
    stages, notices = Stages(report), list(plan.notices)
    random = np.random.default_rng(plan.recipe.seed)
    with stages.run("reading", until=0.05) as progress:
        schema, rows = read_rows(table, plan, progress)
        outside = second and read_labelled(second, schema, plan.target, plan.recipe.weight, notices)
        once_read()
        hashes = guards.fingerprints(rows.matrix, rows.labels)
    with stages.run("training", until=0.75) as progress:
        training, served, holdouts = _fit_all(plan, schema, rows, hashes, n_jobs, progress)
    hashes = hashes[plan.training]
    if outside:
        is_repeat = np.isin(guards.fingerprints(outside.matrix, outside.labels), hashes)
        holdouts = [Holdout(served, outside, is_repeat, is_same_dataset=False)]
    with stages.run("measuring", until=0.9) as progress:
        saved_scores = gather_scores(
            plan, served, training, holdouts, hashes, random, n_jobs, progress
        )
        notices += served.notices + data_warnings(plan, schema, training, holdouts, hashes, random)
        scores = reference_scores(served, holdouts, saved_scores)
        weights = row_weights_in(plan.population, training.labels, training.weights)
        drift_reference = DriftReference.of(
            schema,
            as_weighted(training.matrix, weights, random),
            scores and as_weighted(scores.probabilities, scores.weights, random),
        )
    with stages.run("importance", until=0.95):
        importance = feature_importance(served, training, holdouts, plan.recipe.seed, n_jobs)
    model, is_grouped = served.model, plan.ordering.groups is not None
    by_class = plan.weights is None
    metrics = {
        name: measure(scored, model.classes, plan.positive, model.precedence, is_grouped, by_class)
        for name, scored in saved_scores.scored.items()
    }
    if headline := next((name for name in HELD_OUT_SETS if name in metrics), None):
        held_out = saved_scores.scored[headline]
        notices += guards.miscalibration(held_out, model.classes, plan.positive)
        if not any(warning["code"] == guards.LEAK for warning in notices):
            notices += guards.too_accurate(metrics[headline], held_out.labels, importance)
    counts = {
        "training": len(training.labels),
        "validation": sum(len(holdout.rows.labels) for holdout in holdouts),
        "left_out": table.info.rows - len(plan.used),
    }
    return TrainingResult(
        model,
        ModelMetrics(**dict.fromkeys(ROW_SETS) | metrics),
        importance,
        saved_scores,
        drift_reference,
        served.fit.chosen + plan.chosen,
        served.fit.members,
        counts,
        stages.timings,
        notices,
    )


def _fit_all(
    plan: Plan, schema: Schema, rows: Rows, hashes: Array, n_jobs: int, progress: Progress
) -> tuple[Rows, CalibratedFit, list[Holdout]]:
    """The model to serve with its training rows, and a holdout for each fold."""
    n_fits = 1 + len(plan.folds) if plan.training.all() else 1

    def fit(number: int, subset: Rows, which: Array) -> CalibratedFit:
        ordering = plan.ordering.take(which)
        return fit_model(
            plan, schema, subset, ordering, n_jobs, lambda s: progress((number + s) / n_fits)
        )

    def is_repeat(held: Array) -> Array:
        return np.isin(hashes[held], hashes[~held])

    if not plan.training.all():  # With a single holdout, the served model is the one measured.
        training, unseen = _split_in_place(rows, plan.training)
        served = fit(0, training, plan.training)
        return training, served, [Holdout(served, unseen, is_repeat(~plan.training))]
    served, holdouts = fit(0, rows, plan.training), []
    for number, held in enumerate(plan.folds, 1):
        fitted, is_alike = fit(number, rows.take(~held), ~held), None
        if number == 1:
            is_alike = scores_alike(FoldModel(fitted.model.predictor, held), rows.matrix)
        holdouts.append(Holdout(fitted, rows.take(held), is_repeat(held), is_alike))
    return rows, served, holdouts
