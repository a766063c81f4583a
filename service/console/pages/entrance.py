"""The first page, signing in and out, and the static files."""

import logging

from fastapi import APIRouter, Response

from service.api.route_rules import PUBLIC, route_rules
from service.console import curl
from service.console.forms import Posted
from service.console.pages.datasets import UPLOAD_CONTROLS
from service.console.rendering import STATIC_FILES, static_file
from service.console.visit import SESSION_COOKIE, Visit, Visitor, page_rules
from service.errors import NotFound, Unauthenticated
from service.store.leaderboards import ModelFilter
from service.store.paging import Paging
from service.workflows import datasets, deployments, leaderboards, sessions
from service.workflows.keys import Role

router = APIRouter(include_in_schema=False)

LATEST = Paging(5)


@router.get("/")
@route_rules(PUBLIC)
async def lead_to_console(visit: Visitor) -> Response:
    return visit.redirect(visit.ui())


@router.get("/ui")
@router.get("/ui/")
@page_rules(Role.READ, Role.SCORE)
def home(visit: Visitor) -> Response:
    """What to do first, or the latest work. A `score` key may list nothing, and so gives a name."""
    if model := visit.asked.get("model"):
        return visit.redirect(visit.ui("models", model.strip(), "score"))
    if deployment := visit.asked.get("deployment"):
        return visit.redirect(visit.ui("deployments", deployment.strip(), "decide"))
    if not visit.may(Role.READ):
        return visit.page("open_by_name.html")
    return visit.page(
        "home.html",
        [
            curl.get(name, limit=LATEST.limit)
            for name in ("datasets", "leaderboards", "deployments")
        ],
        datasets=datasets.page(visit.context, LATEST).data,
        boards=leaderboards.page(visit.context, LATEST, ModelFilter(), top=1).data,
        deployments=deployments.page(visit.context, LATEST).data,
        controls=UPLOAD_CONTROLS,
    )


def _onward(visit: Visit, path: str | None) -> str:
    """Where to go after signing in. It is only ever a page or a download of this service."""
    return visit.root + path if path and path.startswith(("/ui/", "/v1/")) else visit.ui()


@router.get("/ui/sign-in")
@page_rules(PUBLIC)
def sign_in_form(visit: Visitor) -> Response:
    visit.context.keyring.refresh()  # Only the fast lane keeps its keys current.
    if not visit.context.keyring.is_locked:
        return visit.redirect(_onward(visit, visit.asked.get("next")))
    return visit.page("sign_in.html", next=visit.asked.get("next", ""))


@router.post("/ui/sign-in")
@page_rules(PUBLIC)
def sign_in(visit: Visitor, form: Posted) -> Response:
    try:
        token = sessions.sign_in(visit.context, form.get("key", ""))
    except Unauthenticated as error:
        return visit.page("sign_in.html", error=error, next=form.get("next", ""))
    response = visit.redirect(_onward(visit, form.get("next")))
    visit.set_cookie(response, SESSION_COOKIE, token, int(sessions.LIFETIME.total_seconds()))
    return response


@router.post("/ui/sign-out")
@page_rules(PUBLIC)
def sign_out(visit: Visitor) -> Response:
    sessions.sign_out(visit.context, visit.request.cookies.get(SESSION_COOKIE, ""))
    response = visit.redirect(visit.ui("sign-in"), "You are signed out.")
    visit.set_cookie(response, SESSION_COOKIE, "", 0)
    response.headers["Clear-Site-Data"] = '"cache", "storage"'  # Swagger UI's copy of a key too.
    return response


@router.get("/ui/static/{name}")
@page_rules(PUBLIC, log_level=logging.DEBUG)
async def get_static_file(name: str) -> Response:
    if name not in STATIC_FILES:
        raise NotFound("not_found", "There is no such file.")
    headers = {"Cache-Control": "max-age=31536000, immutable"}
    return Response(static_file(name), headers=headers, media_type=STATIC_FILES[name][1])
