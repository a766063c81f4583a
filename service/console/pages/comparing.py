"""Pages that set two models side by side, and test the difference between them."""

from fastapi import APIRouter, Response

from service.api import pools
from service.api.schemas.evaluations import EvaluationRequest
from service.console import curl, forms
from service.console.forms import Posted
from service.console.visit import MENDABLE, Visit, Visitor, page_rules
from service.errors import Invalid
from service.store.paging import Paging
from service.store.resources import EVALUATIONS
from service.workflows import datasets, evaluations, jobs, models
from service.workflows.keys import Role
from service.workflows.results import Results

router = APIRouter(prefix="/ui", include_in_schema=False)


@router.get("/compare")
@page_rules(Role.READ)
def compare_models(visit: Visitor) -> Response:
    return _side_by_side(visit, visit.request.query_params.getlist("model"))


def _side_by_side(visit: Visit, references: list[str], error: Exception | None = None) -> Response:
    if len(set(references)) != 2:
        raise Invalid("invalid_request", "Tick exactly two models to compare.")
    pair = [Results(visit.context, reference) for reference in dict.fromkeys(references)]
    return visit.page(
        "compare.html",
        [curl.get("models", results.record.id, "metrics") for results in pair],
        error,
        pair=[(results.record, results.metrics, results.importance) for results in pair],
        own_dataset=datasets.get(visit.context, pair[0].record.dataset_id),
        datasets=datasets.page(visit.context, Paging(25)).data,
    )


@router.post("/evaluations")
@page_rules(Role.ADMIN)
async def test_difference(visit: Visitor, form: Posted) -> Response:
    def submit() -> Response:
        sent = {name: form.get(name, "") for name in EvaluationRequest.model_fields}
        model, against, key = sent["model"], sent["against"], forms.once(visit.request, form)
        try:
            record = evaluations.submit(visit.context, model, sent["dataset"], against, key)
        except MENDABLE as error:
            return _side_by_side(visit, [model, against], error)
        return visit.redirect(visit.ui("evaluations", record.id))

    return await pools.DATASETS.run(submit)


@router.get("/evaluations/{evaluation}")
@page_rules(Role.READ)
def show_evaluation(visit: Visitor, evaluation: str) -> Response:
    record = jobs.get(visit.context, EVALUATIONS, evaluation)
    sent = {"model": record.model_id, "dataset": record.dataset_id, "against": record.against_id}
    return visit.page(
        "evaluation.html",
        [curl.send("POST", "evaluations", body=sent), curl.get("evaluations", record.id)],
        evaluation=record,
        model=models.find(visit.context, record.model_id),
        against=record.against_id and models.find(visit.context, record.against_id),
    )
