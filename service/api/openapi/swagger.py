"""Serves Swagger UI, with the plugin in `swagger.js`."""

from importlib.resources import files

import jinja2
from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from service.api.route_rules import PUBLIC, route_rules

router = APIRouter(include_in_schema=False)
_PAGE = jinja2.Template((files(__package__) / "swagger.html").read_text(), autoescape=True)
_SCRIPT = (files(__package__) / "swagger.js").read_text()


@router.get("/docs")
@route_rules(PUBLIC)
async def show_swagger_ui(request: Request) -> HTMLResponse:
    """The page of Swagger UI."""
    page = _PAGE.render(root=request.scope.get("root_path", ""), script=_SCRIPT)
    return HTMLResponse(page, headers={"Content-Security-Policy": "frame-ancestors 'none'"})
