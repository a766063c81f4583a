"""One table, saved in the ways that people and their programs save it."""

import csv
import gzip
import io
import tempfile
import zipfile
from pathlib import Path

import pandas as pd
import polars as pl
import pyreadstat

from tests.support.data import as_csv


def _text(frame, **options):
    return as_csv(frame, **options).decode()


def _numbers(frame, write):
    numeric = frame.select_dtypes("number")
    return frame.assign(**{n: numeric[n].map(write, na_action="ignore") for n in numeric})


def _grouped(value):
    return f"{value:,}".removesuffix(".0")


def _workbook(frame, **options):
    file = io.BytesIO()
    frame.to_excel(file, engine="xlsxwriter", **{"index": False, **options})
    return file.getvalue()


def _typed(frame):
    return pl.DataFrame({n: [None if pd.isna(v) else v for v in frame[n].tolist()] for n in frame})


def _parquet(frame):
    file = io.BytesIO()
    _typed(frame).write_parquet(file)
    return file.getvalue()


def statistics_file(frame, extension, **options):
    """A polars or pandas frame as SAS, SPSS or Stata saves it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"table.{extension}")
        getattr(pyreadstat, f"write_{extension}")(frame, path, **options)
        return path.read_bytes()


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def _r_table(frame):
    text = _text(
        frame.rename(index=str),
        sep=" ",
        index=True,
        index_label=False,
        na_rep="NA",
        quoting=csv.QUOTE_NONNUMERIC,
    )
    return text.replace('"NA"', "NA")


def _padded(frame):
    rows = csv.reader(io.StringIO(_text(frame)))
    return "\n".join(",".join(f" {cell:>12} " for cell in row) for row in rows)


RESPELLINGS = {
    "tabs": lambda f: _text(f, sep="\t"),
    "pipes": lambda f: _text(f, sep="|"),
    "semicolons and decimal commas": lambda f: _text(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: _text(f, decimal=","),
    "everything quoted": lambda f: _text(f, quoting=csv.QUOTE_ALL),
    "R's write.table": _r_table,
    "R's write.csv": lambda f: _text(f, index=True, na_rep="NA", quoting=csv.QUOTE_NONNUMERIC),
    "pandas index": lambda f: _text(f, index=True),
    "byte order mark": lambda f: _text(f).encode("utf-8-sig"),
    "utf-16": lambda f: _text(f, sep="\t").encode("utf-16"),
    "utf-16 without a mark": lambda f: _text(f).encode("utf-16-le"),
    "crlf": lambda f: _text(f, lineterminator="\r\n"),
    "cr": lambda f: _text(f, lineterminator="\r"),
    "excel's hint": lambda f: "sep=;\n" + _text(f, sep=";"),
    "title": lambda f: "Loans by month, all branches\nExported: today\n\n" + _text(f),
    "title padded with separators": lambda f: "Loans" + "," * (f.shape[1] - 1) + "\n" + _text(f),
    "empty rows": lambda f: "\n" + _text(f).replace("\n", "\n\n,,\n  \n", 3) + "\n\n",
    "empty columns": lambda f: "".join(f",{line},,\n" for line in _text(f).splitlines()),
    "separator ending each row": lambda f: _text(f).replace("\n", ",\n").replace(",\n", "\n", 1),
    "totals and a note": lambda f: _text(f) + "Total,123" + "," * (f.shape[1] - 2) + "\n(9 rows)",
    "header repeated": lambda f: _text(f[:9]) + _text(f[9:]),
    "padding": _padded,
    "other markers": lambda f: _text(f, na_rep="#N/A"),
    "thousands": lambda f: _text(_numbers(f, _grouped)),
    "european thousands": lambda f: _text(
        _numbers(f, lambda v: _grouped(v).translate(str.maketrans(",.", ".,"))), sep=";"
    ),
    "exponents": lambda f: _text(_numbers(f, lambda v: f"{v:.16E}")),
    "gzip": lambda f: gzip.compress(as_csv(f)),
    "xlsx": _workbook,
    "xlsx away from the corner": lambda f: _workbook(f, startrow=2, startcol=1),
    "parquet": _parquet,
    "zip": lambda f: zipped({"loans/": "", "loans/a.csv": as_csv(f), "__MACOSX/._a.csv": "x"}),
    "json": lambda f: _typed(f).write_json(),
    "json lines": lambda f: _typed(f).write_ndjson(),
    "sas": lambda f: statistics_file(_typed(f), "sas7bdat"),
    "spss": lambda f: statistics_file(_typed(f), "sav", row_compress=True),
    "stata": lambda f: statistics_file(_typed(f), "dta"),
}
# Those that a child process converts, which takes a tenth of a second.
CONVERTED = [
    name
    for name in RESPELLINGS
    if name.startswith(("xlsx", "parq", "json", "sas", "spss", "stata"))
]


def respell(frame, name):
    content = RESPELLINGS[name](frame)
    return content.encode() if isinstance(content, str) else content
