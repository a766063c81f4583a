"""From a table and a plan to a measured model."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, Field

from service.errors import Notice, notice
from service.ml.algorithms import ALGORITHMS
from service.ml.algorithms.base import Classifier
from service.ml.arrays import Array, Progress
from service.ml.data.features import own_matrix, schema_of
from service.ml.data.schema import Feature, Schema, fit_to_rows
from service.ml.data.table import Table
from service.ml.evaluation.importance import Importance, Probe, measure_importance
from service.ml.evaluation.metrics import Metrics, Scored, measure
from service.ml.model import Description, Model
from service.ml.plan import Plan, Rows, read_labelled

Report = Callable[[str, float], None]
"""Told the present stage, and the share of the whole job that is done."""


class ModelMetrics(BaseModel):
    """The model on three sets of rows. Judge it by `validation`, or else by `oob`."""

    validation: Metrics | None = Field(description="Rows that played no part in training.")
    oob: Metrics | None = Field(
        description="Training rows, each scored only by the members that did not draw it."
    )
    training: Metrics | None = Field(
        description="The rows that it learned from. These figures flatter it."
    )


@dataclass(frozen=True)
class Trained:
    model: Model
    metrics: ModelMetrics
    importance: Importance
    rows: dict[str, int]
    timings: dict[str, float]
    notices: list[Notice]


class Stages:
    """Times the stages of a job, and reports each one's progress as part of the whole."""

    def __init__(self, report: Report) -> None:
        self._report, self._done = report, 0.0
        self.timings: dict[str, float] = {}

    @contextmanager
    def run(self, name: str, until: float) -> Iterator[Progress]:
        start, began = self._done, time.perf_counter()
        self._report(name, start)
        yield lambda share: self._report(name, start + share * (until - start))
        self._done, self.timings[name] = until, round(time.perf_counter() - began, 4)


def target_of(plan: Plan) -> Feature:
    return Feature(name=plan.recipe.target, type="categorical", levels=plan.classes)


def check_second_dataset(table: Table, second: Table, plan: Plan) -> None:
    schema = schema_of(table, plan.columns, plan.recipe.categorical)
    read_labelled(second, schema, target_of(plan), plan.recipe.weight, [])


def train(table: Table, second: Table | None, plan: Plan, n_jobs: int, report: Report) -> Trained:
    stages, notices = Stages(report), list(plan.notices)
    with stages.run("reading", until=0.05):
        schema, training, validation = _read_rows(table, second, plan, notices)
    with stages.run("training", until=0.7) as progress:
        estimator = _estimator(plan, schema, n_jobs).fit(*training, progress=progress)
    description = Description(inputs=schema, target=target_of(plan), positive=plan.positive)
    model = Model(description, estimator.predictor_, estimator.precedence_)
    if estimator.stop_reason_:
        notices.append(notice("stopped_early", f"Training stopped: {estimator.stop_reason_}."))
    with stages.run("measuring", until=0.8):
        metrics = _measure_all(model, training, validation, estimator.bags_, n_jobs)
    with stages.run("importance", until=0.95):
        probe = Probe(*validation) if validation else None
        if metrics.oob and estimator.bags_ is not None:
            probe = Probe(*training, estimator.bags_)
        importance = measure_importance(
            model.predictor,
            schema.names,
            estimator.feature_importances_,
            probe,
            model.precedence,
            plan.recipe.seed,
            n_jobs,
        )
    rows = {
        "training": len(training.labels),
        "validation": len(validation.labels) if validation else 0,
        "left_out": int((plan.labels < 0).sum()),
    }
    return Trained(model, metrics, importance, rows, stages.timings, notices)


def _read_rows(
    table: Table, second: Table | None, plan: Plan, notices: list[Notice]
) -> tuple[Schema, Rows, Rows | None]:
    schema = schema_of(table, plan.columns, plan.recipe.categorical)
    rows = Rows(own_matrix(table, schema), plan.labels, plan.weights)
    schema = fit_to_rows(schema, rows.matrix, plan.training)
    validation = rows.take(plan.held_out) if len(plan.held_out) else None
    if second is not None:
        validation = read_labelled(second, schema, target_of(plan), plan.recipe.weight, notices)
    return schema, rows.take(plan.training), validation


def _estimator(plan: Plan, schema: Schema, n_jobs: int) -> Classifier:
    params = plan.recipe.params.model_dump()
    if isinstance(by_name := params["class_weight"], dict):
        params["class_weight"] = {at: by_name.get(name, 1) for at, name in enumerate(plan.classes)}
    return ALGORITHMS[plan.recipe.algorithm].estimator(
        **params, categorical_features=schema.factors, n_jobs=n_jobs, random_state=plan.recipe.seed
    )


def _measure_all(
    model: Model, training: Rows, validation: Rows | None, bags: Array | None, n_jobs: int
) -> ModelMetrics:
    def on(rows: Rows, probabilities: Array) -> Metrics | None:
        scored = Scored(probabilities, rows.labels, rows.weights).answered()
        if not len(scored.labels):
            return None
        return measure(scored, model.classes, model.description.positive, model.precedence)

    return ModelMetrics(
        validation=validation and on(validation, model.predict_proba(validation.matrix, n_jobs)),
        oob=None
        if bags is None
        else on(training, model.predictor.predict(training.matrix, bags, n_jobs)),
        training=on(training, model.predict_proba(training.matrix, n_jobs)),
    )


def warm_kernels() -> None:
    """Compiles or loads every kernel, so that no request waits for one."""
    matrix, labels = np.arange(24.0).reshape(12, 2), np.arange(12) % 2
    forest = ALGORITHMS["random_forest"].estimator(n_estimators=3, cp=0.01, random_state=0)
    forest.fit(matrix, labels)
    probe = Probe(matrix, labels, None)
    gains, precedence = forest.feature_importances_, forest.precedence_
    measure_importance(forest.predictor_, ["a", "b"], gains, probe, precedence, 0, 1)
