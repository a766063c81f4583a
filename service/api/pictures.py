"""Helpers for the routes that return a plot or an HTML report."""

from collections.abc import Collection
from typing import Annotated, Any

from fastapi import Path, Response

from service.errors import NotFound, suggest

MEDIA_TYPES = {"png": "image/png", "svg": "image/svg+xml"}
NO_SCRIPTS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
}
# The OpenAPI `responses` of a route that returns a plot.
ANSWER: dict[int | str, dict[str, Any]] = {
    200: {
        "content": {
            kind: {"schema": {"type": "string", "format": "binary"}}
            for kind in MEDIA_TYPES.values()
        }
    }
}


def choice(description: str, choices: Collection[str]) -> Any:
    """Declares a path parameter that Swagger UI offers as a drop-down list."""
    return Path(
        description=description,
        json_schema_extra={"enum": list(choices)},
        openapi_examples={name: {"value": name} for name in list(choices)[:1]},
    )


def require_choice(value: str, choices: Collection[str], kind: str) -> str:
    """Returns `value` if it is one of the choices, or raises `NotFound` with a suggestion."""
    if value not in choices:
        detail = f"There is no {kind} {value[:100]!r}. {suggest(value, list(choices))}"
        raise NotFound(f"{kind}_not_found", detail)
    return value


def response(picture: bytes, kind: str) -> Response:
    """Serves an image in the format `kind`, with a header that forbids scripts in it."""
    return Response(picture, media_type=MEDIA_TYPES[kind], headers=NO_SCRIPTS)


Format = Annotated[str, choice("The kind of picture.", MEDIA_TYPES)]
