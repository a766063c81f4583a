"""Checks a recipe against its table, and settles its classes, features and validation rows.

This is quick, so it runs when a model is asked for: what it can see to be wrong is refused then.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from service.errors import Invalid, Notice, listed, notice, suggest
from service.ml.arrays import Array
from service.ml.data.columns import StoredColumn
from service.ml.data.features import foreign_matrix, own_matrix, schema_of
from service.ml.data.options import Limits
from service.ml.data.schema import Feature, Schema
from service.ml.data.table import Table, TableInfo
from service.ml.data.texts import UNSEEN, LevelFinder, text_key
from service.ml.recipe import Recipe

USUAL_EVENTS = ("1", "true", "yes", "bad")
FEW_WHOLE_NUMBERS = 20


class Rows(NamedTuple):
    """Labelled rows, ready for a model."""

    matrix: Array
    labels: Array
    weights: Array | None

    def take(self, rows: Array) -> "Rows":
        weights = None if self.weights is None else self.weights[rows]
        return Rows(self.matrix[rows], self.labels[rows], weights)


@dataclass(frozen=True)
class Plan:
    recipe: Recipe  # With its labels spelled as the data spells them, and no default left open.
    classes: list[str]
    columns: list[StoredColumn]  # The features.
    labels: Array  # Of every row of the table: -1 where it is left out.
    weights: Array | None
    training: Array  # Row numbers.
    held_out: Array
    notices: list[Notice]

    @property
    def positive(self) -> int | None:
        event = self.recipe.positive_class
        return None if event is None else self.classes.index(event)


def make_plan(table: Table, recipe: Recipe, limits: Limits) -> Plan:
    columns, notices = _choose_features(table.info, recipe)
    target = table.info.column(recipe.target, "target")
    _check_target(target, recipe, limits)
    target_schema = schema_of(table, [target], [target.name])
    codes = own_matrix(table, target_schema)[:, 0]
    weights = _own_weights(table, recipe.weight)
    usable = _usable_rows(codes, weights, recipe.target, notices)
    present, positions = np.unique(codes[usable], return_inverse=True)
    classes = [target_schema.features[0].levels[int(code)] for code in present]
    if len(classes) < 2:
        found = f"one class only, {classes[0]!r}" if classes else "no values"
        detail = f"The target {target.name!r} has {found}. A model needs rows of two or more."
        raise Invalid.at("one_class", detail, column=target.name)
    labels = np.full(table.info.rows, -1)
    labels[usable] = positions
    training, held_out = _split(labels, classes, recipe)
    recipe = _with_labels_settled(recipe, classes, np.bincount(labels[training]))
    _check_sizes(recipe, len(training), len(columns))
    return Plan(recipe, classes, columns, labels, weights, training, held_out, notices)


def _choose_features(info: TableInfo, recipe: Recipe) -> tuple[list[StoredColumn], list[Notice]]:
    roles = {info.column(recipe.target, "target").name: "target"}
    claims = [("weight", recipe.weight), *(("ignore", name) for name in recipe.ignore)]
    for role, name in claims + [("include", name) for name in recipe.include]:
        if name is not None and roles.setdefault(info.column(name, role).name, role) != role:
            if role != "ignore" or roles[name] == "target":
                detail = f"{name!r} is named in both `{roles[name]}` and `{role}`."
                raise Invalid.at("invalid_request", detail, column=name)
    for factor in recipe.categorical:
        info.column(factor, "categorical")
    columns, notices = [], []
    for column in info.columns:
        use = roles.get(column.name)
        if use is None and column.identifier:
            message = f"{column.name!r} looks like an identifier, so it is not a feature. "
            message += "Name it in `include` to use it."
            notices.append(notice("identifier_left_out", message, column.name))
        elif use in (None, "include") and column.distinct + (column.missing > 0) < 2:
            message = f"{column.name!r} is the same in every row, so it is not a feature."
            notices.append(notice("constant_left_out", message, column.name))
        elif use in (None, "include"):
            columns.append(column)
    if not columns:
        raise Invalid(
            "no_features",
            "No usable feature is left: every other column is ignored, constant or an identifier. "
            "Name an identifier in `include` to use it.",
        )
    return columns, notices


def _check_target(target: StoredColumn, recipe: Recipe, limits: Limits) -> None:
    low, high = target.summary.min, target.summary.max
    is_measured = target.type in ("numeric", "date") and target.name not in recipe.categorical
    if is_measured and target.distinct > 2:
        is_numbering = isinstance(high, float) and low in (0, 1) and high <= target.distinct
        is_few = target.type == "numeric" and (target.distinct <= FEW_WHOLE_NUMBERS or is_numbering)
        if not (is_few and target.notation.whole and target.distinct <= limits.classes):
            raise Invalid.at(
                "continuous_target",
                f"The target {target.name!r} is continuous, with {target.distinct:,} different "
                "values, and Woodlot predicts classes. Cut it into classes or, if these values are "
                "classes, name it in `categorical`.",
                column=target.name,
            )
    if target.distinct > limits.classes:
        raise Invalid.at(
            "too_many_classes",
            f"The target {target.name!r} has {target.distinct:,} classes, and the limit is "
            f"{limits.classes:,} (WOODLOT_MAX_CLASSES). Is it the right column?",
            column=target.name,
        )


def _own_weights(table: Table, name: str | None) -> Array | None:
    if name is None:
        return None
    if (column := table.info.column(name, "weight")).type != "numeric":
        raise Invalid.at("invalid_weight", f"The weight {name!r} is not numeric.", column=name)
    return own_matrix(table, schema_of(table, [column], []))[:, 0]


def _usable_rows(codes: Array, weights: Array | None, target: str, notices: list[Notice]) -> Array:
    usable: Array = ~np.isnan(codes)
    if n_unlabelled := int((~usable).sum()):
        message = f"{n_unlabelled:,} of {len(codes):,} rows have no {target!r} and were left out."
        notices.append(notice("rows_without_target", message, target))
    if weights is not None:
        if (wrong := usable & ~((weights >= 0) & (weights <= 1e30))).any():
            row = int(wrong.argmax()) + 1
            detail = f"Row {row} has a weight that is missing, negative or over 1e30."
            raise Invalid.at("invalid_weight", detail, row=row)
        if n_weightless := int((usable & (weights == 0)).sum()):
            message = f"{n_weightless:,} rows have a weight of 0 and were left out."
            notices.append(notice("rows_without_weight", message))
        usable &= weights > 0
    return usable


def _split(labels: Array, classes: list[str], recipe: Recipe) -> tuple[Array, Array]:
    """The training rows and the held-out rows. A holdout has every class on both sides."""
    held, fraction = np.zeros(len(labels), bool), recipe.validation.fraction
    if fraction is not None:
        random = np.random.default_rng(recipe.seed)
        for label, name in enumerate(classes):
            rows = np.flatnonzero(labels == label)
            if len(rows) < 2:
                raise Invalid.at(
                    "class_too_small",
                    f"The class {name!r} has one row, too few to split between training and "
                    "validation. Mend or remove that row, or set `validation.method` to `none`.",
                    column=recipe.target,
                    row=int(rows[0]) + 1,
                )
            n_held = min(max(round(fraction * len(rows)), 1), len(rows) - 1)
            held[random.choice(rows, n_held, replace=False)] = True
    return np.flatnonzero((labels >= 0) & ~held), np.flatnonzero(held)


def find_class(label: str, classes: list[str], role: str) -> str:
    code = LevelFinder(classes, ()).find(label)
    if code == UNSEEN:
        detail = f"`{role}` names {label[:100]!r}, which is not a class. {suggest(label, classes)}"
        raise Invalid("unknown_class", detail)
    return classes[int(code)]


def _with_labels_settled(recipe: Recipe, classes: list[str], counts: Array) -> Recipe:
    event, params = recipe.positive_class, recipe.params
    if len(classes) > 2 and event is not None:
        detail = f"`positive_class` is for two classes, and the target has {len(classes)}: "
        raise Invalid("invalid_request", detail + f"{listed(classes)}.")
    if event is not None:
        event = find_class(event, classes, "positive_class")
    elif len(classes) == 2:
        usual = (name for name in classes if text_key(name) in USUAL_EVENTS)
        event = next(usual, classes[int(counts[1] <= counts[0])])
    if isinstance(given := params.class_weight, dict):
        weights = {find_class(label, classes, "class_weight"): w for label, w in given.items()}
        params = params.model_copy(update={"class_weight": weights})
    return recipe.model_copy(update={"positive_class": event, "params": params})


def _check_sizes(recipe: Recipe, n_rows: int, n_features: int) -> None:
    for name, most, of in (
        ("max_features", n_features, "features"),
        ("max_samples", n_rows, "rows"),
    ):
        if isinstance(given := getattr(recipe.params, name, None), int) and given > most:
            detail = f"`{name}` is {given:,}, but there are only {most:,} {of} to train on."
            raise Invalid("invalid_request", detail)
    if 2 * (leaf := getattr(recipe.params, "min_samples_leaf", 0)) > n_rows:
        detail = f"`min_samples_leaf` is {leaf:,}, so {n_rows:,} training rows cannot be split."
        raise Invalid("invalid_request", detail)


def read_labelled(
    table: Table, schema: Schema, target: Feature, weight: str | None, notices: list[Notice]
) -> Rows:
    """The labelled rows of a second dataset, read by a model's schema."""
    try:
        matrix = foreign_matrix(table, schema)
        codes = foreign_matrix(table, schema.of([target]))[:, 0]
        weights = None
        if weight is not None:
            weights = foreign_matrix(table, schema.of([Feature(name=weight, type="numeric")]))[:, 0]
        if (unknown := codes == UNSEEN).any():
            row = int(unknown.argmax()) + 1
            detail = f"Row {row} has a {target.name!r} that is none of {listed(target.levels)}."
            raise Invalid.at("unknown_class", detail, target.name, row)
        if not (usable := _usable_rows(codes, weights, target.name, notices)).any():
            raise Invalid.at("no_labels", f"No row has a {target.name!r}.", target.name)
    except Invalid as refusal:
        detail = f"The second dataset does not fit the model. {refusal.detail}"
        raise Invalid(refusal.code, detail, refusal.faults) from None
    return Rows(matrix, np.nan_to_num(codes).astype(np.int64), weights).take(usable)
