"""The look of every chart, and its way to SVG or PNG. Users' text stays plain text."""

import io
import threading
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure

INK, MUTED, GREEN, RUST, BLUE = "#1f2a26", "#8a948f", "#2f6f57", "#c4572e", "#3a6ea5"
ROW_COLOURS = {"validation": GREEN, "oob": BLUE, "training": MUTED}
ROW_NAMES = {"validation": "validation", "oob": "out-of-bag", "training": "training"}
CJK_FONTS = (
    "NanumGothic",
    "Noto Sans CJK KR",
    "Noto Sans CJK JP",
    "Apple SD Gothic Neo",
    "Malgun Gothic",
)

_installed = {font.name for font in font_manager.fontManager.ttflist}
_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "woodlot",
    "font.family": [
        "DejaVu Sans",
        *(name for name in CJK_FONTS if name in _installed),
        "sans-serif",
    ],
    "font.size": 9,
    "text.color": INK,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.formatter.limits": (-5, 7),
    "axes.formatter.useoffset": False,
    "grid.color": "#e9ecea",
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "lines.linewidth": 1.8,
}
_drawing = threading.Lock()  # matplotlib's settings and fonts are shared by all threads.


def plain(text: object, most: int = 28) -> str:
    """A user's text, short enough for a label and without characters that XML forbids."""
    shown = "".join(character if character.isprintable() else " " for character in str(text))
    return shown if len(shown) <= most else shown[: most - 1] + "…"


def render(draw: Callable[[Figure, Any], None], numbers: Any, kind: str) -> bytes:
    file = io.BytesIO()
    with _drawing, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # In SVG the viewer supplies them.
        figure = Figure((4.8, 3.6), layout="constrained")
        draw(figure, numbers)
        unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type") if kind == "svg" else ())
        figure.savefig(file, format=kind, dpi=150, metadata=unsigned)
    return file.getvalue()
