"""The style that all charts share, and their rendering to SVG or PNG.

Text from users, such as a column's name, is always drawn literally and never parsed as maths.
"""

import io
import threading
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure

from service.reports.names import class_name

INK, MUTED, GREEN, RUST, BLUE = "#1f2a26", "#8a948f", "#2f6f57", "#c4572e", "#3a6ea5"
# The colour of each set of rows on which a curve can be measured.
ROW_COLOURS = {"validation": GREEN, "oob": BLUE, "training": MUTED}
# Fallbacks for Chinese, Japanese and Korean text, used if they are installed.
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
_drawing_lock = threading.Lock()  # matplotlib's settings and fonts are shared by all threads.


def safe_label(text: object, max_length: int = 28) -> str:
    """A user's text, short enough for a label and without characters that XML forbids."""
    shown = "".join(character if character.isprintable() else " " for character in str(text))
    return shown if len(shown) <= max_length else shown[: max_length - 1] + "…"


def class_label(target: str, label: str) -> str:
    """A class with its column, short enough for a label."""
    return class_name(safe_label(target, 18), safe_label(label, 14))


def render(draw: Callable[[Figure, Any], None], numbers: Any, kind: str) -> bytes:
    """Calls `draw(figure, numbers)` on a new figure, and returns it as `kind`: "svg" or "png"."""
    file = io.BytesIO()
    with _drawing_lock, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # An SVG's viewer supplies missing glyphs from its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((4.8, 3.6), layout="constrained")
        draw(figure, numbers)
        blank_metadata = dict.fromkeys(
            ("Creator", "Date", "Format", "Type") if kind == "svg" else ()
        )
        figure.savefig(file, format=kind, dpi=150, metadata=blank_metadata)
    return file.getvalue()
