"""Pages for choosing a deployment's model and cut-offs, and seeing their impact first."""

from typing import Any

from fastapi import APIRouter, Response

from service.api import pools
from service.api.schemas.datasets import Named
from service.console import curl, forms
from service.console.forms import Posted, Values
from service.console.visit import MENDABLE, Visit, Visitor, page_rules
from service.credit.fairness import Grouping
from service.credit.policy import Policy
from service.errors import Invalid, Refusal
from service.ml.evaluation.curves.inputs import CurveOptions
from service.ml.evaluation.curves.scores import Cutoffs
from service.store.leaderboards import ModelFilter
from service.store.paging import Paging
from service.store.records import StoredModel, StoredRevision
from service.workflows import datasets, deployments, leaderboards, models
from service.workflows.deployments import Promotion
from service.workflows.keys import Role
from service.workflows.promotion_checks import Objected
from service.workflows.results import Results

router = APIRouter(prefix="/ui", include_in_schema=False)

CUT_OFFS = {"approve_below": "Approve below", "decline_above": "Decline above"}


def _bad_class_input(model: StoredModel) -> str:
    """Each model has an input of its own, so that an answer for one never passes to another."""
    return f"bad_class.{model.id}"


def _policy_changes(values: Values, model: StoredModel) -> dict[str, Any]:
    policy: dict[str, Any] = {
        name: forms.probability(values.get(name, ""), label) for name, label in CUT_OFFS.items()
    }
    if policy["approve_below"] > policy["decline_above"]:
        detail = "\u201cApprove below\u201d must not be higher than \u201cDecline above\u201d."
        raise Invalid("invalid_request", detail)
    bad_class = values.get(_bad_class_input(model))
    return policy | ({"bad_class": bad_class} if bad_class else {})


def _choice(
    visit: Visit, model: str, current: StoredRevision | None, values: Values
) -> dict[str, Any]:
    """What a page shows beside the cut-offs: the bad class, and their effect on held-out rows."""
    results = Results(visit.context, model)
    record = results.record
    known = deployments.bad_class_for(visit.context, record.id, current)
    bad_class = values.get(_bad_class_input(record)) or known
    table = rates = why_no_rates = None
    try:
        if bad_class is not None:
            table = Cutoffs.model_validate_json(
                results.curve("cutoffs", CurveOptions(label=bad_class))
            )
            if all(values.get(name) for name in CUT_OFFS):
                policy = _policy_changes(values, record) | {"bad_class": bad_class}
                rates = results.rates_under(Policy.model_validate(policy))
    except Invalid as error:
        why_no_rates = error.detail
    return {
        "model": record,
        "values": values,
        "class_shares": results.class_shares,
        "bad_class": bad_class,
        "bad_class_input": None if current and known else _bad_class_input(record),
        "cutoffs": table,
        "rates": rates,
        "why_no_rates": why_no_rates,
    }


def _cutoffs_calls(choice: dict[str, Any]) -> list[curl.Call]:
    model, table = choice["model"].id, choice["cutoffs"]
    return [
        curl.get("models", model, "curves", "cutoffs", label=table.label)
        if table
        else curl.get("models", model)
    ]


@router.get("/models/{model}/deploy")
@page_rules(Role.ADMIN)
def deploying_form(visit: Visitor, model: str) -> Response:
    return _deploying_form(visit, model, Values(visit.asked))


def _deploying_form(
    visit: Visit, model: str, values: Values, error: Exception | None = None
) -> Response:
    choice = _choice(visit, model, None, values)
    return visit.page(
        "deploy.html",
        _cutoffs_calls(choice),
        error,
        may_force=isinstance(error, Objected),
        deployments=deployments.page(visit.context, Paging(20)).data,
        **choice,
    )


