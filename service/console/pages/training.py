"""The form that trains a model: its target, event, columns and algorithm."""

from typing import Any

import numpy as np
from fastapi import APIRouter, Response

from service.api import pools
from service.api.schemas.models import ModelRequest
from service.console import curl, forms
from service.console.forms import Posted, Values
from service.console.visit import MENDABLE, Visit, Visitor, page_rules
from service.ml.algorithms import ALGORITHMS
from service.ml.algorithms.blend import BLEND
from service.ml.algorithms.scorecard import SCORECARD
from service.ml.features.column_kinds import is_protected
from service.ml.training.plan import is_odd_event
from service.ml.training.recipe import TrainingSetup, Validation
from service.workflows import datasets, models
from service.workflows.keys import Role
from service.workflows.views import Dataset

router = APIRouter(prefix="/ui/datasets/{dataset}/train", include_in_schema=False)

OFFERED = sorted(ALGORITHMS.values(), key=lambda a: (a is not BLEND, a is not SCORECARD))
PARAMS = {algorithm.name: forms.controls(algorithm.estimator.Params) for algorithm in OFFERED}
VALIDATION = forms.controls(Validation)
SETUP = forms.controls(
    TrainingSetup, ("target", "positive_class", "ignore", "include", "validation")
)


@router.get("")
@page_rules(Role.ADMIN)
async def training_form(visit: Visitor, dataset: str) -> Response:
    return await pools.DATASETS.run(_form, visit, dataset, Values(visit.asked))


def _form(visit: Visit, dataset: str, values: Values, refusal: Exception | None = None) -> Response:
    record, plan = datasets.get(visit.context, dataset), None
    try:
        if target := values.get("target"):
            plan = models.default_plan(visit.context, record, target)
    except MENDABLE as error:
        refusal = error
    counts, suggested = np.bincount(plan.labels if plan else []), None
    if plan and (event := plan.recipe.positive_class) is not None:
        suggested = None if is_odd_event(event, plan.classes, counts) else event
    return visit.page(
        "train.html",
        error=refusal,
        dataset=Dataset.of(record),
        values=values,
        plan=plan,
        class_counts=counts.tolist(),
        suggested=suggested,
        is_protected=is_protected,
        algorithms=OFFERED,
        params=PARAMS,
        validation=VALIDATION,
        setup=SETUP,
    )


@router.post("")
@page_rules(Role.ADMIN)
async def train_model(visit: Visitor, dataset: str, form: Posted) -> Response:
    return await pools.DATASETS.run(_train, visit, dataset, form)


def _train(visit: Visit, dataset: str, form: Values) -> Response:
    try:
        sent = _request(visit, dataset, form)
        request, key = ModelRequest.model_validate(sent), forms.once(visit.request, form)
        record = models.submit(visit.context, request.dataset, request.name, request.recipe, key)
    except MENDABLE as error:
        return _form(visit, dataset, form, error)
    call = curl.send("POST", "models", body=sent)
    return visit.redirect(visit.ui("models", record.id), "Training has been asked for.", call)


def _request(visit: Visit, dataset: str, form: Values) -> dict[str, Any]:
    """The body of the API's request, without what was left at its default."""
    record, target = datasets.get(visit.context, dataset), form.get("target", "")
    usual = [column.name for column in models.default_features(record, target)]
    ticked, algorithm = set(form.getlist("feature")), form.get("algorithm", "")
    request = {
        "dataset": record.id,
        "name": form.get("name", "").strip(),
        "target": target,
        "positive_class": form.get("positive_class"),
        "ignore": [name for name in usual if name not in ticked],
        "include": sorted(ticked.difference(usual)),
        "algorithm": algorithm,
        "params": forms.filled(PARAMS.get(algorithm, []), form, f"{algorithm}."),
        "validation": forms.filled(VALIDATION, form, "validation."),
    }
    return {name: value for name, value in request.items() if value} | forms.filled(SETUP, form)
