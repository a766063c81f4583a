"""A refusal's remedies: each must settle it."""

import io
import zipfile

import pandas as pd
import pytest

from service.errors import Invalid
from service.reading.options import Limits, TableOptions
from service.reading.table import read_table

LIMITS = Limits(2**28, 100, 100, ())
ROWS = [f"{n},{'ab'[n % 2]}" for n in range(40)]


def text(*lines, encoding="utf-8"):
    return "\n".join(lines).encode(encoding)


def two_sheets():
    with pd.ExcelWriter(file := io.BytesIO(), engine="xlsxwriter") as writer:
        for name in ("2024", "2025"):
            pd.DataFrame({"x": [1, 2], "y": ["a", "b"]}).to_excel(
                writer, sheet_name=name, index=False
            )
    return file.getvalue()


def two_members():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in ("train.csv", "test.csv"):
            archive.writestr(name, text("x,y", *ROWS))
    return file.getvalue()


FILES = {
    "stray text": (text("x,y", *ROWS, "oops,a", *ROWS), 1),
    "a long row": (text("x,y", *ROWS, "1,a,3,4", *ROWS), 1),
    "both": (text("x,y", *ROWS, "oops,a", "1,a,3,4", *ROWS), 1),
    "decimal mark": (text("x\ty", "1.250\ta", "2.125\tb", "3.375\ta"), 2),
    "day or month": (text("x,y", "01/02/2024,a", "03/04/2024,b"), 2),
    "day or year": (text("x,y", "22-07-23,a", "21-03-11,b", "22-01-05,a"), 2),
    "code page": (text("x,y", "1,é", "2,b", encoding="cp1252"), 2),
    "sheets": (two_sheets(), 2),
    "members": (two_members(), 2),
}


@pytest.mark.parametrize("kind", FILES)
def test_every_remedy_settles_its_refusal(kind):
    content, least = FILES[kind]
    with pytest.raises(Invalid) as raised:
        read_table(io.BytesIO(content), TableOptions(), LIMITS)
    assert len({remedy["label"] for remedy in raised.value.remedies}) >= least
    for remedy in raised.value.remedies:
        table = read_table(io.BytesIO(content), TableOptions(**remedy["options"]), LIMITS)
        assert [column.name for column in table.info.columns] == ["x", "y"]
