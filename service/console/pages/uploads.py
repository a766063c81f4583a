"""Tells a page's script how far the server has come with a file that the page has sent.

An upload is one request, so the script names it in `X-Request-ID` and asks by that id meanwhile.
Only the process that has the file knows. Any other answers null, and the bar then shows no share.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse

from service.console.visit import HEADERS, Visit, page_rules
from service.runtime.progress import Progress
from service.workflows.keys import Role

router = APIRouter(prefix="/ui/uploads", include_in_schema=False)

_shares_done: dict[str, float] = {}  # By request id.


@contextmanager
def watched(visit: Visit) -> Iterator[Progress]:
    """The `Progress` of the work on this visit's file."""
    request_id = visit.request.scope["request_id"]
    try:
        yield partial(_shares_done.__setitem__, request_id)
    finally:
        _shares_done.pop(request_id, None)


@router.get("/{request_id}")
@page_rules(Role.ADMIN)
async def show_share_done(request_id: str) -> Response:
    return JSONResponse(_shares_done.get(request_id), headers=HEADERS)
