"""From a table and a plan to a measured model."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from service.errors import Notice, notice
from service.ml.algorithms.base import Choice, FoldModel
from service.ml.evaluation import guards
from service.ml.evaluation.drift import FEWEST_ROWS
from service.ml.evaluation.drift_reference import DriftReference, as_weighted
from service.ml.evaluation.importance import Importance, measure_importance
from service.ml.evaluation.metrics import ModelMetrics, Scored, measure
from service.ml.evaluation.saved_scores import ROW_SETS, RowSet, SavedScores, margins
from service.ml.features.labelled import Rows, read_labelled
from service.ml.features.matrices import schema_of, source_matrix
from service.ml.features.schema import Schema, fit_to_rows
from service.ml.model import Model
from service.ml.predictors.bags import NO_BAGS, bags_of
from service.ml.predictors.base import ShuffleRows
from service.ml.predictors.population import row_weights_in
from service.ml.training.fitting import CalibratedFit, as_served, fit_model, scores_alike
from service.ml.training.plan import Plan
from service.reading.table import Table
from service.runtime.arrays import Array
from service.runtime.progress import Progress, StageReporter, Stages

SAMPLE_ROWS = 10_000
MEMBERS_FOR_STEADY_OOB = 300


@dataclass(frozen=True)
class TrainingResult:
    model: Model
    metrics: ModelMetrics
    importance: Importance
    saved_scores: SavedScores
    drift_reference: DriftReference
    chosen: tuple[Choice, ...]
    rows: dict[str, int]
    timings: dict[str, float]
    notices: list[Notice]


class Holdout(NamedTuple):
    """A model, with rows that it has not seen."""

    fitted: CalibratedFit
    rows: Rows
    is_repeat: Array  # Which of them also stand among its training rows.
    scores_new_rows_alike: bool | None = None
    is_same_dataset: bool = (
        True  # Part of the training sample's dataset, and so of its mix of classes.
    )


def check_second_dataset(table: Table, second: Table, plan: Plan) -> None:
    schema = schema_of(table, plan.columns, plan.recipe.categorical)
    read_labelled(second, schema, plan.target, plan.recipe.weight, [])


def read_rows(table: Table, plan: Plan) -> tuple[Schema, Rows]:
    """All the labelled rows, in a schema that only the served model's training rows have shaped."""
    schema = schema_of(table, plan.columns, plan.recipe.categorical)
    for feature in schema.features:
        feature.special_values = sorted(set(plan.recipe.special_values.get(feature.name, ())))
    if table.info.columns[-1].name == plan.recipe.target:
        schema.widths.append(len(table.info.columns) - 1)
    matrix = source_matrix(table, schema)
    matrix = matrix[plan.used] if len(plan.used) < len(matrix) else matrix
    return fit_to_rows(schema, matrix, plan.training), Rows(matrix, plan.labels, plan.weights)


def train(
    table: Table, second: Table | None, plan: Plan, n_jobs: int, report: StageReporter
) -> TrainingResult:
    stages, notices = Stages(report), list(plan.notices)
    random = np.random.default_rng(plan.recipe.seed)
    with stages.run("reading", until=0.05):
        schema, rows = read_rows(table, plan)
        outside = second and read_labelled(second, schema, plan.target, plan.recipe.weight, notices)
        training = rows if plan.training.all() else rows.take(plan.training)
        hashes = guards.fingerprints(rows.matrix, rows.labels)
    with stages.run("training", until=0.75) as progress:
        served, holdouts = _fit_all(plan, schema, rows, training, hashes, n_jobs, progress)
    hashes = hashes[plan.training]
    if outside:
        is_repeat = np.isin(guards.fingerprints(outside.matrix, outside.labels), hashes)
        holdouts = [Holdout(served, outside, is_repeat, is_same_dataset=False)]
    with stages.run("measuring", until=0.85):
        saved_scores = _saved_scores(plan, served, training, holdouts, hashes, random, n_jobs)
        notices += served.notices + _warnings(plan, schema, training, holdouts, hashes, random)
        scores = _reference_scores(served, holdouts, saved_scores)
        weights = row_weights_in(plan.population, training.labels, training.weights)
        drift_reference = DriftReference.of(
            schema,
            as_weighted(training.matrix, weights, random),
            scores and as_weighted(scores.probabilities, scores.weights, random),
        )
    with stages.run("importance", until=0.95):
        importance = _importance(served, training, holdouts, plan.recipe.seed, n_jobs)
    model, is_grouped = served.model, plan.ordering.groups is not None
    by_class = plan.weights is None
    metrics = {
        name: measure(scored, model.classes, plan.positive, model.precedence, is_grouped, by_class)
        for name, scored in saved_scores.scored.items()
    }
    if headline := next((name for name in ROW_SETS[:-1] if name in metrics), None):
        held_out = saved_scores.scored[headline]
        notices += guards.miscalibration(held_out, model.classes, plan.positive)
        if not any(found["code"] == guards.LEAK for found in notices):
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
        counts,
        stages.timings,
        notices,
    )


