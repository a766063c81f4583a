"""The form that scores one row, and shows what drove its probability."""

from typing import Any

from fastapi import APIRouter, Response

from service.api import pools
from service.console import applicants, curl
from service.console.forms import Posted, Values
from service.console.pages.batches import BATCH_CONTROLS
from service.console.visit import Visit, Visitor, page_rules
from service.errors import Invalid
from service.ml.features.encoder import NO_OPTIONS
from service.store.paging import Paging
from service.store.resources import BATCHES
from service.workflows import jobs, models
from service.workflows.keys import Role
from service.workflows.serving import scoring
from service.workflows.serving.model_cache import CachedModel

router = APIRouter(prefix="/ui/models/{model}/score", include_in_schema=False)


@router.get("")
@page_rules(Role.READ, Role.SCORE)
def scoring_form(visit: Visitor, model: str) -> Response:
    cached = visit.context.models.get(model)
    values = applicants.typical_values(cached.model.description.inputs)
    return _page(visit, cached, values, [curl.get("models", cached.id, "schema")])


@router.post("")
@page_rules(Role.SCORE)
async def score_row(visit: Visitor, model: str, form: Posted) -> Response:
    return await pools.EXPLAINING.run(_score, visit, model, form)


def _score(visit: Visit, model: str, form: Values) -> Response:
    context, cached = visit.context, visit.context.models.get(model)
    try:
        body = {"rows": [applicants.row_of(form, cached.model)]}
    except Invalid as error:
        return _page(visit, cached, form, [], error)
    calls = [curl.send("POST", "models", cached.id, "predict_proba", body=body)]
    encoded = scoring.from_json(context, cached.model, body["rows"], NO_OPTIONS)
    prediction, positive = scoring.predict(cached, encoded), cached.model.description.positive
    label = prediction["labels"][0] if positive is None else cached.model.classes[positive]
    try:
        explained, unexplained = scoring.explain(context, cached, encoded, label), None
        calls.append(curl.send("POST", "models", cached.id, "explain", body=body, label=label))
    except Invalid as error:
        explained, unexplained = None, error.detail
    result = {
        "label": label,
        "probabilities": dict(
            zip(cached.model.classes, prediction["probabilities"][0].tolist(), strict=True)
        ),
        "warnings": prediction["warnings"],
        "explained": explained,
        "unexplained": unexplained,
        "as_read": body["rows"][0],
    }
    return _page(visit, cached, form, calls, result=result)


def _page(
    visit: Visit,
    cached: CachedModel,
    values: Values,
    calls: list[curl.Call],
    error: Exception | None = None,
    result: dict[str, Any] | None = None,
) -> Response:
    batches = []
    if visit.may(Role.READ):
        batches = jobs.page(visit.context, BATCHES, Paging(5), None, model_id=cached.id).data
    return visit.page(
        "score.html",
        calls,
        error,
        model=models.find(visit.context, cached.id),
        features=cached.model.description.inputs.features,
        values=values,
        result=result,
        controls=BATCH_CONTROLS,
        batches=batches,
    )
