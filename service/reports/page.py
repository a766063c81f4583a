"""The reports: each a self-contained HTML page, with no scripts and no outside requests."""

import json
from typing import Any

import jinja2
from markupsafe import Markup

from service.reports.drawing import ROW_NAMES


def _format_number(value: float | None, style: str = ".3f") -> str:
    if value is None:
        return ""
    return format(value, style.replace(".", "z.") if style.endswith("f") else style)  # No "-0.0".


def _inline_svg(svg: bytes) -> Markup:
    """Marks an SVG as safe to embed in the page. matplotlib has already escaped its text."""
    return Markup(svg[svg.index(b"<svg") :].decode())


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("service.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "figure": _format_number,
    "inline": _inline_svg,
    "json": lambda value, indent=None: json.dumps(value, indent=indent, ensure_ascii=False),
}


def render_page(template: str, **facts: Any) -> bytes:
    """Renders a page of `templates/` as UTF-8, with `facts` as the template's variables."""
    return _templates.get_template(template).render(row_names=ROW_NAMES, **facts).encode()
