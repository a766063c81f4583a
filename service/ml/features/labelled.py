"""Rows with their labels and weights, and how to read them from a second dataset.

A second dataset is any but the one a model was trained on, such as one for validation.
"""

from typing import NamedTuple

import numpy as np

from service.errors import Invalid, Notice, listed, notice
from service.ml.features.levels import UNSEEN
from service.ml.features.matrices import scoring_matrix
from service.ml.features.schema import Feature, Schema
from service.reading.table import Table
from service.reading.values.texts import NameFinder
from service.runtime.arrays import Array

MAX_WEIGHT = 1e30  # The largest weight that a row may have.


class Rows(NamedTuple):
    """Encoded rows with their classes. `weights` is None if they all weigh the same."""

    matrix: Array
    labels: Array  # int64 (rows,): each row's index among the classes
    weights: Array | None

    def take(self, rows: Array) -> "Rows":
        """The rows that a mask or an array of indices selects."""
        weights = None if self.weights is None else self.weights[rows]
        return Rows(self.matrix[rows], self.labels[rows], weights)


def usable_rows(codes: Array, weights: Array | None, target: str, notices: list[Notice]) -> Array:
    """bool (rows,): which rows have a label and a positive weight.

    `codes` holds each row's class, or NaN. Rows that are left out are reported in `notices`, and an
    invalid weight raises `Invalid`.
    """
    usable: Array = ~np.isnan(codes)
    if n_unlabelled := int((~usable).sum()):
        message = f"{n_unlabelled:,} of {len(codes):,} rows have no {target!r} and were left out."
        notices.append(notice("rows_without_target", message, target))
    if weights is not None:
        if (is_invalid := usable & ~((weights >= 0) & (weights <= MAX_WEIGHT))).any():
            row = int(is_invalid.argmax()) + 1
            detail = f"Row {row} has a weight that is missing, negative or over 1e30."
            raise Invalid.at("invalid_weight", detail, row=row)
        if n_weightless := int((usable & (weights == 0)).sum()):
            message = f"{n_weightless:,} rows have a weight of 0 and were left out."
            notices.append(notice("rows_without_weight", message))
        usable &= weights > 0
    return usable


def read_labelled(
    table: Table, schema: Schema, target: Feature, weight: str | None, notices: list[Notice]
) -> Rows:
    """Reads the usable rows of a second dataset by a model's schema."""
    return read_labelled_with_indices(table, schema, target, weight, notices)[0]


def read_labelled_with_indices(
    table: Table,
    schema: Schema,
    target: Feature,
    weight: str | None,
    notices: list[Notice],
    matrix: Array | None = None,
) -> tuple[Rows, Array]:
    """Like `read_labelled`, but also returns each row's index in the dataset.

    Pass `matrix` if the dataset's features have already been encoded.
    """
    # Labels such as `.00` and `0` are the same class, whichever spelling the model has.
    target = target.model_copy(update={"levels_decimal": target.levels_decimal or "."})
    try:
        matrix = scoring_matrix(table, schema) if matrix is None else matrix
        codes = scoring_matrix(table, schema.of([target]))[:, 0]
        weights = None
        if weight is not None and NameFinder(list(table.info.by_name)).find(weight) is None:
            message = f"The second dataset has no {weight!r}, so its rows all weigh the same."
            notices.append(notice("no_weights", message, weight))
        elif weight is not None:
            weights = scoring_matrix(table, schema.of([Feature(name=weight, type="numeric")]))[:, 0]
        if (unknown := codes == UNSEEN).any():
            row = int(unknown.argmax()) + 1
            detail = f"Row {row} has a {target.name!r} that is none of {listed(target.levels)}."
            raise Invalid.at("unknown_class", detail, target.name, row)
        if not (usable := usable_rows(codes, weights, target.name, notices)).any():
            raise Invalid.at("no_labels", f"No row has a {target.name!r}.", target.name)
    except Invalid as refusal:
        detail = f"The second dataset does not fit the model. {refusal.detail}"
        raise Invalid(refusal.code, detail, refusal.faults) from None
    rows = Rows(matrix, np.nan_to_num(codes).astype(np.int64), weights)
    return rows.take(usable), np.flatnonzero(usable)
