"""From a table and a plan to a measured model."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from service.errors import Notice, notice
from service.ml.algorithms.base import Choice
from service.ml.arrays import Array
from service.ml.data.features import own_matrix, schema_of
from service.ml.data.labelled import Rows, read_labelled
from service.ml.data.schema import Schema, fit_to_rows
from service.ml.data.table import Table
from service.ml.evaluation import guards
from service.ml.evaluation.baseline import FEWEST_ROWS, Baseline, as_weighted, scores_alike
from service.ml.evaluation.evidence import ROW_SETS, Evidence, RowSet, margins
from service.ml.evaluation.importance import Importance, Probe, measure_importance
from service.ml.evaluation.metrics import Metrics, Scored, measure
from service.ml.fitting import Fitted, fit_model
from service.ml.model import Model
from service.ml.plan import Plan
from service.ml.population import row_weights_in
from service.ml.predictor import NO_BAGS, bags_of
from service.ml.progress import Progress, Report, Stages

SAMPLE_ROWS = 10_000
MEMBERS_FOR_STEADY_OOB = 300


class ModelMetrics(BaseModel):
    """The model on three sets of rows. Judge it by `validation`, or else by `oob`."""

    validation: Metrics | None = Field(description="Rows that played no part in training.")
    oob: Metrics | None = Field(
        description="Training rows, each scored only by the members that did not draw it. Null "
        "with a `group` or `time`, where such rows leak."
    )
    training: Metrics | None = Field(
        description="The rows that it learned from. These figures flatter it."
    )


@dataclass(frozen=True)
class Trained:
    model: Model
    metrics: ModelMetrics
    importance: Importance
    evidence: Evidence
    baseline: Baseline
    chosen: tuple[Choice, ...]
    rows: dict[str, int]
    timings: dict[str, float]
    notices: list[Notice]


class Holdout(NamedTuple):
    """A model, with rows that it has not seen."""

    fitted: Fitted
    rows: Rows
    is_repeat: Array  # Which of them also stand among its training rows.
    is_steady: bool | None = None
    is_own: bool = True  # Part of the training sample's dataset, and so of its mix of classes.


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
    matrix = own_matrix(table, schema)
    matrix = matrix[plan.used] if len(plan.used) < len(matrix) else matrix
    return fit_to_rows(schema, matrix, plan.training), Rows(matrix, plan.labels, plan.weights)


def train(table: Table, second: Table | None, plan: Plan, n_jobs: int, report: Report) -> Trained:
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
        holdouts = [Holdout(served, outside, is_repeat, is_own=False)]
    with stages.run("measuring", until=0.85):
        evidence = _gather_evidence(plan, served, training, holdouts, hashes, random, n_jobs)
        notices += served.notices + _warnings(plan, schema, training, holdouts, hashes, random)
        scores = _baseline_scores(served, holdouts, evidence)
        weights = row_weights_in(plan.population, training.labels, training.weights)
        baseline = Baseline.of(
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
        for name, scored in evidence.scored.items()
    }
    if headline := next((name for name in ROW_SETS[:-1] if name in metrics), None):
        held_out = evidence.scored[headline]
        notices += guards.miscalibration(held_out, model.classes, plan.positive)
        if not any(found["code"] == guards.LEAK for found in notices):
            notices += guards.too_accurate(metrics[headline], held_out.labels, importance)
    counts = {
        "training": len(training.labels),
        "validation": sum(len(holdout.rows.labels) for holdout in holdouts),
        "left_out": table.info.rows - len(plan.used),
    }
    return Trained(
        model,
        ModelMetrics(**dict.fromkeys(ROW_SETS) | metrics),
        importance,
        evidence,
        baseline,
        served.estimator.chosen_ + plan.chosen,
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
) -> tuple[Fitted, list[Holdout]]:
    """The served model and a holdout for each fold. A plain one is of the served model."""
    n_fits = 1 + len(plan.folds) * bool(plan.training.all())

    def fit(number: int, own: Rows, which: Array) -> Fitted:
        ordering = plan.ordering.take(which)
        return fit_model(
            plan, schema, own, ordering, n_jobs, lambda s: progress((number + s) / n_fits)
        )

    served, holdouts = fit(0, training, plan.training), []
    for number, held in enumerate(plan.folds, 1):
        fitted = served if n_fits == 1 else fit(number, rows.take(~held), ~held)
        unseen, is_steady = rows.take(held), None
        if fitted is not served and number == 1:
            is_steady = scores_alike(fitted.model.predictor, rows.matrix, held)
        holdouts.append(Holdout(fitted, unseen, np.isin(hashes[held], hashes[~held]), is_steady))
    return served, holdouts


def _gather_evidence(
    plan: Plan,
    served: Fitted,
    training: Rows,
    holdouts: list[Holdout],
    hashes: Array,
    random: np.random.Generator,
    n_jobs: int,
) -> Evidence:
    def scores(
        model: Model, rows: Rows, shares: Array | None = None, is_own: bool = True
    ) -> tuple[Scored, Array]:
        if shares is None:
            shares = model.predictor.predict(rows.matrix, n_jobs=n_jobs)
        raw = Scored(shares, rows.labels, rows.weights).answered()
        scored = model.as_served(raw)
        if not is_own:  # Its classes are mixed as they are, which tests `population_rate` too.
            scored = scored._replace(weights=raw.weights)
        return scored, margins(raw.probabilities, raw.labels)

    found: dict[RowSet, tuple[Scored, Array]] = {}
    if holdouts:
        of_folds, fold_margins = zip(
            *(scores(t.fitted.model, t.rows, is_own=t.is_own) for t in holdouts), strict=True
        )
        found["validation"] = Scored.joined(of_folds), np.concatenate(fold_margins)
    if served.oob_shares is not None and not np.isnan(served.oob_shares).all():
        found["oob"] = scores(served.model, training, served.oob_shares)
    found["training"] = scores(served.model, training)
    sample = random.permutation(len(training.labels))[:SAMPLE_ROWS]
    return Evidence(
        {name: scored for name, (scored, _) in found.items()},
        {name: margin for name, (_, margin) in found.items()},
        hashes,
        plan.used[plan.training][sample],
        bags_of(served.estimator.bags_, sample) if "oob" in found else NO_BAGS,
        random.permutation(plan.used[~plan.training]),
    )


def _baseline_scores(served: Fitted, holdouts: list[Holdout], evidence: Evidence) -> Scored | None:
    """The scores most like those that the served model will give new rows."""
    validation, inner = evidence.scored.get("validation"), served.out_of_sample
    is_steady = holdouts[0].is_steady if holdouts and served.is_steady is None else served.is_steady
    if "oob" in evidence.scored and served.model.predictor.n_members >= MEMBERS_FOR_STEADY_OOB:
        best = [evidence.scored["oob"], validation]
    elif holdouts and holdouts[0].fitted is served and not guards.overlap(holdouts[0].is_repeat):
        best = [validation, inner]
    elif is_steady:
        # A small model's scores fall on steps of its own, which no other model's share.
        best = [evidence.scored["training"]]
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
    served: Fitted, training: Rows, holdouts: list[Holdout], seed: int, n_jobs: int
) -> Importance:
    """On out-of-bag rows, or else on the rows held out from the first fold's model."""
    model, probe = served.model, None
    if served.oob_shares is not None:
        probe = Probe(*training, served.estimator.bags_)
    elif holdouts:
        model, probe = holdouts[0].fitted.model, Probe(*holdouts[0].rows)
    gains = getattr(served.estimator, "feature_importances_", None)
    names = model.description.inputs.names
    return measure_importance(model.predictor, names, gains, probe, model.precedence, seed, n_jobs)
