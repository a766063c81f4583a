"""Measuring a ready model on any labelled dataset, in the background."""

from functools import partial
from typing import NamedTuple

import numpy as np

from service.credit.grades import back_test
from service.errors import Invalid, Notice, notice
from service.ml.evaluation import comparison, guards
from service.ml.evaluation.metrics import Scored, measure
from service.ml.features.labelled import Rows, read_labelled_with_indices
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


class _ModelRows(NamedTuple):
    """A model, with the dataset's rows as its own schema reads them."""

    record: StoredModel
    model: Model
    rows: Rows
    overlap: TrainingOverlap


def _prepare_rows(
    context: Context, dataset: StoredDataset, references: list[str], notices: list[Notice]
) -> list[_ModelRows]:
    """Reads the dataset for the model and for any that it is compared against.

    Rows that either model learned from are left out, unless that would leave none. The first
    model's weight column applies to both. Warnings are appended to `notices`.
    """
    cached = list(map(context.models.get, references))
    records = [jobs.get(context, MODELS, entry.id) for entry in cached]
    for other in cached[1:]:
        comparison.check_comparable(cached[0].model, other.model)
    table, weight = datasets.load_table(context, dataset), records[0].recipe.weight
    prepared: list[_ModelRows] = []
    for record, model in zip(records, (entry.model for entry in cached), strict=True):
        inputs, target = model.description.inputs, model.description.target
        rows, row_numbers = read_labelled_with_indices(
            table, inputs, target, weight, [] if prepared else notices
        )
        prepared.append(
            _ModelRows(
                record, model, rows, training_overlap(context, record, dataset, rows, row_numbers)
            )
        )
    is_learned = np.logical_or.reduce([entry.overlap.is_learned for entry in prepared])
    if is_learned.all() and len(prepared) > 1:
        raise Invalid(
            "not_comparable",
            "One model or the other learned from every row of this dataset, so the one that "
            "overfits more would win. Compare them on other rows, or train both with one `seed` "
            "and a holdout.",
        )
    # If every row was learned, all are kept, and a warning about the overlap is added below.
    is_kept = ~is_learned | is_learned.all()
    if not is_kept.all():
        notices.append(left_out_notice(is_learned, "These figures"))
        prepared = [entry._replace(rows=entry.rows.take(is_kept)) for entry in prepared]
    for entry, prefix in zip(prepared, ("", "For `against`: "), strict=False):
        warnings = entry.overlap.notices or guards.overlap(entry.overlap.is_repeat[is_kept])
        warnings = warnings + entry.model.novelty.summary(entry.rows.matrix)
        notices += [notice(w["code"], prefix + w["message"], w["column"]) for w in warnings]
    if len(prepared) > 1:
        comparison.check_testable(prepared[0].rows)
    return prepared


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
        prepared = _prepare_rows(context, dataset, [model, *filter(None, [against])], [])
        served = context.models.served(model)
        ids, model_bytes = (
            [entry.record.id for entry in prepared],
            sum(entry.record.facts.size_bytes or 0 for entry in prepared),
        )
        seconds = scoring_seconds(dataset.info.rows, len(dataset.info.columns), model_bytes, False)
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
                policy=served.policy if served.champion.id == ids[0] else None,
            )

    return create_once(context, key, create, partial(jobs.get, context, EVALUATIONS))


def run(context: Context, attempt: Attempt, report: StageReporter) -> None:
    """Runs an evaluation job: measures the model, compares it if asked, and stores the results."""
    record, notices = jobs.get(context, EVALUATIONS, attempt.job_id), list[Notice]()
    report("reading", 0.0)
    references = [record.model_id, *filter(None, [record.against_id])]
    prepared = _prepare_rows(context, datasets.get(context, record.dataset_id), references, notices)
    report("scoring", 0.3)
    scores = [entry.model.predict_proba(entry.rows.matrix, context.threads) for entry in prepared]

    model_record, model, rows, overlap = prepared[0]
    positive, is_grouped = model.description.positive, bool(model_record.recipe.validation.group)
    population = model.description.population if overlap.is_own_sample else None
    scored = Scored(scores[0], rows.labels, row_weights_in(population, rows.labels, rows.weights))
    by_class = rows.weights is None
    metrics = measure(scored, model.classes, positive, model.precedence, is_grouped, by_class)
    notices += guards.miscalibration(scored, model.classes, positive)
    facts = EvaluationFacts(metrics=metrics, warnings=notices)
    if (policy := record.policy) and policy.grades:
        bad = model.label_of(policy.bad_class)
        went_bad = (rows.labels == bad).astype(np.float64)
        facts.grades = back_test(policy.grades, scores[0][:, bad], went_bad, scored.weights)
    if record.against_id:
        class_index = model.label_of(None)
        other_class_index = prepared[1].model.label_of(model.classes[class_index])
        facts.comparison = comparison.paired_test(
            scores[0][:, class_index], scores[1][:, other_class_index], rows.labels == class_index
        )
    with context.db.write() as connection:
        if attempts.succeed(connection, attempt):
            EVALUATIONS.update(connection, record.id, facts=facts)
