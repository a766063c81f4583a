"""The reports: each a self-contained HTML page, with no scripts and no outside requests."""

import json
import re
from typing import Any

import jinja2
from markupsafe import Markup, escape

from service.credit.concerns import GRAVE_WARNINGS
from service.reports.names import IMPORTANCE_NAMES, ROW_NAMES, class_name, in_words

STYLESHEET = "woodlot.css"
_CODE = re.compile(r"`([^`]+)`")


def _format_number(value: float | None, style: str = ".3f") -> str:
    if value is None:
        return ""
    if style.endswith("f"):  # With `z`, there is no "-0.0".
        style = re.sub(r"^\+?", r"\g<0>z", style)
    return format(value, style)


def _inline_svg(svg: bytes) -> Markup:
    """Marks an SVG as safe to embed in the page. matplotlib has already escaped its text."""
    return Markup(svg[svg.index(b"<svg") :].decode())


def _prose(message: str) -> Markup:
    """Escapes a message, and sets what it has between backticks as code."""
    return Markup(_CODE.sub(r"<code>\1</code>", str(escape(message))))


def environment(*packages: str) -> jinja2.Environment:
    """The templates of these packages, which may use the reports' macros and stylesheet."""
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader(list(map(jinja2.PackageLoader, [*packages, __package__]))),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {
        "figure": _format_number,
        "inline": _inline_svg,
        "prose": _prose,
        "words": in_words,
        "json": lambda value, indent=None: json.dumps(value, indent=indent, ensure_ascii=False),
    }
    templates.globals |= {
        "row_names": ROW_NAMES,
        "importance_names": IMPORTANCE_NAMES,
        "class_name": class_name,
        "grave_warnings": GRAVE_WARNINGS,
    }
    return templates


_templates = environment()


def render_page(template: str, **facts: Any) -> bytes:
    """Renders a page of `templates/` as UTF-8, with `facts` as the template's variables."""
    return _templates.get_template(template).render(**facts).encode()
