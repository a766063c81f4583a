"""Scoring rows at once, from JSON or from a file. Nothing is stored."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from service.errors import Invalid, Notice, TooLarge
from service.ml.arrays import Array
from service.ml.data.features import check_headerless
from service.ml.data.grid import FOOTER, Grid, no_rows, open_grid
from service.ml.data.layout import Expected
from service.ml.data.options import FileOptions
from service.ml.model import Model
from service.workflows.context import Context
from service.workflows.model_cache import Loaded


class Given(NamedTuple):
    """Rows to score, and what the caller should know of how they were read."""

    matrix: Array
    notices: list[Notice]


def from_json(context: Context, model: Model, rows: Any, options: FileOptions) -> Given:
    if type(rows) is not list or set(map(type, rows)) != {dict}:
        raise Invalid(
            "invalid_request",
            "Send a list of one or more rows, each an object with a field for every feature.",
        )
    _check_count(context, len(rows))
    matrix = model.encoder.with_options(options).from_json(rows).checked()
    return Given(matrix, model.novelty.notices(matrix))


@contextmanager
def open_for(
    context: Context, model: Model, file: IO[bytes], options: FileOptions
) -> Iterator[tuple[Grid, list[int]]]:
    """A file to score, and where each of the model's features stands in it."""
    schema = model.description.inputs
    expected = Expected(schema.names, schema.header)
    with open_grid(file, options, context.limits, expected) as grid:
        check_headerless(schema, grid.read_as.header, len(grid.names))
        yield grid, model.encoder.locate(grid.names)


def from_file(context: Context, model: Model, file: IO[bytes], options: FileOptions) -> Given:
    pieces, lines, n_rows = [], [], 0
    with open_for(context, model, file, options) as (grid, positions):
        for chunk in grid.sound_chunks():
            _check_count(context, n_rows := n_rows + len(chunk.lines))
            pieces.append([chunk.columns[at] for at in positions])
            lines.append(chunk.lines)
    if not n_rows:
        raise no_rows()
    columns = (pl.concat(cells) for cells in zip(*pieces, strict=True))
    encoded = model.encoder.with_options(options).from_cells(columns, n_rows)
    matrix = encoded.checked(np.concatenate(lines))
    skipped = [found for found in grid.notices if found["code"] == FOOTER]
    return Given(matrix, skipped + model.novelty.notices(matrix))


def _check_count(context: Context, n_rows: int) -> None:
    if n_rows > context.settings.max_score_rows:
        raise TooLarge(
            "too_many_rows",
            f"One call scores at most {context.settings.max_score_rows:,} rows "
            "(WOODLOT_MAX_SCORE_ROWS). Send a larger file to POST /v1/batches.",
        )


def predict(loaded: Loaded, given: Given) -> dict[str, Any]:
    model = loaded.model
    probabilities = model.predict_proba(given.matrix)
    return {
        "model": loaded.id,
        "classes": model.classes,
        "probabilities": probabilities,
        "labels": model.labels(probabilities),
        "warnings": given.notices,
    }


def explain(
    context: Context, label_name: str | None, loaded: Loaded, given: Given
) -> dict[str, Any]:
    if len(given.matrix) > (most := context.settings.max_explain_rows):
        detail = f"One call explains at most {most:,} rows (WOODLOT_MAX_EXPLAIN_ROWS)."
        raise TooLarge("too_many_rows", detail)
    model, label = loaded.model, loaded.model.label_of(label_name)
    explainer, names = model.explainer(label), model.description.inputs.names
    base, contributions = explainer.base, explainer.contributions(given.matrix, context.threads)
    return {
        "model": loaded.id,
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
        "warnings": given.notices,
    }