@router.post("/models/{model}/deploy")
@page_rules(Role.ADMIN)
def create_deployment(visit: Visitor, model: str, form: Posted) -> Response:
    record = models.find(visit.context, model)
    try:
        name = Named(name=form.get("name", "").strip()).name or ""
        sent = {"model": record.id, "policy": _policy_changes(form, record), **_remarks(form)}
        deployments.put(visit.context, name, Promotion.model_validate(sent), visit.key_id, seen=0)
    except MENDABLE as error:
        return _deploying_form(visit, model, form, error)
    call = curl.send("PUT", "deployments", name, body=sent)
    return visit.redirect(visit.ui("deployments", name), "The deployment is ready to decide.", call)


def _remarks(form: Values) -> dict[str, Any]:
    remarks = {"note": form.get("note", "").strip(), "force": "force" in form}
    return {name: value for name, value in remarks.items() if value}


@router.get("/deployments/{name}/change")
@page_rules(Role.ADMIN)
def changing_form(visit: Visitor, name: str) -> Response:
    return _changing_form(visit, deployments.get(visit.context, name), Values(visit.asked))


def _changing_form(
    visit: Visit, current: StoredRevision, asked: Values, error: Exception | None = None
) -> Response:
    present = {"model": current.model_id}
    if policy := current.policy:
        present |= {name: forms.as_percent(getattr(policy, name)) for name in CUT_OFFS}
    values = Values(present | dict(asked))
    choice, served = (
        _choice(visit, values["model"], current, values),
        models.find(visit.context, current.model_id),
    )
    rivals = ModelFilter(target=served.recipe.target, status="ready")
    return visit.page(
        "change.html",
        _cutoffs_calls(choice),
        error,
        deployment=current,
        served=served,
        boards=leaderboards.page(visit.context, Paging(10), rivals, top=10).data,
        **choice,
    )


@router.post("/deployments/{name}/impact")
@page_rules(Role.ADMIN)
async def measure_impact(visit: Visitor, name: str, form: Posted) -> Response:
    return await pools.DATASETS.run(_impact_page, visit, name, form)


def _impact_page(
    visit: Visit, name: str, form: Values, refusal: Exception | None = None
) -> Response:
    context, current = visit.context, deployments.get(visit.context, name)
    model = models.find(context, form.get("model", ""))
    try:
        changes = {"model": model.id, "policy": _policy_changes(form, model)}
    except Invalid as error:
        return _changing_form(visit, current, form, error)
    dataset, by = form.get("dataset") or None, form.get("by", "").strip() or None
    impact = why_no_impact = None
    try:
        impact = deployments.try_out(context, name, changes, dataset, Grouping(by=by))
    except Refusal as error:
        why_no_impact = error.detail
    sent = changes | {key: value for key, value in {"dataset": dataset, "by": by}.items() if value}
    return visit.page(
        "impact.html",
        [curl.send("POST", "deployments", name, "impact", body=sent)],
        refusal,
        deployment=current,
        served=models.find(context, current.model_id),
        model=model,
        policy=changes["policy"],
        values=form,
        kept=["model", *CUT_OFFS, _bad_class_input(model)],
        impact=impact,
        why_no_impact=why_no_impact,
        datasets=datasets.page(context, Paging(25)).data,
        may_force=isinstance(refusal, Objected),
    )


@router.post("/deployments/{name}/promote")
@page_rules(Role.ADMIN)
async def promote(visit: Visitor, name: str, form: Posted) -> Response:
    def apply() -> Response:
        model = models.find(visit.context, form.get("model", ""))
        try:
            sent = {"model": model.id, "policy": _policy_changes(form, model), **_remarks(form)}
            record = deployments.patch(
                visit.context, name, sent, visit.key_id, forms.revision_seen(form)
            )
        except MENDABLE as error:
            return _impact_page(visit, name, form, error)
        call = curl.send("PATCH", "deployments", name, body=sent)
        return visit.redirect(
            visit.ui("deployments", name), f"Revision {record.revision} is serving.", call
        )

    return await pools.DATASETS.run(apply)
