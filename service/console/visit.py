"""What every page is made with: its route's rules, who is asking, and the ways to answer."""

import base64
import json
import secrets
import zlib
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import BaseModel, ValidationError
from starlette.types import Scope

from service.api.bodies.uploads import Upload
from service.api.dependencies import context_of
from service.api.problems import Problem, as_problem, invalid_options
from service.api.route_rules import route_rules
from service.console import curl, forms
from service.console.curl import Call, address
from service.console.forms import Control
from service.console.rendering import render
from service.errors import Conflict, Invalid, NotFound, TooLarge
from service.workflows.keys import Caller, Role

Query = TypeVar("Query", bound=BaseModel)
# The refusals that a user can mend in the form that they sent.
MENDABLE = (Conflict, Invalid, NotFound, TooLarge, ValidationError)
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
SESSION_COOKIE, DONE_COOKIE = "woodlot_session", "woodlot_done"
MOST_COOKIE_BYTES = 3_500


class Done(NamedTuple):
    """What a form has just done, in words and as a command, for the page that follows it."""

    message: str
    command: str | None


class Visit:
    """One request for a page."""

    def __init__(self, request: Request) -> None:
        self.request, self.context = request, context_of(request)
        self.caller: Caller | None = request.scope.get("caller")
        self.root: str = request.scope.get("root_path", "")

    @property
    def key_id(self) -> str | None:
        return self.caller and self.caller.key_id

    @property
    def path_parts(self) -> list[str]:
        """The parts of the path that was asked for, after any root path."""
        parts: list[str] = self.request.scope["path"].removeprefix(self.root).split("/")[1:]
        return parts

    def may(self, role: str) -> bool:
        """Whether the caller may do what needs this role."""
        return self.caller is not None and self.caller.role in (Role.ADMIN, role)

    def ui(self, *parts: object, **query: Any) -> str:
        """The address of a page."""
        return self.root + address("ui", *parts, **query)

    def api(self, *parts: object, **query: Any) -> str:
        """The address of a report, plot or download, which the session's cookie also opens."""
        return self.root + address("v1", *parts, **query)

    @property
    def asked(self) -> dict[str, str]:
        """The query's parameters, without those that a form left blank."""
        return {name: text for name, text in self.request.query_params.items() if text.strip()}

    def query(self, schema: type[Query], **defaults: Any) -> Query:
        """Validates the query as the API would. Raises `Invalid`."""
        try:
            return schema.model_validate(defaults | self.asked)
        except ValidationError as error:
            raise invalid_options(error) from None

    def command(self, call: Call) -> str:
        """A call as this user would type it."""
        is_https = self.request.headers.get("x-forwarded-proto") == "https"
        origin = f"{'https' if is_https else 'http'}://{self.request.headers.get('host', '')}"
        return call.command(origin + self.root, needs_key=self.key_id is not None)

    def page(
        self,
        template: str,
        calls: Sequence[Call] = (),
        error: Exception | Problem | None = None,
        **facts: Any,
    ) -> Response:
        """Renders a page. `calls` get the same from the API, and `error` is a refusal to show."""
        if isinstance(error, ValidationError):
            error = invalid_options(error)
        problem = as_problem(error) if isinstance(error, Exception) else error
        text = render(
            template,
            visit=self,
            ui=self.ui,
            api=self.api,
            may=self.may,
            commands=list(map(self.command, calls)),
            done=self._done(),
            problem=problem,
            once=secrets.token_hex(16),
            **facts,
        )
        response = HTMLResponse(text, problem.status if problem else 200, HEADERS)
        if self.request.method == "POST":  # Unless a browser may keep it, Back shows an error.
            response.headers["Cache-Control"] = "private, no-cache"
        if DONE_COOKIE in self.request.cookies:
            self.set_cookie(response, DONE_COOKIE, "", 0)
        return response

    async def take_file(
        self,
        controls: Sequence[Control],
        use: Callable[[Upload, dict[str, Any], Call], Awaitable[Response]],
        *api_path: str,
        **api_options: str,
    ) -> Response:
        """Receives a form with a file, and answers with `use(upload, its options, the API's call)`.

        If that refuses the file, the page says why, in a form that sends it here again.
        """
        async with forms.posted_file(self.request, controls) as upload:
            sent = forms.filled(controls, upload.fields)
            call = curl.upload(upload.filename, *api_path, **api_options, **sent)
            try:
                return await use(upload, sent, call)
            except MENDABLE as error:
                form = {"controls": controls, "values": upload.fields}
                action = self.root + address(*self.path_parts)
                return self.page("refused_file.html", [call], error, action=action, **form)

    def redirect(self, to: str, message: str | None = None, call: Call | None = None) -> Response:
        """Leads on to another page, which says what was done."""
        response = RedirectResponse(to, 303, HEADERS)
        if message:
            # A cookie carries it, since in an address anyone could put a command of their own.
            packed = _packed(Done(message, call and self.command(call)))
            if len(packed) > MOST_COOKIE_BYTES:
                packed = _packed(Done(message, None))
            self.set_cookie(response, DONE_COOKIE, packed, 60)
        return response

    def set_cookie(self, response: Response, name: str, value: str, seconds: int) -> None:
        """Sets a cookie that scripts cannot read, and that other sites' forms do not send."""
        is_https = self.request.headers.get("origin", "").startswith("https:")
        path = self.root or "/"
        response.set_cookie(
            name, value, seconds, path=path, secure=is_https, httponly=True, samesite="lax"
        )

    def _done(self) -> Done | None:
        with suppress(KeyError, TypeError, ValueError, zlib.error):
            packed = bytes(base64.urlsafe_b64decode(self.request.cookies[DONE_COOKIE] + "=="))
            return Done(*json.loads(zlib.decompressobj().decompress(packed, 2**17)))
        return None


def _packed(done: Done) -> str:
    packed = zlib.compress(json.dumps(done, ensure_ascii=False).encode())
    return base64.urlsafe_b64encode(packed).decode().rstrip("=")


def _to_sign_in(visit: Visit) -> Response:
    """Leads to the sign-in page, which then leads back to the page that was wanted or left."""
    request = visit.request
    if request.method == "POST":
        back = urlsplit(request.headers.get("referer", "")).path.removeprefix(visit.root)
        message = "You were not signed in, so nothing was done."
        return visit.redirect(visit.ui("sign-in", next=back), message)
    back = f"{address(*visit.path_parts)}?{request.scope['query_string'].decode('latin-1')}"
    return visit.redirect(visit.ui("sign-in", next=back.removesuffix("?")))


def error_page(scope: Scope, problem: Problem) -> Response:
    """The page for a failure that no form can mend."""
    visit = Visit(Request(scope))
    return _to_sign_in(visit) if problem.status == 401 else visit.page("error.html", error=problem)


async def _visit(request: Request) -> Visit:
    return Visit(request)


Visitor = Annotated[Visit, Depends(_visit)]
page_rules = partial(route_rules, error_page=error_page)
