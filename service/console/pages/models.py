"""The leaderboards, and a model's page with its plots."""

from typing import Any

from fastapi import APIRouter, Response

from service.api import pools
from service.api.bodies.uploads import Upload
from service.api.schemas.models import ImportQuery, LeaderboardQuery
from service.console import curl, forms
from service.console.visit import Visitor, page_rules
from service.ml.algorithms import ALGORITHMS
from service.store.paging import Paging
from service.store.resources import MODELS
from service.workflows import bundles, datasets, jobs, leaderboards, models
from service.workflows.keys import Role
from service.workflows.results import Results

router = APIRouter(prefix="/ui/models", include_in_schema=False)

IMPORT_CONTROLS = forms.controls(ImportQuery)
RANKS_A_PAGE = 50


@router.get("")
@page_rules(Role.READ)
def list_models(visit: Visitor) -> Response:
    """The top of several leaderboards or, given a dataset and a target, a long page of one."""
    is_one = {"dataset", "target"} <= visit.asked.keys()
    query = visit.query(LeaderboardQuery, **({"top": RANKS_A_PAGE} if is_one else {}))
    found = leaderboards.page(visit.context, query.paging, query.chosen, query.top, query.skip)
    return visit.page(
        "models.html",
        [curl.get("leaderboards", **query.model_dump(exclude_unset=True))],
        found=found,
        query=query,
        is_one=is_one,
        under_way=[
            model
            for status in ("running", "queued")
            for model in jobs.page(visit.context, MODELS, Paging(5), status).data
        ],
        algorithms=list(ALGORITHMS),
        controls=IMPORT_CONTROLS,
    )


@router.post("")
@page_rules(Role.ADMIN)
async def import_model(visit: Visitor) -> Response:
    async def use(upload: Upload, sent: dict[str, Any], call: curl.Call) -> Response:
        name = ImportQuery.model_validate(sent).name
        record = await pools.LARGE_FILES.run(bundles.add, visit.context, upload.file, name, None)
        return visit.redirect(visit.ui("models", record.id), "The model is imported.", call)

    return await visit.take_file(IMPORT_CONTROLS, use, "models", "import")


@router.get("/{model}")
@page_rules(Role.READ)
def show_model(visit: Visitor, model: str) -> Response:
    record = models.find(visit.context, model)
    calls = [curl.send("POST", "models", body=models.request_of(record))]
    dataset = datasets.get(visit.context, record.dataset_id)
    if record.status != "ready":
        calls.append(curl.get("models", record.id, wait=60))
        return visit.page("model_training.html", calls, model=record, dataset=dataset)
    results = Results(visit.context, record.id)
    return visit.page(
        "model.html",
        [curl.get("models", record.id, part) for part in ("metrics", "importance")] + calls,
        model=record,
        dataset=dataset,
        metrics=results.metrics,
        importance=results.importance,
        scorecard=results.scorecard_to_show(),
    )


@router.get("/{model}/plots")
@page_rules(Role.READ)
async def show_plots(visit: Visitor, model: str) -> Response:
    def page() -> Response:
        results = Results(visit.context, model)
        calls = [
            curl.get("models", results.record.id, *end)
            for end in (("plots", "roc.png"), ("curves", "roc"))
        ]
        return visit.page("plots.html", calls, model=results.record, plots=results.drawable_plots())

    return await pools.RESULTS.run_by_key(("plots", model), page)


@router.post("/{model}/cancel")
@page_rules(Role.ADMIN)
def cancel_model(visit: Visitor, model: str) -> Response:
    record = jobs.cancel(visit.context, MODELS, model)
    call = curl.send("POST", "models", record.id, "cancel")
    return visit.redirect(visit.ui("models", record.id), "Training is stopped.", call)


@router.post("/{model}/delete")
@page_rules(Role.ADMIN)
def delete_model(visit: Visitor, model: str) -> Response:
    models.delete(visit.context, model)
    call = curl.send("DELETE", "models", model)
    return visit.redirect(visit.ui("models"), "The model is deleted.", call)
