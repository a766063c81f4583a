"""Reads the `Idempotency-Key` header. `workflows.idempotency` implements its guarantees."""

from typing import IO, Annotated, Any

from fastapi import Header, Request
from pydantic import BaseModel, Field

from service.api.dependencies import key_id
from service.runtime.strict import pattern_in_words
from service.workflows.idempotency import IdempotencyKey

IdempotencyText = Annotated[
    str,
    Field(pattern=r"^[ -~]{1,255}$"),
    pattern_in_words("must have 1 to 255 printable ASCII characters"),
]
IdempotencyHeader = Annotated[
    IdempotencyText | None,
    Header(
        alias="Idempotency-Key",
        description="Makes the request safe to repeat: a repeat gets what the first one made. The "
        "same key with another request is refused. Default: none.",
    ),
]


# A stored fingerprint includes the request's defaults as they were in 0.1.0. So options added since
# count only when they are set, and a request retried across an upgrade still matches.
LATER_OPTIONS = ("population_rate",)
LATER_PARAMS = ("random_thresholds",)
FIRST_DEFAULTS: dict[str, dict[str, Any]] = {
    "random_forest": {"max_features": "sqrt", "max_samples": 1.0},
    "bagging": {"max_samples": 1.0},
}


def content_of(body: BaseModel) -> dict[str, Any]:
    """The body as the JSON values from which its fingerprint is computed."""
    content = body.model_dump(mode="json")
    if (params := getattr(body, "params", None)) is not None:
        sent, first = params.model_fields_set, FIRST_DEFAULTS.get(content["algorithm"], {})
        content["params"] = {
            name: value if name in sent else first.get(name, value)
            for name, value in content["params"].items()
            if name in sent or name not in LATER_PARAMS
        }
    return {k: v for k, v in content.items() if v is not None or k not in LATER_OPTIONS}


def key_for(
    request: Request, header: str | None, content: Any = None, file: IO[bytes] | None = None
) -> IdempotencyKey | None:
    """Bundles the header with the path, query, content and file that a retry must match.

    Returns None if the request has no `Idempotency-Key`.
    """
    if header is None:
        return None
    query = sorted(pair for pair in request.query_params.multi_items() if pair[0] != "wait")
    return IdempotencyKey(header, key_id(request), [request.url.path, query, content], file)
