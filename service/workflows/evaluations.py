"""Measuring a ready model on any labelled dataset, in the background."""

from typing import Any, NamedTuple

import numpy as np

from service.errors import Invalid, Notice, notice
from service.ml import compare
from service.ml.data.labelled import Rows, read_numbered
from service.ml.effort import scoring_seconds
from service.ml.evaluation import guards
from service.ml.evaluation.metrics import Scored, measure
from service.ml.model import Model
from service.ml.population import row_weights_in
from service.ml.progress import Report
from service.store import jobs
from service.store.database import Record
from service.store.resources import EVALUATIONS, MODELS
from service.store.tickets import Ticket
from service.workflows import datasets, long_work
from service.workflows.context import Context
from service.workflows.exposure import Exposure, exposure_of, left_out_notice


class _Measured(NamedTuple):
    """A model, with the dataset's rows as its own schema reads them."""

    record: Record
    model: Model
    rows: Rows
    exposure: Exposure


def _read(
    context: Context, dataset: Record, references: list[str], notices: list[Notice]
) -> list[_Measured]:
    """The model, and any that it is compared against. The first one's weights hold."""
    loaded = list(map(context.models.get, references))
    records = [long_work.get(context, MODELS, own.id) for own in loaded]
    for other in loaded[1:]:
        compare.check_comparable(loaded[0].model, other.model)
    table, weight = datasets.load_table(context, dataset), records[0].recipe["weight"]
    read: list[_Measured] = []
    for record, model in zip(records, (own.model for own in loaded), strict=True):
        inputs, target = model.description.inputs, model.description.target
        rows, numbers = read_numbered(table, inputs, target, weight, [] if read else notices)
        read.append(
            _Measured(record, model, rows, exposure_of(context, record, dataset, rows, numbers))
        )
    is_learned = np.logical_or.reduce([own.exposure.is_learned for own in read])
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
        found = own.exposure.notices or guards.overlap(own.exposure.is_repeat[is_kept])
        found = found + compare.novelty_warnings(own.model, own.rows)
        notices += [notice(w["code"], whose + w["message"], w["column"]) for w in found]
    if len(read) > 1:
        compare.check_testable(read[0].rows)
    return read


def submit(
    context: Context, model: str, dataset_reference: str, against: str | None, ticket: Ticket | None
) -> Record:
    dataset = datasets.get(context, dataset_reference)
    read = _read(context, dataset, [model, *filter(None, [against])], [])
    ids, size = [own.record.id for own in read], sum(own.record.facts["size_bytes"] for own in read)
    seconds = scoring_seconds(dataset.info["rows"], len(dataset.info["columns"]), size, False)
    with long_work.queued(context) as connection:
        return long_work.add(
            context,
            connection,
            EVALUATIONS,
            ticket,
            seconds,
            model_id=ids[0],
            against_id=ids[1] if against else None,
            dataset_id=dataset.id,
            facts={"warnings": []},
        )


def run(context: Context, attempt: jobs.Attempt, report: Report) -> None:
    record, notices = long_work.get(context, EVALUATIONS, attempt.job_id), list[Notice]()
    report("reading", 0.0)
    references = [record.model_id, *filter(None, [record.against_id])]
    read = _read(context, datasets.get(context, record.dataset_id), references, notices)
    report("scoring", 0.3)
    scores = [own.model.predict_proba(own.rows.matrix, context.threads) for own in read]

    trained, model, rows, exposure = read[0]
    positive, is_grouped = model.description.positive, bool(trained.recipe["validation"]["group"])
    population = model.description.population if exposure.is_own_sample else None
    scored = Scored(scores[0], rows.labels, row_weights_in(population, rows.labels, rows.weights))
    by_class = rows.weights is None
    metrics = measure(scored, model.classes, positive, model.precedence, is_grouped, by_class)
    notices += guards.miscalibration(scored, model.classes, positive)
    facts: dict[str, Any] = {"metrics": metrics.model_dump(), "warnings": notices}
    if record.against_id:
        ours = model.label_of(None)
        theirs = read[1].model.label_of(model.classes[ours])
        test = compare.paired_test(scores[0][:, ours], scores[1][:, theirs], rows.labels == ours)
        facts["comparison"] = test.model_dump()
    with context.db.write() as connection:
        if jobs.succeed(connection, attempt):
            EVALUATIONS.update(connection, record.id, facts=facts)
