"""Scores the rows of one request, from JSON or from a file. Nothing is stored."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np

from service.errors import Invalid, Notice, TooLarge
from service.ml.features.matrices import check_headerless
from service.ml.model import Model
from service.reading.layout.header import Expected
from service.reading.options import FileOptions
from service.reading.reader import FOOTER, GUESSED, TableReader, no_rows, open_table
from service.reading.values.packing import end_to_end
from service.runtime.arrays import Array
from service.workflows.context import Context
from service.workflows.serving.model_cache import CachedModel


class EncodedRows(NamedTuple):
    """Rows encoded for a model, with warnings about their values and how they were read."""

    matrix: Array
    notices: list[Notice]


def from_json(context: Context, model: Model, rows: Any, options: FileOptions) -> EncodedRows:
    """Validates and encodes parsed JSON, which must be a list with an object for each row."""
    if type(rows) is not list or set(map(type, rows)) != {dict}:
        raise Invalid(
            "invalid_request",
            "Send a list of one or more rows, each an object with a field for every feature.",
        )
    _check_count(context, len(rows))
    encoded = model.encoder.with_options(options).from_json(rows)
    notices = model.novelty.notices(matrix := encoded.checked())
    return EncodedRows(matrix, encoded.notices() + notices if encoded.as_missing else notices)


@contextmanager
def open_for(
    context: Context, model: Model, file: IO[bytes], options: FileOptions
) -> Iterator[tuple[TableReader, list[int]]]:
    """Opens a file to score. Yields its reader, and the column position of each feature."""
    schema = model.description.inputs
    expected = Expected(schema.names, schema.header, schema.code_pages, schema.separator)
    with open_table(file, options, context.limits, expected) as reader:
        check_headerless(schema, reader.read_as.header, len(reader.names))
        yield reader, model.encoder.locate(reader.names)


def from_file(context: Context, model: Model, file: IO[bytes], options: FileOptions) -> EncodedRows:
    """Reads, validates and encodes a whole file. Any invalid row fails the request."""
    pieces, lines, n_rows = [], [], 0
    with open_for(context, model, file, options) as (reader, positions):
        for chunk in reader.fitting_chunks():
            _check_count(context, n_rows := n_rows + len(chunk.lines))
            pieces.append([chunk.columns[position] for position in positions])
            lines.append(chunk.lines)
    if not n_rows:
        raise reader.bad_rows.refusal() or no_rows()
    columns = (end_to_end(list(cells)) for cells in zip(*pieces, strict=True))
    encoded = model.encoder.with_options(options).from_cells(columns, n_rows)
    of_rows = reader.bad_rows.refusal() if options.bad_rows == "refuse" else None
    if refusals := list(filter(None, [of_rows, encoded.refusal(np.concatenate(lines))])):
        raise Invalid.of_all(refusals)
    novel = model.novelty.notices(encoded.matrix)
    # A wrong code page would show as unseen levels.
    shown = (FOOTER, GUESSED) if novel else (FOOTER,)
    of_reading = [warning for warning in reader.notices if warning["code"] in shown]
    return EncodedRows(
        encoded.matrix, of_reading + reader.bad_rows.notices() + encoded.notices() + novel
    )


def _check_count(context: Context, n_rows: int) -> None:
    if n_rows > context.settings.max_score_rows:
        raise TooLarge(
            "too_many_rows",
            f"One call scores at most {context.settings.max_score_rows:,} rows "
            "(WOODLOT_MAX_SCORE_ROWS). Send a larger file to POST /v1/batches.",
        )


def predict(cached: CachedModel, encoded: EncodedRows) -> dict[str, Any]:
    """Scores the rows, and returns the body of a `predict_proba` response."""
    return prediction(cached, encoded, cached.model.predict_proba(encoded.matrix))


def prediction(cached: CachedModel, encoded: EncodedRows, probabilities: Array) -> dict[str, Any]:
    """The same, for rows that have been scored."""
    model = cached.model
    return {
        "model": cached.id,
        "classes": model.classes,
        "probabilities": probabilities,
        "labels": model.labels(probabilities),
        "warnings": encoded.notices,
    }


def explain(
    context: Context, cached: CachedModel, encoded: EncodedRows, label_name: str | None
) -> dict[str, Any]:
    """Computes each row's Shapley values for one class, as the body of an `explain` response."""
    if len(encoded.matrix) > (max_rows := context.settings.max_explain_rows):
        detail = f"One call explains at most {max_rows:,} rows (WOODLOT_MAX_EXPLAIN_ROWS)."
        raise TooLarge("too_many_rows", detail)
    model, label = cached.model, cached.model.label_of(label_name)
    explainer, names = model.explainer(label), model.description.inputs.names
    base, contributions = explainer.base, explainer.contributions(encoded.matrix, context.threads)
    return {
        "model": cached.id,
        "label": model.classes[label],
        "scale": explainer.scale,
        "explanations": [
            {
                "base": base,
                "output": base + math.fsum(row),
                "contributions": dict(zip(names, row, strict=True)),
            }
            for row in contributions.tolist()
        ],
        "warnings": encoded.notices,
    }
