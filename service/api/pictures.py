"""What the routes that answer with a picture or a page share."""

from collections.abc import Collection
from typing import Annotated, Any

from fastapi import Path, Response

from service.errors import NotFound, suggest

MEDIA_TYPES = {"svg": "image/svg+xml", "png": "image/png"}
NO_SCRIPTS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
}
ANSWER: dict[int | str, dict[str, Any]] = {
    200: {
        "content": {
            kind: {"schema": {"type": "string", "format": "binary"}}
            for kind in MEDIA_TYPES.values()
        }
    }
}


def choice(description: str, choices: Collection[str]) -> Any:
    """A part of the path that Swagger UI offers as a list."""
    return Path(
        description=description,
        json_schema_extra={"enum": list(choices)},
        openapi_examples={name: {"value": name} for name in list(choices)[:1]},
    )


def known(given: str, choices: Collection[str], kind: str) -> str:
    if given not in choices:
        detail = f"There is no {kind} {given[:100]!r}. {suggest(given, list(choices))}"
        raise NotFound(f"{kind}_not_found", detail)
    return given


def response(picture: bytes, kind: str) -> Response:
    return Response(picture, media_type=MEDIA_TYPES[kind], headers=NO_SCRIPTS)


Format = Annotated[str, choice("The kind of picture.", MEDIA_TYPES)]
