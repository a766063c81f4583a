"""The list of deployments, and a deployment's page with its history and rollback."""

from fastapi import APIRouter, Response

from service.api.schemas.deployments import DeploymentPatch, DeploymentQuery
from service.console import curl, forms
from service.console.forms import Posted
from service.console.rendering import title_of
from service.console.visit import MENDABLE, Visit, Visitor, page_rules
from service.store.decisions import Selection
from service.store.paging import Paging
from service.store.resources import MODELS
from service.workflows import decisions, deployments, jobs
from service.workflows.keys import Role

router = APIRouter(prefix="/ui/deployments", include_in_schema=False)

HISTORY_SHOWN = 50


def _titles(visit: Visit, model_ids: list[str]) -> dict[str, str]:
    return {id_: title_of(jobs.get(visit.context, MODELS, id_)) for id_ in set(model_ids)}


@router.get("")
@page_rules(Role.READ)
def list_deployments(visit: Visitor) -> Response:
    query = visit.query(DeploymentQuery, limit=25)
    found = deployments.page(visit.context, query.paging, query.search)
    titles = _titles(visit, [revision.model_id for revision in found.data])
    calls = [curl.get("deployments", **visit.asked)]
    return visit.page("deployments.html", calls, found=found, model_names=titles)


@router.get("/{name}")
@page_rules(Role.READ)
def show_deployment(visit: Visitor, name: str) -> Response:
    return _page(visit, name)


def _page(visit: Visit, name: str, error: Exception | None = None) -> Response:
    history = deployments.history(visit.context, name)
    current = history[0]
    earlier = next((r for r in history if r.revision == current.previous), None)
    named = [r.model_id for r in [*history[:HISTORY_SHOWN], earlier] if r]
    return visit.page(
        "deployment.html",
        [curl.get("deployments", name), curl.get("deployments", name, "revisions")],
        error,
        deployment=current,
        earlier=earlier,
        history=history,
        model=jobs.get(visit.context, MODELS, current.model_id),
        model_names=_titles(visit, [*named, *filter(None, [current.challenger_id])]),
        is_waiting=bool(
            decisions.page(visit.context, Paging(1), Selection(name, waiting=True)).data
        ),
    )


@router.post("/{name}/rollback")
@page_rules(Role.ADMIN)
def roll_back(visit: Visitor, name: str, form: Posted) -> Response:
    try:
        note = DeploymentPatch(note=form.get("note", "").strip() or None).note
        seen = forms.revision_seen(form)
        record = deployments.roll_back(visit.context, name, visit.key_id, None, note, seen)
    except MENDABLE as error:
        return _page(visit, name, error)
    message = f"Revision {record.revision} is serving, as revision {record.restores} did."
    call = curl.send("POST", "deployments", name, "rollback", note=note)
    return visit.redirect(visit.ui("deployments", name), message, call)


@router.post("/{name}/delete")
@page_rules(Role.ADMIN)
def delete_deployment(visit: Visitor, name: str) -> Response:
    deployments.delete(visit.context, name)
    call = curl.send("DELETE", "deployments", name)
    return visit.redirect(visit.ui("deployments"), "The deployment is deleted.", call)
