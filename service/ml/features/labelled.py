"""Rows with their labels and weights, and how a second dataset is read as such."""

from typing import NamedTuple

import numpy as np

from service.errors import Invalid, Notice, listed, notice
from service.ml.features.levels import UNSEEN
from service.ml.features.matrices import scoring_matrix
from service.ml.features.schema import Feature, Schema
from service.reading.table import Table
from service.reading.values.texts import NameFinder
from service.runtime.arrays import Array

HEAVIEST = 1e30


class Rows(NamedTuple):
    matrix: Array
    labels: Array
    weights: Array | None

    def take(self, rows: Array) -> "Rows":
        weights = None if self.weights is None else self.weights[rows]
        return Rows(self.matrix[rows], self.labels[rows], weights)


def usable_rows(codes: Array, weights: Array | None, target: str, notices: list[Notice]) -> Array:
    usable: Array = ~np.isnan(codes)
    if n_unlabelled := int((~usable).sum()):
        message = f"{n_unlabelled:,} of {len(codes):,} rows have no {target!r} and were left out."
        notices.append(notice("rows_without_target", message, target))
    if weights is not None:
        if (wrong := usable & ~((weights >= 0) & (weights <= HEAVIEST))).any():
            row = int(wrong.argmax()) + 1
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
    """The labelled rows of a second dataset, read by a model's schema."""
    return read_numbered(table, schema, target, weight, notices)[0]


def read_numbered(
    table: Table,
    schema: Schema,
    target: Feature,
    weight: str | None,
    notices: list[Notice],
    matrix: Array | None = None,
) -> tuple[Rows, Array]:
    """The same, with each row's number from 0. `matrix` is the features, if they have been read."""
    # Labels such as `.00` and `0` are one class, whichever of them the model has.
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
