"""Builds a form's controls from a request's schema, and reads the filled form back as JSON.

So a new option or algorithm needs no new page, and the API's own validation judges every value.
"""

import hashlib
import json
import re
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from decimal import Decimal, InvalidOperation
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import parse_qsl

from fastapi import Depends, Request
from pydantic import BaseModel
from starlette.datastructures import ImmutableMultiDict

from service.api.bodies.json_parsing import parse_exact_json
from service.api.bodies.size_limits import Limit, limited
from service.api.bodies.uploads import Upload, received_file
from service.api.dependencies import context_of, key_id
from service.errors import Invalid
from service.workflows.idempotency import IdempotencyKey

Values = ImmutableMultiDict[str, str]
_HOW_TO_REPEAT = re.compile(r" Repeat the option[^.]*\.")  # In a form, each has a line instead.


class Control(NamedTuple):
    """The input for one field of a request. Left blank, it gives the field's default."""

    name: str
    help: str
    reading: Literal["text", "lines", "json"]  # How what is typed becomes the field's value.
    choices: Sequence[str]  # Empty unless the field takes nothing else.
    default: str

    def value_of(self, typed: str) -> Any:
        """What was typed, as JSON. Text that is not JSON stays text, for validation to judge."""
        if self.reading == "lines":
            return [line.strip() for line in typed.splitlines() if line.strip()]
        try:
            return parse_exact_json(typed.encode()) if self.reading == "json" else typed
        except Invalid:
            return typed.strip()


@cache
def _controls(request: type[BaseModel]) -> list[Control]:
    properties = request.model_json_schema()["properties"]
    return [_control(name, schema) for name, schema in properties.items()]


def _control(name: str, schema: dict[str, Any]) -> Control:
    branches = [branch for branch in schema.get("anyOf", [schema]) if branch.get("type") != "null"]
    types, first = {branch.get("type") for branch in branches}, branches[0]
    reading: Any = "text" if types == {"string"} else "json"
    if types == {"array"} and first["items"].get("type") == "string":
        reading = "lines"
    choices = ["true", "false"] if types == {"boolean"} else first.get("enum", [])
    default = schema.get("default")
    shown = default if isinstance(default, str) else json.dumps(default)
    return Control(
        name,
        _HOW_TO_REPEAT.sub("", schema.get("description", "")),
        reading,
        choices if len(branches) == 1 else [],
        "" if default in (None, [], {}) else shown,
    )


def controls(request: type[BaseModel], without: Collection[str] = ()) -> list[Control]:
    """A control for each of a request's fields, but for those named."""
    return [control for control in _controls(request) if control.name not in without]


def filled(shown: Iterable[Control], values: Mapping[str, str], prefix: str = "") -> dict[str, Any]:
    """The value of each control that is not blank. In the form, their names have this prefix."""
    typed = ((control, values.get(prefix + control.name, "")) for control in shown)
    return {control.name: control.value_of(text) for control, text in typed if text.strip()}


def probability(percent: str, label: str) -> float:
    """Reads a percentage, exactly. It is at most 100, so a comma can only be a decimal mark."""
    try:
        number = Decimal(percent.strip().removesuffix("%").replace(",", "."))
        if 0 <= number <= 100:
            return float(number / 100)
    except InvalidOperation:
        pass
    raise Invalid("invalid_request", f"\u201c{label}\u201d must be a percentage, from 0 to 100.")


def as_percent(share: float) -> str:
    """The text that `probability` reads as exactly this number."""
    return f"{(Decimal(repr(share)) * 100).normalize():f}"


def revision_seen(form: Values) -> int:
    """What the form's page showed: a deployment's revision, or a decision's count of overrides."""
    if not (seen := form.get("seen", "")).isdecimal() or len(seen) > 9:
        raise Invalid("invalid_request", "The form does not say which revision it changes.")
    return int(seen)


def once(request: Request, values: Values) -> IdempotencyKey | None:
    """Makes a form that is sent twice, as by a reload, create one thing.

    The form's random `once` is part of the hash and is not stored, so the key tells nothing.
    """
    if not values.get("once"):
        return None
    digest = hashlib.sha256(json.dumps([request.url.path, values.multi_items()]).encode())
    return IdempotencyKey(f"console {digest.hexdigest()}", key_id(request), None)


async def _posted(request: Request) -> Values:
    limit = Limit.of(context_of(request).settings, "max_request_bytes")
    body = b"".join([piece async for piece in limited(request, limit)])
    return Values(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))


@asynccontextmanager
async def posted_file(request: Request, shown: Sequence[Control]) -> AsyncIterator[Upload]:
    """Receives a form with a file. If a remedy's button sent it, that remedy's options are set."""
    names = [control.name for control in shown]
    async with received_file(request, "remedy", *names) as upload:
        remedy = dict(parse_qsl(upload.fields.pop("remedy", "")))
        yield upload._replace(fields=upload.fields | remedy)


Posted = Annotated[Values, Depends(_posted)]
