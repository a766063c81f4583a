"""Measuring a ready model on any labelled dataset, in the background."""

from typing import Any

from service.errors import Notice, notice
from service.ml import compare
from service.ml.data.labelled import Rows, read_labelled
from service.ml.data.table import Table
from service.ml.evaluation.metrics import Scored, measure
from service.ml.model import Model
from service.ml.progress import Report
from service.store import jobs
from service.store.database import Record
from service.store.resources import EVALUATIONS, MODELS
from service.store.tickets import Ticket
from service.workflows import datasets, long_work
from service.workflows.context import Context
from service.workflows.results import evidence_of


def _read(
    context: Context, table: Table, references: list[str], notices: list[Notice]
) -> list[tuple[Record, Model, Rows]]:
    """Each model, with the rows as its own schema reads them. The first one's weights hold."""
    records = [long_work.get(context, MODELS, context.models.get(ref).id) for ref in references]
    weight, read = records[0].recipe["weight"], []
    for record in records:
        model = context.models.get(record.id).model
        own = notices if record is records[0] else []
        rows = read_labelled(table, model.description.inputs, model.description.target, weight, own)
        read.append((record, model, rows))
    for _, other, _ in read[1:]:
        compare.check_comparable(read[0][1], other, read[0][2])
    return read


def submit(
    context: Context, model: str, dataset_reference: str, against: str | None, ticket: Ticket | None
) -> Record:
    dataset = datasets.get(context, dataset_reference)
    references = [model, *filter(None, [against])]
    ids = [
        record.id
        for record, _, _ in _read(context, datasets.load_table(context, dataset), references, [])
    ]
    with long_work.queued(context) as connection:
        return long_work.add(
            context,
            connection,
            EVALUATIONS,
            ticket,
            model_id=ids[0],
            against_id=ids[1] if against else None,
            dataset_id=dataset.id,
            facts={"warnings": []},
        )


def run(context: Context, attempt: jobs.Attempt, report: Report) -> None:
    record, notices = long_work.get(context, EVALUATIONS, attempt.job_id), list[Notice]()
    report("reading", 0.0)
    table = datasets.load_table(context, datasets.get(context, record.dataset_id))
    read = _read(context, table, [record.model_id, *filter(None, [record.against_id])], notices)
    report("scoring", 0.3)
    scores = [model.predict_proba(rows.matrix, context.threads) for _, model, rows in read]
    for number, (trained, model, rows) in enumerate(read):
        for found in compare.warnings_about(
            model, rows, evidence_of(context, trained).fingerprints
        ):
            notices.append(
                notice(
                    found["code"], "For `against`: " * number + found["message"], found["column"]
                )
            )
    trained, model, rows = read[0]
    positive, is_grouped = model.description.positive, bool(trained.recipe["validation"]["group"])
    scored = Scored(scores[0], rows.labels, rows.weights)
    metrics = measure(scored, model.classes, positive, model.precedence, is_grouped)
    facts: dict[str, Any] = {"metrics": metrics.model_dump(), "warnings": notices}
    if record.against_id:
        test = compare.paired_test(
            scores[0][:, positive], scores[1][:, positive], rows.labels == positive
        )
        facts["comparison"] = test.model_dump()
    with context.db.write() as connection:
        if jobs.succeed(connection, attempt):
            EVALUATIONS.update(connection, record.id, facts=facts)
