"""The data that tests stand on."""

import gzip
import hashlib
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from service.reading.options import TableOptions
from service.reading.table import read_table, typed_rows
from service.settings import Settings
from service.workflows.context import limits_of
from service.workflows.demo_data import generate_loans

ROOT = Path(__file__).parents[2]
REFERENCE = ROOT / "tests/reference"
INPUTS = ROOT / "tests/inputs"
PUBLIC_DATA = ROOT.parent / "shared/data"
CHECKSUMS = ROOT / "tests/support/public_data.sha256"
GERMAN_FACTORS = ["numcredits", "residence", "residpeople"]
LIMITS = limits_of(Settings())


class NoPublicData(pytest.skip.Exception):
    """The one skip that `--no-skips` allows."""


def public_file(name):
    """A public data file's verified bytes. Skips the test if there is no folder of such files."""
    checksums = {
        file: digest for digest, file in map(str.split, CHECKSUMS.read_text().splitlines())
    }
    expected = checksums[name.removesuffix(".gz")]
    if not PUBLIC_DATA.is_dir():
        raise NoPublicData(f"needs the public file ../shared/data/{name}; see docs/development.md")
    content = (PUBLIC_DATA / name).read_bytes()
    # The same content can be gzipped to different bytes.
    unpacked = gzip.decompress(content) if name.endswith(".gz") else content
    if hashlib.sha256(unpacked).hexdigest() != expected:
        raise ValueError(f"{PUBLIC_DATA / name} does not have the SHA-256 given in {CHECKSUMS}")
    return content


def reference(name):
    return json.loads((REFERENCE / name).read_text())


def german():
    frame = pd.read_csv(io.BytesIO(public_file("germandata.txt")), sep="\t")
    return frame.assign(y=frame["y"].str.strip())


def german_training_mask():
    rows = np.loadtxt(REFERENCE / "german_train_rows.txt", int)
    return np.isin(np.arange(1, 1001), rows)


def coded(frame, factors=()):
    """A frame as a matrix, with the positions of its factors."""
    names = [n for n in frame if n in factors or not pd.api.types.is_numeric_dtype(frame[n])]
    codes = {n: frame[n].astype("category").cat.codes.replace(-1, np.nan) for n in names}
    return frame.assign(**codes).to_numpy(float), [frame.columns.get_loc(n) for n in names]


def loans(n_rows=400, seed=3):
    return pd.read_csv(io.StringIO(generate_loans(n_rows, seed).write_csv()))


AWKWARD_NAMES = {"income": "<script>", "amount": "cost_$_per_$", "checking": "당좌 예금"}


def awkward_loans():
    labels = {"bad": "_<b>&", "good": "$ok$\x07"}
    return loans(600).replace({"outcome": labels}).rename(columns=AWKWARD_NAMES)


def as_csv(frame, **options):
    return frame.to_csv(**{"index": False, **options}).encode()


def as_json_rows(frame):
    return json.loads(frame.to_json(orient="records", double_precision=15))


def messy_task(n_rows=600, n_classes=2, seed=0):
    """Numbers, a factor (column 2) and missing values, all of which bear on the class."""
    random = np.random.default_rng(seed)
    matrix = np.column_stack(
        [
            random.normal(size=n_rows),
            random.integers(0, 20, n_rows),
            random.integers(0, 6, n_rows),
            random.normal(size=n_rows),
        ]
    )
    is_missing = random.random(n_rows) < 0.15
    signal = 2 * matrix[:, 0] + 2 * np.isin(matrix[:, 2], (1, 4)) + 2 * is_missing
    signal += random.normal(size=n_rows)
    matrix[is_missing, 1] = np.nan
    matrix[random.random(n_rows) < 0.05, 2] = np.nan
    return matrix, np.digitize(signal, np.quantile(signal, np.arange(1, n_classes) / n_classes))


def read(content, **options):
    content = content.encode() if isinstance(content, str) else content
    return read_table(io.BytesIO(content), TableOptions(**options), LIMITS)


def rows_of(table):
    return typed_rows(table.info, table.parts, 0, table.info.rows)


def values_of(content, name="x", **options):
    return [row[name] for row in rows_of(read(content, **options))]
