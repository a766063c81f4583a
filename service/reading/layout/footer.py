"""Recognises a note or a line of totals below a table, so that it is not read as a row."""

import re

import numpy as np

from service.reading.formats.records import Records
from service.reading.layout.header import is_value
from service.reading.values.numbers import read_numbers
from service.reading.values.texts import text_key

# A note starts with a comment mark, a bracket or a label such as "Source: ", or has three words.
_NOTE = re.compile(r"[#(*`]|\w+: |\S+ \S+ \S+")
# The labels with which a line of totals begins.
TOTALS = {
    "average",
    "mean",
    "total",
    "totals",
    "grand total",
    "sum",
    "summe",
    "gesamt",
    "합계",
    "총계",
}


def is_footer(records: Records, width: int) -> bool:
    """Whether the last record is a note, such as "(60 rows affected)", or a line of totals."""
    row = records.row(-1)
    label, *rest = filter(None, row)
    if len(row) == 1:
        return width > 2 and not records.unclosed[-1] and bool(_NOTE.match(label))
    if text_key(label).rstrip(":") not in TOTALS or not rest or not all(map(is_value, rest)):
        return False
    labels, *others = records.columns([at for at, cell in enumerate(row) if cell])
    if (labels == label).sum() > 1:
        return False
    if not all(row[:width]) or text_key(label) in ("average", "mean"):
        return True
    # "Total" is also a company's name, so a full row counts as totals only if one of its numbers is
    # at least about the sum of those above it.
    columns = (
        np.nan_to_num(reading) for cells in others for reading in read_numbers(cells).readings
    )
    return any(column[-1] >= 0.999 * column[:-1].sum() > column[:-1].max() for column in columns)
