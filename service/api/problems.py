"""Turns every failure into an RFC 9457 problem document."""

import logging
import re
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from service import errors
from service.api.protocols.inference import InferenceError
from service.api.protocols.mlflow import MlflowError
from service.errors import Fault, Refusal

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
_MLFLOW_PATH = re.compile("/ping|/health|/version|(/v1/models/[^/]+)?/invocations")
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


def documented(*kinds: type[Refusal]) -> dict[int | str, dict[str, Any]]:
    """The `responses` of a route that can refuse in these ways."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {STATUSES[k][0]: {"description": STATUSES[k][1], "content": content} for k in kinds}


def problem(status: int, code: str, detail: str, faults: list[Fault] | None = None) -> Response:
    title = HTTPStatus(status).phrase
    body = Problem(title=title, status=status, code=code, detail=detail, errors=faults or [])
    return Response(orjson.dumps(body.model_dump()), status, HEADERS.get(status), MEDIA_TYPE)


def refusal_response(refusal: Refusal) -> Response:
    status = next(STATUSES[kind][0] for kind in type(refusal).__mro__ if kind in STATUSES)
    return problem(status, refusal.code, refusal.detail, refusal.faults)


def _describe(found: list[Any]) -> errors.Invalid:
    """Never repeats the input, which may be private, huge or not valid JSON."""
    complaints: dict[str, list[str]] = {}
    for error in found[:20]:
        # pydantic names the branches of a union in the path; users know only the fields.
        path = [str(part)[:100] for part in error["loc"] if not _is_branch(part)]
        message = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if error["type"] == "extra_forbidden":
            message = "is not a known option; /docs lists them"
        elif error["type"] == "missing":
            message = "is required"
        complaints.setdefault(".".join(path[1:] if len(path) > 1 else path), []).append(message)
    faults: list[Fault] = [
        {"message": f"`{where}`: {', or '.join(dict.fromkeys(messages)).rstrip('.')}"}
        for where, messages in complaints.items()
    ]
    for fault in faults:
        fault["message"] += "" if fault["message"].endswith("?") else "."
    return errors.Invalid("invalid_request", " ".join(f["message"] for f in faults[:5]), faults)


def _is_branch(part: object) -> bool:
    return isinstance(part, str) and ("[" in part or part.startswith("constrained-"))


def error_form(path: str) -> type[MlflowError] | type[InferenceError] | None:
    """The protocols have their own forms of error, and call wrong input a 400."""
    if path.startswith("/v2"):
        return InferenceError
    return MlflowError if _MLFLOW_PATH.fullmatch(path) else None


def response_to(request: Request, error: Exception) -> Response:
    response = _as_problem(error)
    if (
        form := error_form(request.scope["path"].removeprefix(request.scope.get("root_path", "")))
    ) is None:
        return response
    status = 400 if response.status_code == 422 else response.status_code
    body = form.of(status, orjson.loads(response.body)["detail"]).model_dump_json()
    return Response(body, status, HEADERS.get(status), "application/json")


def _as_problem(error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = _describe(list(error.errors()))
    if refusal := errors.as_refusal(error):
        if isinstance(refusal, errors.Unavailable) and refusal.__cause__:
            cause = getattr(refusal.__cause__, "orig", refusal.__cause__)
            log.warning(refusal.code, extra={"error": type(cause).__name__})
        return refusal_response(refusal)
    if isinstance(error, HTTPException):
        code = HTTPStatus(error.status_code).name.lower()
        response = problem(error.status_code, code, f"{error.detail.rstrip('.')}. See /docs.")
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, ClientDisconnect):
        return problem(400, "incomplete_request", "The client left before it had sent the body.")
    log.error("request_failed", exc_info=error)
    return problem(500, "internal_error", "Something unexpected failed: see the server's log.")


def invalid_options(error: ValidationError) -> errors.Invalid:
    return _describe([found | {"loc": ("body", *found["loc"])} for found in error.errors()])


def install(app: FastAPI) -> None:
    async def handle(request: Request, error: Exception) -> Response:
        return response_to(request, error)

    for kind in (
        Refusal,
        RequestValidationError,
        HTTPException,
        ClientDisconnect,
        OSError,
        Exception,
    ):
        app.add_exception_handler(kind, handle)
