"""Turns an `Idempotency-Key` and the request that it came with into a ticket."""

import hashlib
import json
from typing import IO, Annotated, Any

from fastapi import Header, Request
from pydantic import BaseModel

from service.store.tickets import Ticket

IdempotencyKey = Annotated[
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


def key_id(request: Request) -> str | None:
    return request.scope["caller"].key_id  # type: ignore[no-any-return]


def ticket_for(
    request: Request, key: str | None, content: Any = None, file: IO[bytes] | None = None
) -> Ticket | None:
    if key is None:
        return None
    query = sorted(pair for pair in request.query_params.multi_items() if pair[0] != "wait")
    digest = hashlib.sha256(json.dumps([request.url.path, query, content], sort_keys=True).encode())
    if file is not None:
        file.seek(0)
        hashlib.file_digest(file, lambda: digest)  # type: ignore[call-overload]
    return Ticket(key_id(request) or "", key, digest.hexdigest())
