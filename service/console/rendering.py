"""The console's templates, with the filters that they use, and its two static files."""

import base64
import hashlib
import json
from datetime import datetime
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from service.console.applicants import in_own_notation
from service.reports.names import in_words
from service.reports.page import STYLESHEET, environment

SCRIPT = "console.js"
STATIC_FILES = {
    STYLESHEET: (files("service.reports") / "templates" / STYLESHEET, "text/css"),
    SCRIPT: (files("service.console") / SCRIPT, "text/javascript"),
}


@cache
def static_file(name: str) -> bytes:
    """The content of one of `STATIC_FILES`."""
    return STATIC_FILES[name][0].read_bytes()


@cache
def _version(name: str) -> str:
    """Goes in a static file's address, so that a browser can keep the file until it changes."""
    return hashlib.sha256(static_file(name)).hexdigest()[:12]


def title_of(resource: Any) -> str:
    """A dataset's or model's name or, if it has none, its kind and the end of its id."""
    kind = getattr(resource, "algorithm", None) or getattr(
        getattr(resource, "recipe", None), "algorithm", "dataset"
    )
    return str(resource.name or f"{in_words(kind)} {resource.id[-6:]}")


def _cell(value: Any) -> str:
    """A value of a row, with every digit that it has."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _rounded(value: Any) -> str:
    """A summary's number to six digits or its whole part, with no marks that could be misread."""
    if isinstance(value, float):
        value = round(value) if 1e5 <= abs(value) < 2**53 else float(f"{value:.6g}")
    return _cell(value)


def _probability(share: float) -> str:
    """As a percentage, which is never rounded to a certainty."""
    return "under 0.01%" if share < 1e-4 else "over 99.99%" if share > 1 - 1e-4 else f"{share:.2%}"


def _moment(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %Y, %H:%M} UTC"


def _image_address(svg: bytes) -> str:
    """Inside an `img`, a chart keeps the styles that the pages' security policy would drop."""
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


_templates = environment("service.console")
_templates.filters |= {
    "title_of": title_of,
    "cell": _cell,
    "rounded": _rounded,
    "probability": _probability,
    "in_own_notation": in_own_notation,
    "moment": _moment,
    "image_address": _image_address,
    "query_string": urlencode,
}
_templates.globals["version_of"] = _version


def render(template: str, **facts: Any) -> str:
    """Renders one of `templates/`, with `facts` as its variables."""
    return _templates.get_template(template).render(**facts)
