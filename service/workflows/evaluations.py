"""Measuring a ready model on any labelled dataset, in the background."""

from functools import partial
from typing import NamedTuple

import numpy as np

from service.errors import Invalid, Notice, notice
from service.ml.evaluation import comparison, guards
from service.ml.evaluation.metrics import Scored, measure
from service.ml.features.labelled import Rows, read_numbered
from service.ml.model import Model
from service.ml.predictors.population import row_weights_in
from service.runtime.progress import StageReporter
from service.store import attempts
from service.store.attempts import Attempt
from service.store.facts import EvaluationFacts
from service.store.records import StoredDataset, StoredEvaluation, StoredModel
from service.store.resources import EVALUATIONS, MODELS
from service.workflows import datasets, jobs
from service.workflows.context import Context
from service.workflows.idempotency import IdempotencyKey, Remember, create_once
from service.workflows.jobs.effort import scoring_seconds
from service.workflows.overlap import TrainingOverlap, left_out_notice, training_overlap


class _Measured(NamedTuple):
    """A model, with the dataset's rows as its own schema reads them."""

    record: StoredModel
    model: Model
    rows: Rows
    overlap: TrainingOverlap


def _read(
    context: Context, dataset: StoredDataset, references: list[str], notices: list[Notice]
) -> list[_Measured]:
    """The model, and any that it is compared against. The first one's weights hold."""
    cached = list(map(context.models.get, references))
    records = [jobs.get(context, MODELS, own.id) for own in cached]
    for other in cached[1:]:
        comparison.check_comparable(cached[0].model, other.model)
    table, weight = datasets.load_table(context, dataset), records[0].recipe.weight
    read: list[_Measured] = []
    for record, model in zip(records, (own.model for own in cached), strict=True):
        inputs, target = model.description.inputs, model.description.target
        rows, numbers = read_numbered(table, inputs, target, weight, [] if read else notices)
        read.append(
            _Measured(
                record, model, rows, training_overlap(context, record, dataset, rows, numbers)
            )
        )
    is_learned = np.logical_or.reduce([own.overlap.is_learned for own in read])
    if is_learned.all() and len(read) > 1:
        raise Invalid(
            "not_comparable",
            "One model or the other learned from every row of this dataset, so the one that "
            "overfits more would win. Compare them on other rows, or train both with one `seed` "
            "and a holdout.",
        )
    is_kept = ~is_learned | is_learned.all()  # If all were learned, `training_overlap` says so.
    if not is_kept.all():
        notices.append(left_out_notice(is_learned, "These figures"))
        read = [own._replace(rows=own.rows.take(is_kept)) for own in read]
    for own, whose in zip(read, ("", "For `against`: "), strict=False):
        found = own.overlap.notices or guards.overlap(own.overlap.is_repeat[is_kept])
        found = found + own.model.novelty.summary(own.rows.matrix)
        notices += [notice(w["code"], whose + w["message"], w["column"]) for w in found]
    if len(read) > 1:
        comparison.check_testable(read[0].rows)
    return read


def submit(
    context: Context,
    model: str,
    dataset_reference: str,
    against: str | None,
    key: IdempotencyKey | None,
) -> StoredEvaluation:
    """Checks that the models can read the dataset, and queues the evaluation."""

    def create(remember: Remember) -> StoredEvaluation:
        dataset = datasets.get(context, dataset_reference)
        read = _read(context, dataset, [model, *filter(None, [against])], [])
        ids, size = (
            [own.record.id for own in read],
            sum(own.record.facts.size_bytes or 0 for own in read),
        )
        seconds = scoring_seconds(dataset.info.rows, len(dataset.info.columns), size, False)
        with jobs.queued(context) as connection:
            return jobs.add(
                context,
                connection,
                EVALUATIONS,
                remember,
                seconds,
                model_id=ids[0],
                against_id=ids[1] if against else None,
                dataset_id=dataset.id,
                facts=EvaluationFacts(warnings=[]),
            )

    return create_once(context, key, create, partial(jobs.get, context, EVALUATIONS))


def run(context: Context, attempt: Attempt, report: StageReporter) -> None:
    record, notices = jobs.get(context, EVALUATIONS, attempt.job_id), list[Notice]()
    report("reading", 0.0)
    references = [record.model_id, *filter(None, [record.against_id])]
    read = _read(context, datasets.get(context, record.dataset_id), references, notices)
    report("scoring", 0.3)
    scores = [own.model.predict_proba(own.rows.matrix, context.threads) for own in read]

    trained, model, rows, overlap = read[0]
    positive, is_grouped = model.description.positive, bool(trained.recipe.validation.group)
    population = model.description.population if overlap.is_own_sample else None
    scored = Scored(scores[0], rows.labels, row_weights_in(population, rows.labels, rows.weights))
    by_class = rows.weights is None
    metrics = measure(scored, model.classes, positive, model.precedence, is_grouped, by_class)
    notices += guards.miscalibration(scored, model.classes, positive)
    facts = EvaluationFacts(metrics=metrics, warnings=notices)
    if record.against_id:
        ours = model.label_of(None)
        theirs = read[1].model.label_of(model.classes[ours])
        facts.comparison = comparison.paired_test(
            scores[0][:, ours], scores[1][:, theirs], rows.labels == ours
        )
    with context.db.write() as connection:
        if attempts.succeed(connection, attempt):
            EVALUATIONS.update(connection, record.id, facts=facts)
