"""Pages for making a decision, finding one, and giving a referral its final word."""

import json

from fastapi import APIRouter, Response

from service.api import pools
from service.api.bodies.size_limits import Limit
from service.api.schemas.decisions import Application, DecisionQuery, OverrideRequest
from service.console import applicants, curl, forms
from service.console.forms import Posted, Values
from service.console.pages.batches import RECORDING_CONTROLS
from service.console.visit import MENDABLE, Visit, Visitor, page_rules
from service.reading.values.texts import NameFinder
from service.store.decisions import Selection
from service.store.paging import Paging
from service.store.records import StoredDecision
from service.workflows import decisions, deployments
from service.workflows.decisions import Applied
from service.workflows.keys import Role
from service.workflows.views import DecisionRecord

router = APIRouter(prefix="/ui", include_in_schema=False)


@router.get("/decisions")
@page_rules(Role.READ)
async def list_decisions(visit: Visitor) -> Response:
    def page() -> Response:
        query = visit.query(DecisionQuery)
        return visit.page(
            "decisions.html",
            [curl.get("decisions", **visit.asked)],
            found=decisions.page(visit.context, query.paging, query.selection),
            query=query,
            deployments=deployments.page(visit.context, Paging(200)).data,
        )

    return await pools.RECORDS.run(page)


@router.get("/decisions/{decision}")
@page_rules(Role.READ)
def show_decision(visit: Visitor, decision: str) -> Response:
    record = decisions.get(visit.context, decision)
    return _decision_page(visit, record, curl.get("decisions", record.id))


def _decision_page(
    visit: Visit,
    record: StoredDecision,
    call: curl.Call,
    error: Exception | None = None,
    values: Values | None = None,
) -> Response:
    shown = DecisionRecord.of(record)
    fields = list(shown.applicant or ())
    finder = NameFinder(fields)
    # An applicant's fields may be spelled otherwise than the features that the reasons name.
    positions = [finder.find(reason["feature"]) for reason in shown.reasons]
    return visit.page(
        "decision.html",
        [call],
        error,
        decision=shown,
        reason_fields=[None if at is None else fields[at] for at in positions],
        values=values or {},
    )


@router.post("/decisions/{decision}/override")
@page_rules(Role.ADMIN)
def override_decision(visit: Visitor, decision: str, form: Posted) -> Response:
    """From a referral that was waiting, it leads on to the next one."""
    context, record = visit.context, decisions.get(visit.context, decision)
    sent = {
        name: text for name in OverrideRequest.model_fields if (text := form.get(name, "").strip())
    }
    call = curl.send("POST", "decisions", record.id, "override", body=sent)
    try:
        word = OverrideRequest.model_validate(sent)
        n_seen = forms.revision_seen(form)
        decisions.override(
            context, record.id, word.decision, word.note, word.by, visit.key_id, n_seen
        )
    except MENDABLE as error:
        return _decision_page(visit, decisions.get(context, record.id), call, error, form)
    message = f"{record.reference or record.id} is {word.decision}d."
    if record.decision != "refer" or record.override:
        return visit.redirect(visit.ui("decisions", record.id), message, call)
    waiting = Selection(record.deployment, waiting=True)
    for paging in (Paging(1, record.id), Paging(1)):
        for following in decisions.page(context, paging, waiting).data:
            return visit.redirect(
                visit.ui("decisions", following.id), f"{message} Here is the next referral.", call
            )
    return visit.redirect(visit.ui("decisions", record.id), f"{message} No referral is left.", call)


@router.get("/deployments/{name}/decide")
@page_rules(Role.SCORE)
def application_form(visit: Visitor, name: str) -> Response:
    return _application_form(visit, name, Values())


def _application_form(
    visit: Visit, name: str, values: Values, error: Exception | None = None
) -> Response:
    target = decisions.deployed(visit.context, name)
    schema = target.champion.model.description.inputs
    return visit.page(
        "decide.html",
        [curl.get("models", name, "schema")],
        error,
        deployment=deployments.get(visit.context, name),
        features=schema.features,
        other_fields=applicants.rule_fields(target.policy, schema),
        values=values,
        controls=RECORDING_CONTROLS,
    )


@router.post("/deployments/{name}/decide")
@page_rules(Role.SCORE)
def decide(visit: Visitor, name: str, form: Posted) -> Response:
    context, target = visit.context, decisions.deployed(visit.context, name)
    model = target.champion.model
    other_fields = applicants.rule_fields(target.policy, model.description.inputs)
    try:
        applicant = applicants.row_of(form, model, other_fields)
        sent = {"reference": form.get("own_reference", "").strip() or None, "applicant": applicant}
        Limit.of(context.settings, "max_applicant_bytes").check(len(json.dumps(sent)))
        reference, key = Application.model_validate(sent).reference, forms.once(visit.request, form)
        record = decisions.decide(context, name, Applied(reference, applicant, visit.key_id, key))
    except MENDABLE as error:
        return _application_form(visit, name, form, error)
    call = curl.send("POST", "deployments", name, "decisions", body=sent)
    if not visit.may(Role.READ):  # A `score` key may see the answer, but not look it up again.
        return _decision_page(visit, record, call)
    return visit.redirect(visit.ui("decisions", record.id), "The decision is recorded.", call)
