"""Pages for watching a deployment over time, and for adding its loans' outcomes."""

from typing import Any

from fastapi import APIRouter, Response

from service.api import pools
from service.api.bodies.uploads import Upload
from service.api.schemas.monitoring import MonitoringQuery
from service.console import curl, forms
from service.console.visit import MENDABLE, Visit, Visitor, page_rules
from service.credit.concerns import concerns_of
from service.reading.options import FileOptions
from service.store.decisions import Selection
from service.workflows import deployments, models, monitoring, outcomes
from service.workflows.keys import Role

router = APIRouter(prefix="/ui/deployments/{name}", include_in_schema=False)

OUTCOME_CONTROLS = forms.controls(FileOptions)


@router.get("/monitoring")
@page_rules(Role.READ)
async def show_monitoring(visit: Visitor, name: str) -> Response:
    return await pools.RECORDS.run(_monitoring_page, visit, name)


def _monitoring_page(visit: Visit, name: str) -> Response:
    from service.reports.monitoring import pictures  # matplotlib is slow to import.

    context, history = visit.context, deployments.history(visit.context, name)
    live = refusal = None
    try:
        query = visit.query(MonitoringQuery, period="month")
        selection = Selection(name, since=query.since, until=query.until)
        live = monitoring.monitor(context, selection, query.model, query, query.period)
    except MENDABLE as error:
        refusal = error
    asked = {"period": "month"} | visit.asked
    served = dict.fromkeys(revision.model_id for revision in history if revision.policy)
    return visit.page(
        "monitoring.html",
        [curl.get("deployments", name, "monitoring", **asked)],
        refusal,
        deployment=history[0],
        asked=asked,
        models=[models.find(context, model_id) for model_id in list(served)[:20]],
        live=live,
        findings=live and sorted(concerns_of(live, None), key=lambda found: not found.is_grave),
        pictures=live and pictures(live),
        controls=OUTCOME_CONTROLS,
    )


@router.post("/outcomes")
@page_rules(Role.ADMIN)
async def record_outcomes(visit: Visitor, name: str) -> Response:
    async def use(upload: Upload, sent: dict[str, Any], call: curl.Call) -> Response:
        options = FileOptions.model_validate(sent)
        receipt = await pools.RECORDS.run(
            outcomes.record_file, visit.context, name, upload.file, options
        )
        return visit.page("outcomes.html", [call], deployment_name=name, receipt=receipt)

    return await visit.take_file(OUTCOME_CONTROLS, use, "deployments", name, "outcomes")
