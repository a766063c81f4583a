"""Turns every failure into an RFC 9457 problem document."""

import logging
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Scope

from service import errors
from service.errors import Fault, Refusal, Remedy

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
STATUSES: dict[type[Refusal], tuple[int, str]] = {
    errors.Unauthenticated: (401, "A key is needed, and no valid one was sent."),
    errors.Forbidden: (403, "This caller may not do that."),
    errors.NotFound: (404, "Nothing has that id or name."),
    errors.Conflict: (409, "Not ready, in use, or the name is taken."),
    errors.TooLarge: (413, "Past a stated limit."),
    errors.Invalid: (422, "The input is wrong or ambiguous."),
    errors.Unavailable: (503, "The database cannot be reached. Try again."),
    errors.Overloaded: (429, "Too much is waiting. Try again after `Retry-After`."),
    errors.StorageFull: (507, "The disk is full."),
}
HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "10"},
    503: {"Retry-After": "5"},
}


class Problem(BaseModel):
    """What went wrong, as RFC 9457 describes."""

    type: str = Field("about:blank", description="Always `about:blank`: `code` tells the kind.")
    title: str = Field(description="The name of the HTTP status.")
    status: int = Field(description="The HTTP status.")
    code: str = Field(description="A stable name for this kind of problem.")
    detail: str = Field(description="The cause, and how to mend it.")
    errors: list[Fault] = Field([], description="The places that are wrong, where that applies.")
    remedies: list[Remedy] = Field([], description="For a refused file: the ways to settle it.")


def documented(*kinds: type[Refusal]) -> dict[int | str, dict[str, Any]]:
    """The OpenAPI `responses` of a route that can raise these kinds of refusal."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {STATUSES[k][0]: {"description": STATUSES[k][1], "content": content} for k in kinds}


def problem(status: int, code: str, detail: str, faults: Sequence[Fault] = ()) -> Problem:
    """Builds a problem document, titled with the standard phrase for its status."""
    title = HTTPStatus(status).phrase
    return Problem(title=title, status=status, code=code, detail=detail, errors=list(faults))


def problem_response(body: Problem) -> Response:
    """Serialises a problem document, with any headers that its status calls for."""
    return Response(
        orjson.dumps(body.model_dump()), body.status, HEADERS.get(body.status), MEDIA_TYPE
    )


def _describe(validation_errors: list[Any]) -> errors.Invalid:
    """Summarises pydantic's errors as one refusal, with a fault for each field.

    It never repeats the input, which may be private, huge or not valid JSON.
    """
    complaints: dict[str, list[str]] = {}
    for error in validation_errors[:20]:
        # pydantic names the branches of a union in the path; users know only the fields.
        path = [str(part)[:100] for part in error["loc"] if not _is_union_branch(part)]
        message = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if error["type"] == "extra_forbidden":
            message = "is not a known option; /docs lists them"
        elif error["type"] == "missing":
            message = "is required"
        complaints.setdefault(".".join(path[1:] if len(path) > 1 else path), []).append(message)
    faults: list[Fault] = [
        {"message": f"`{field_path}`: {', or '.join(dict.fromkeys(messages)).rstrip('.')}"}
        for field_path, messages in complaints.items()
    ]
    for fault in faults:
        fault["message"] += "" if fault["message"].endswith("?") else "."
    return errors.Invalid("invalid_request", " ".join(f["message"] for f in faults[:5]), faults)


def _is_union_branch(part: object) -> bool:
    return isinstance(part, str) and ("[" in part or part.startswith("constrained-"))


def response_to(error: Exception, scope: Scope) -> Response:
    """The response to any exception, in the error format that the request's route declares."""
    body, rules = as_problem(error), scope["rules"]
    if rules.error_page:
        response: Response = rules.error_page(scope, body)
    elif rules.error_form is None:
        response = problem_response(body)
    else:
        # The other protocols report invalid input as 400.
        status = 400 if body.status == 422 else body.status
        content = rules.error_form.of(status, body.detail).model_dump_json()
        response = Response(content, status, HEADERS.get(status), "application/json")
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    return response


def as_problem(error: Exception) -> Problem:
    """Describes any exception. One that is not a refusal is logged, and its text is kept back."""
    if isinstance(error, RequestValidationError):
        error = _describe(list(error.errors()))
    if refusal := errors.as_refusal(error):
        if isinstance(refusal, errors.Unavailable) and refusal.__cause__:
            cause = getattr(refusal.__cause__, "orig", refusal.__cause__)
            log.warning(refusal.code, extra={"error": type(cause).__name__})
        status = next(STATUSES[kind][0] for kind in type(refusal).__mro__ if kind in STATUSES)
        body = problem(status, refusal.code, refusal.detail, refusal.faults)
        return body.model_copy(update={"remedies": refusal.remedies})
    if isinstance(error, HTTPException):
        code = HTTPStatus(error.status_code).name.lower()
        return problem(error.status_code, code, f"{error.detail.rstrip('.')}. See /docs.")
    if isinstance(error, ClientDisconnect):
        return problem(400, "incomplete_request", "The client left before it had sent the body.")
    log.error("request_failed", exc_info=error)
    return problem(500, "internal_error", "Something unexpected failed: see the server's log.")


def invalid_options(error: ValidationError) -> errors.Invalid:
    """Converts an error from validating input by hand into the usual refusal."""
    return _describe([entry | {"loc": ("body", *entry["loc"])} for entry in error.errors()])


def install(app: FastAPI) -> None:
    """Registers the exception handlers that send every failure through `response_to`."""

    async def handle(request: Request, error: Exception) -> Response:
        return response_to(error, request.scope)

    for kind in (
        Refusal,
        RequestValidationError,
        HTTPException,
        ClientDisconnect,
        OSError,
        Exception,
    ):
        app.add_exception_handler(kind, handle)
