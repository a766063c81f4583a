"""Reads the simplest CSV, a header and one plain row, as if it had been sent as JSON.

The reader of files spends milliseconds on finding an encoding, a separator and a header. This takes
only bodies that leave none of those in doubt, and gives up on all else, errors included.
"""

import re
from typing import Any

from service.ml.model import Model
from service.runtime.arrays import Array

_WORD = r'[^\x00-\x20\x7f-\xff",;|]+'  # ASCII, with no quote and nothing that could separate cells.
_CELL = rf"(?:{_WORD}(?: {_WORD})*)"
_TWO_LINES = re.compile(rf"({_CELL}(?:,{_CELL})+)\r?\n({_CELL}?(?:,{_CELL}?)+)(?:\r?\n)?")
_PLAIN = {
    # Not 1.250, whose point may mark thousands.
    "numeric": re.compile(r"-?(?:0\.\d{3}|\d{1,15}(?:\.\d\d?|\.\d{4,20})?)"),
    "date": re.compile(r"\d{4}-\d\d-\d\d"),
}


def plain_row(model: Model, body: bytes) -> Array | None:
    """The row as the model's matrix, or None if the reader of files is needed."""
    schema = model.description.inputs
    if schema.separator not in (None, ",") or not (
        match := _TWO_LINES.fullmatch(body.decode("latin-1"))
    ):
        return None
    names, cells = (line.split(",") for line in match.groups())
    row: dict[str, Any] = dict(zip(names, cells, strict=False))
    if not len(row) == len(names) == len(cells) or names == cells or not any(cells):
        return None
    for feature in schema.features:
        # A file's percentages are checked for being shares, as a sheet would have saved them.
        if (cell := row.get(feature.name)) is None or feature.notation.unit == "%":
            return None
        if pattern := _PLAIN.get(feature.type):
            if cell and not pattern.fullmatch(cell):
                return None
            row[feature.name] = float(cell) if cell and feature.type == "numeric" else cell or None
    encoded = model.encoder.from_json([row])
    return None if encoded.misread else encoded.matrix
