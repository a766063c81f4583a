"""The `Idempotency-Key` header. `workflows.idempotency` does all that it promises."""

from typing import IO, Annotated, Any

from fastapi import Header, Request
from pydantic import BaseModel

from service.api.dependencies import key_id
from service.workflows.idempotency import IdempotencyKey

IdempotencyHeader = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        pattern=r"^[ -~]{1,255}$",
        description="Makes the request safe to repeat: a repeat gets what the first one made. The "
        "same key with another request is refused. Default: none.",
    ),
]


# A stored fingerprint covers a request's defaults as 0.1.0 had them. Later options count only when
# they are given, so that a request repeated across an upgrade is still the same request.
LATER_OPTIONS = ("population_rate",)


def content_of(body: BaseModel) -> dict[str, Any]:
    content = body.model_dump(mode="json")
    return {k: v for k, v in content.items() if v is not None or k not in LATER_OPTIONS}


def key_for(
    request: Request, header: str | None, content: Any = None, file: IO[bytes] | None = None
) -> IdempotencyKey | None:
    """The key, if one was sent, with the path, query, content and file that a repeat must match."""
    if header is None:
        return None
    query = sorted(pair for pair in request.query_params.multi_items() if pair[0] != "wait")
    return IdempotencyKey(header, key_id(request), [request.url.path, query, content], file)