def _fit_all(
    plan: Plan,
    schema: Schema,
    rows: Rows,
    training: Rows,
    hashes: Array,
    n_jobs: int,
    progress: Progress,
) -> tuple[CalibratedFit, list[Holdout]]:
    """The model to serve, and a holdout for each fold.

    With a single holdout and no refit, the served model is the one measured.
    """
    n_fits = 1 + len(plan.folds) * bool(plan.training.all())

    def fit(number: int, own: Rows, which: Array) -> CalibratedFit:
        ordering = plan.ordering.take(which)
        return fit_model(
            plan, schema, own, ordering, n_jobs, lambda s: progress((number + s) / n_fits)
        )

    served, holdouts = fit(0, training, plan.training), []
    for number, held in enumerate(plan.folds, 1):
        fitted = served if n_fits == 1 else fit(number, rows.take(~held), ~held)
        unseen, scores_new_rows_alike = rows.take(held), None
        if fitted is not served and number == 1:
            scores_new_rows_alike = scores_alike(
                FoldModel(fitted.model.predictor, held), rows.matrix
            )
        holdouts.append(
            Holdout(fitted, unseen, np.isin(hashes[held], hashes[~held]), scores_new_rows_alike)
        )
    return served, holdouts


def _saved_scores(
    plan: Plan,
    served: CalibratedFit,
    training: Rows,
    holdouts: list[Holdout],
    hashes: Array,
    random: np.random.Generator,
    n_jobs: int,
) -> SavedScores:
    def scores(
        model: Model, rows: Rows, shares: Array | None = None, is_same_dataset: bool = True
    ) -> tuple[Scored, Array]:
        if shares is None:
            shares = model.predictor.predict(rows.matrix, n_jobs=n_jobs)
        raw = Scored(shares, rows.labels, rows.weights).answered()
        scored = as_served(model, raw)
        if (
            not is_same_dataset
        ):  # Its classes are mixed as they are, which tests `population_rate` too.
            scored = scored._replace(weights=raw.weights)
        return scored, margins(raw.probabilities, raw.labels)

    found: dict[RowSet, tuple[Scored, Array]] = {}
    if holdouts:
        of_folds, fold_margins = zip(
            *(scores(t.fitted.model, t.rows, is_same_dataset=t.is_same_dataset) for t in holdouts),
            strict=True,
        )
        found["validation"] = Scored.joined(of_folds), np.concatenate(fold_margins)
    if served.oob_shares is not None and not np.isnan(served.oob_shares).all():
        found["oob"] = scores(served.model, training, served.oob_shares)
    found["training"] = scores(served.model, training)
    sample = random.permutation(len(training.labels))[:SAMPLE_ROWS]
    return SavedScores(
        {name: scored for name, (scored, _) in found.items()},
        {name: margin for name, (_, margin) in found.items()},
        hashes,
        plan.used[plan.training][sample],
        bags_of(served.fit.bags, sample) if "oob" in found else NO_BAGS,
        random.permutation(plan.used[~plan.training]),
    )


def _reference_scores(
    served: CalibratedFit, holdouts: list[Holdout], saved_scores: SavedScores
) -> Scored | None:
    """The scores most like those that the served model will give new rows."""
    validation, inner = saved_scores.scored.get("validation"), served.out_of_sample
    scores_new_rows_alike = (
        holdouts[0].scores_new_rows_alike
        if holdouts and served.scores_new_rows_alike is None
        else served.scores_new_rows_alike
    )
    if "oob" in saved_scores.scored and served.model.predictor.n_members >= MEMBERS_FOR_STEADY_OOB:
        best = [saved_scores.scored["oob"], validation]
    elif holdouts and holdouts[0].fitted is served and not guards.overlap(holdouts[0].is_repeat):
        best = [validation, inner]
    elif scores_new_rows_alike:
        # A small model's scores fall on steps of its own, which no other model's share.
        best = [saved_scores.scored["training"]]
    else:
        best = [validation, inner] if holdouts and holdouts[0].fitted is not served else [inner]
    return next(
        (scored for scored in best if scored and len(scored.labels) >= FEWEST_ROWS // 2), None
    )


def _warnings(
    plan: Plan,
    schema: Schema,
    training: Rows,
    holdouts: list[Holdout],
    hashes: Array,
    random: np.random.Generator,
) -> list[Notice]:
    notices = guards.leaks(schema, training.matrix, training.labels, random)
    if holdouts:
        notices += guards.overlap(np.concatenate([holdout.is_repeat for holdout in holdouts]))
    notices += guards.few_events(training.labels, plan.classes)
    if plan.ordering.groups is None:
        notices += guards.duplication(hashes)
    if plan.training.all() and plan.recipe.validation.method != "dataset":
        message = "The served model learned from every row."
        if holdouts:
            message += " The validation figures are those of models trained alike on fewer."
        notices.append(notice("trained_on_all_rows", message))
    return notices


def _importance(
    served: CalibratedFit, training: Rows, holdouts: list[Holdout], seed: int, n_jobs: int
) -> Importance:
    """On out-of-bag rows, or else on the rows held out from the first fold's model."""
    model, rows_to_shuffle = served.model, None
    if served.oob_shares is not None:
        rows_to_shuffle = ShuffleRows(*training, served.fit.bags)
    elif holdouts:
        model, rows_to_shuffle = holdouts[0].fitted.model, ShuffleRows(*holdouts[0].rows)
    gains = served.fit.gain_shares
    names = model.description.inputs.names
    return measure_importance(
        model.predictor, names, gains, rows_to_shuffle, model.precedence, seed, n_jobs
    )
