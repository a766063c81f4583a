"""Applicants between their two forms: the JSON that decisions store, and a model's matrix."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from service.errors import Invalid
from service.ml.features.schema import Feature
from service.ml.model import Model
from service.runtime.arrays import Array


def encode(model: Model, rows: Sequence[dict[str, Any]]) -> tuple[Array, Array, Invalid | None]:
    """Encodes stored applicants, of whom a model may not be able to read all.

    Returns the matrix, a mask of the rows that were read, and the first error if there was one.
    """
    matrix = np.full((len(rows), len(model.description.inputs.names)), np.nan)
    is_read, by_fields, errors = np.zeros(len(rows), bool), defaultdict(list), []
    for at, row in enumerate(rows):
        by_fields[tuple(row)].append(at)
    for alike in map(np.array, by_fields.values()):
        try:
            encoded = model.encoder.from_json([rows[at] for at in alike])
        except Invalid as lacking:
            errors.append(lacking)
            continue
        matrix[alike], is_read[alike] = encoded.matrix, True
        for cells in encoded.misread:
            is_read[alike[cells.rows]] = False
        errors += filter(None, [encoded.refusal()])
    return matrix, is_read, next(iter(errors), None)


def as_json_values(feature: Feature, column: Array, cells: pl.Series) -> pl.Series:
    """A feature's cells in a file, as the values that a JSON request would have had.

    Numbers and dates come from the matrix's `column`, so they need no file's conventions.
    """
    values = pl.Series(column, nan_to_null=True)
    if feature.type == "categorical":
        return pl.select(pl.when(values.is_not_null()).then(cells)).to_series()
    if feature.type == "date":
        days = values.drop_nulls().unique()
        shown = [feature.shown(day) for day in days]
        return values.replace_strict(days, shown, default=None, return_dtype=pl.String)
    is_whole = ((values % 1 == 0) & (values.abs() < 2**53)).all()
    return values.cast(pl.Int64) if is_whole else values
