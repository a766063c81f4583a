"""Applicants between their two forms: the JSON that decisions store, and a model's matrix."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import polars as pl

from service.errors import Invalid
from service.ml.features.schema import Feature
from service.ml.model import Model
from service.reading.formats.converters.output import number_text
from service.reading.options import FileOptions
from service.reading.values.conventions import Readings, column_verdict
from service.reading.values.dates import as_iso, choose_last_year, read_dates
from service.reading.values.distinct import TEXTS_TO_TRY
from service.reading.values.numbers import read_numbers
from service.reading.values.texts import are_missing
from service.runtime.arrays import Array

MOSTLY = 0.9  # The share of a column's texts that makes it one of numbers or of dates.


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


def as_plain_texts(cells: pl.Series, options: FileOptions, markers: Collection[str]) -> pl.Series:
    """A file's column that is no feature, as texts that mean the same without the file's options.

    Only cells that depend on a convention are rewritten, so a code such as 007 stays as it is.
    `markers` are the texts that a user has declared to mean missing.
    """
    texts = cells.unique()
    plain, is_present = texts.clone(), ~are_missing(texts, {"", *markers})
    sample = texts.filter(is_present).head(TEXTS_TO_TRY)
    if len(sample) and read_dates(sample, options.date_pattern).readable.mean() > MOSTLY:
        last_year = choose_last_year(texts, options.date_pattern)
        readings = read_dates(texts, options.date_pattern, last_year)
        if (
            verdict := _verdict(readings, options, "date")
        ) is not None or not readings.ambiguous.any():
            at = np.flatnonzero(~np.isnan(days := readings[verdict or 0]))
            plain.scatter(at, pl.Series(list(map(as_iso, days[at].tolist())), dtype=pl.String))
    elif len(sample) and read_numbers(sample).readings.readable.mean() > MOSTLY:
        readings, units = read_numbers(texts)
        if (verdict := _verdict(readings, options, "numeric")) is not None:
            has_marks = texts.str.contains(",").to_numpy() | readings.ambiguous
            at = np.flatnonzero(has_marks & ~np.isnan(numbers := readings[verdict]))
            shown = [
                number_text(n, ".") + ("" if units is None else units[row])
                for row, n in zip(at, numbers[at].tolist(), strict=True)
            ]
            plain.scatter(at, pl.Series(shown, dtype=pl.String))
    plain.scatter(np.flatnonzero(~is_present), None)
    return cells.replace_strict(texts, plain, return_dtype=pl.String)


def _verdict(readings: Readings, options: FileOptions, kind: str) -> int | None:
    chosen = options.convention(kind)
    return column_verdict(readings.proofs()) if chosen is None else chosen
