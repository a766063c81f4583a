"""A deployment's validation report: one printable page for a model committee."""

import orjson

from service.credit.book import PeriodLength
from service.credit.concerns import GRAVE_WARNINGS, Concern, concerns_of
from service.credit.fairness import Grouping
from service.errors import Invalid
from service.ml.algorithms.scorecard import SCORECARD
from service.ml.features.column_kinds import is_protected
from service.ml.training.baseline import Baseline
from service.reading.values.texts import text_key
from service.store import decisions
from service.store.decisions import Selection
from service.store.resources import MODELS
from service.store.tables import now
from service.workflows import datasets, deployments, jobs, monitoring
from service.workflows.context import Context
from service.workflows.results import Results

APPLICANTS_TO_SEARCH = 100  # For a field by which to measure fairness.


def render(
    context: Context,
    selection: Selection,
    model: str | None,
    grouping: Grouping,
    period: PeriodLength,
) -> bytes:
    """The page for the selected decisions and for `model`, by default the champion."""
    from service.reports import monitoring as charts
    from service.reports import page  # matplotlib is slow to import.

    history = deployments.history(context, selection.deployment or "")
    grouping = grouping if grouping.by else Grouping(by=_sensitive_field(context, selection))
    live = monitoring.monitor(context, selection, model, grouping, period)
    revision = next(r for r in history if r.model_id == live.model and r.policy)
    record, baseline = (results := Results(context, live.model)).record, _baseline(results)
    # Columns that were left out of the model are no concern of its review.
    warnings = live.warnings + [
        w for w in record.facts.warnings if not w["code"].endswith("left_out")
    ]
    concerns = [Concern(w["message"], w["code"] in GRAVE_WARNINGS) for w in warnings]
    concerns += concerns_of(live, None if isinstance(baseline, str) else baseline.test)
    model_ids = {r.model_id for r in history}
    return page.render_page(
        "validation.html",
        name=revision.name,
        revision=revision,
        policy=revision.policy,
        history=history,
        model_names={id_: jobs.get(context, MODELS, id_).name or id_ for id_ in model_ids},
        model=record,
        dataset=datasets.get(context, record.dataset_id),
        class_shares=results.class_shares,
        metrics=results.metrics,
        importance=results.importance,
        baseline=baseline,
        live=live,
        findings=sorted(concerns, key=lambda concern: not concern.is_grave),
        pictures=charts.pictures(live),
        window=selection,
        period=period,
        by=grouping.by,
        today=now(),
    )


def _baseline(results: Results) -> Baseline | str:
    """The comparison with a scorecard, or the reason why there is none."""
    if results.record.recipe.algorithm == SCORECARD.name:
        return "The model is itself a scorecard."
    try:
        return results.baseline()
    except (Invalid, datasets.RowsErased) as refusal:
        return f"No scorecard could be compared. {refusal.detail}"


def _sensitive_field(context: Context, selection: Selection) -> str | None:
    """A field of recent applicants that is named as a protected characteristic, or else as age."""
    with context.db.read() as connection:
        latest = decisions.latest_applicants(connection, selection, APPLICANTS_TO_SEARCH)
    names = [
        name
        for applicant, *_ in latest
        for name, value in orjson.loads(applicant).items()
        if str(value).strip() and value is not None and len(name) <= 200
    ]
    ages = (name for name in names if text_key(name) == "age")
    return next(filter(is_protected, names), None) or next(ages, None)
