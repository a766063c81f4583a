"""Checks a recipe against its table, and settles its classes, features and validation rows.

This is quick, so it runs when a model is asked for: what it can see to be wrong is refused then.
"""

from dataclasses import dataclass, replace

import numpy as np

from service.errors import Invalid, Notice, TooLarge, listed, notice, suggest
from service.ml.algorithms.base import Choice
from service.ml.algorithms.stratifying import leaves_every_class
from service.ml.features.column_kinds import is_date, is_identifier
from service.ml.features.labelled import usable_rows
from service.ml.features.labels import conventional_event, self_described_bad
from service.ml.features.levels import find_class
from service.ml.features.matrices import schema_of, source_matrix
from service.ml.features.schema import Feature
from service.ml.predictors import population
from service.ml.predictors.trees.splitting import MAX_ROWS
from service.ml.training import splits
from service.ml.training.recipe import Recipe, Validation
from service.reading.columns import StoredColumn
from service.reading.options import Limits
from service.reading.table import Table, TableInfo
from service.runtime.arrays import Array

FEW_WHOLE_NUMBERS = 20
COMMON = 0.6


@dataclass(frozen=True)
class Plan:
    """A recipe settled against its table: the features, classes, rows and validation folds."""

    recipe: Recipe  # With its labels spelled as the data spells them, and no default left open.
    target: Feature  # Its levels are the classes.
    columns: list[StoredColumn]  # The features.
    used: Array  # The numbers of the rows that have a label. The next four are of those rows.
    labels: Array
    weights: Array | None
    ordering: splits.Ordering
    folds: list[Array]
    notices: list[Notice]
    chosen: tuple[Choice, ...]  # What the request left open, and the plan has settled.

    @property
    def classes(self) -> list[str]:
        return self.target.levels

    @property
    def positive(self) -> int | None:
        event = self.recipe.positive_class
        return None if event is None else self.classes.index(event)

    @property
    def training(self) -> Array:
        """Which rows the served model learns from."""
        validation = self.recipe.validation
        if validation.fraction is None or validation.refit:
            return np.ones(len(self.labels), bool)
        return ~self.folds[0]

    @property
    def population(self) -> population.ClassWeights:
        weights = None if self.weights is None else self.weights[self.training]
        return population.class_weights(
            self.labels[self.training], weights, self.positive, self.recipe.population_rate
        )


def columns_to_plan(recipe: Recipe) -> list[str | None]:
    """The only columns whose cells `make_plan` reads."""
    return [recipe.target, recipe.weight, recipe.validation.group, recipe.validation.column]


def make_plan(table: Table, recipe: Recipe, limits: Limits) -> Plan:
    """Settles a recipe, or refuses it with the cause. It reads no feature column."""
    columns, notices = choose_features(table.info, recipe)
    if not columns:
        raise Invalid(
            "no_features",
            "No usable feature is left: every other column is ignored, constant, a date or an "
            "identifier. Name a date or an identifier in `include` to use it.",
        )
    target = table.info.column(recipe.target, "target")
    _check_target(target, recipe, limits)
    target_schema = schema_of(table, [target], [target.name])
    codes = source_matrix(table, target_schema)[:, 0]
    weights = read_weights(table, recipe.weight)
    used = np.flatnonzero(usable_rows(codes, weights, recipe.target, notices))
    present, labels = np.unique(codes[used], return_inverse=True)
    classes = [target_schema.features[0].levels[int(code)] for code in present]
    if len(classes) < 2:
        what = f"one class only, {classes[0]!r}" if classes else "no values"
        detail = f"The target {target.name!r} has {what}. A model needs rows of two or more."
        raise Invalid.at("one_class", detail, column=target.name)
    ordering = _ordering(table, recipe.validation, used)
    folds = _folds(labels, ordering, classes, recipe)
    event, chosen = _positive_class(recipe, classes, np.bincount(labels))
    recipe = recipe.model_copy(update={"positive_class": event})
    weights = None if weights is None else weights[used]
    as_feature = target_schema.features[0].model_copy(update={"levels": classes})
    plan = Plan(
        recipe, as_feature, columns, used, labels, weights, ordering, folds, notices, chosen
    )
    return replace(plan, recipe=with_params_settled(plan, recipe))


def with_params_settled(plan: Plan, recipe: Recipe) -> Recipe:
    """Checks an algorithm and its parameters against the plan's rows, features and classes."""
    most_held = max((int(held.sum()) for held in plan.folds), default=0)
    _check_sizes(recipe, len(plan.labels) - most_held, len(plan.columns))
    _check_constraints(recipe, plan.columns, len(plan.classes))
    if not isinstance(by_label := recipe.params.class_weight, dict):
        return recipe
    weights = {find_class(label, plan.classes, "class_weight"): w for label, w in by_label.items()}
    return recipe.model_copy(
        update={"params": recipe.params.model_copy(update={"class_weight": weights})}
    )


def choose_features(info: TableInfo, recipe: Recipe) -> tuple[list[StoredColumn], list[Notice]]:
    """The columns that are to be features, and a warning for each that is left out unasked."""
    roles = {info.column(recipe.target, "target").name: "target"}
    validation = recipe.validation
    claims = [("weight", recipe.weight), ("group", validation.group), ("column", validation.column)]
    claims += [("ignore", name) for name in recipe.ignore]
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
        if use is None and is_identifier(column):
            message = f"{column.name!r} looks like an identifier, so it is not a feature. "
            message += "Name it in `include` to use it."
            notices.append(notice("identifier_left_out", message, column.name))
        elif use is None and is_date(column):
            message = (
                f"{column.name!r} is a date, so it is not a feature: later applicants' dates lie "
                "beyond all that training saw. Turn it into an age or a duration, or name it in "
                "`include`."
            )
            notices.append(notice("date_left_out", message, column.name))
        elif use in (None, "include") and column.distinct + (column.missing > 0) < 2:
            message = f"{column.name!r} is the same in every row, so it is not a feature."
            notices.append(notice("constant_left_out", message, column.name))
        elif use in (None, "include"):
            columns.append(column)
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


def read_weights(table: Table, name: str | None) -> Array | None:
    """The named column as row weights, or None if there is no name."""
    if name is None:
        return None
    if (column := table.info.column(name, "weight")).type != "numeric":
        raise Invalid.at("invalid_weight", f"The weight {name!r} is not numeric.", column=name)
    return source_matrix(table, schema_of(table, [column], []))[:, 0]


def _ordering(table: Table, validation: Validation, used: Array) -> splits.Ordering:
    if validation.group is not None:
        column = table.info.column(validation.group, "group")
        as_levels = [column.name] if column.type != "numeric" else []
        codes = source_matrix(table, schema_of(table, [column], as_levels))[used, 0]
        # A row with no group stands alone.
        return splits.Ordering(groups=np.unique(codes, return_inverse=True, equal_nan=False)[1])
    if validation.column is None:
        return splits.Ordering()
    if (column := table.info.column(validation.column, "column")).type not in ("date", "numeric"):
        detail = f"Validation by time needs dates or numbers, and {column.name!r} has neither."
        raise Invalid.at("invalid_time", detail, column.name)
    times = source_matrix(table, schema_of(table, [column], []))[used, 0]
    if np.isnan(times).any():
        row = int(used[np.isnan(times).argmax()]) + 1
        detail = f"Row {row} has no {column.name!r}, so it cannot be placed in time."
        raise Invalid.at("invalid_time", detail, column.name, row)
    return splits.Ordering(times=times)


def _folds(
    labels: Array, ordering: splits.Ordering, classes: list[str], recipe: Recipe
) -> list[Array]:
    """For each model that validation fits, which rows are held out from it."""
    validation, counts = recipe.validation, np.bincount(labels)
    if validation.method in ("none", "dataset"):
        return []
    if counts.min() < (needed := validation.folds or 2):
        raise Invalid.at(
            "class_too_small",
            f"The class {classes[counts.argmin()]!r} has {counts.min()} of the {needed} rows "
            "needed to split it between training and validation. Mend or remove its rows, or set "
            "`validation.method` to `none`.",
            column=recipe.target,
        )
    placed = ordering.positions(labels, np.random.default_rng(recipe.seed))
    if validation.fraction is None:
        folds = splits.folds(placed, needed)
    else:
        folds = [placed >= 1 - validation.fraction]
    is_complete = len(folds) == (validation.folds or 1)
    if not is_complete or not all(leaves_every_class(held, labels) for held in folds):
        raise Invalid.at(
            "cannot_split",
            "Split in this way, the validation rows or some class's training rows would be empty. "
            "There are too few groups or times, or a class stands only in the last.",
            column=validation.group or validation.column,
        )
    return folds


def _positive_class(
    recipe: Recipe, classes: list[str], counts: Array
) -> tuple[str | None, tuple[Choice, ...]]:
    """The event of a target with two classes and, if the request named none, how it was chosen."""
    if len(classes) > 2:
        for option in ("positive_class", "population_rate"):
            if getattr(recipe, option) is not None:
                detail = f"`{option}` is for two classes, and the target has {len(classes)}: "
                raise Invalid("invalid_request", detail + f"{listed(classes)}.")
        return None, ()
    if recipe.positive_class is not None:
        return find_class(recipe.positive_class, classes, "positive_class"), ()
    event, reason = conventional_event(classes), "That label marks the event by custom."
    if needy := _turns_on_a_guess(recipe, event, classes, counts):
        detail = f"`{needy}` is about the positive class, and the labels do not say which that "
        detail += f"is. Name one of {listed(classes)} in `positive_class`."
        raise Invalid.at("positive_class_required", detail, recipe.target)
    if event is None:
        event = classes[int(counts[1] <= counts[0])]
        reason = f"A guess: it is the rarer class, with {counts.min() / counts.sum():.1%} of rows."
    reason += " Send `positive_class` to choose."
    return event, (Choice(parameter="positive_class", value=event, reason=reason),)


def is_odd_event(event: str, classes: list[str], counts: Array) -> bool:
    """Whether the event is so common that it is probably the good loans, like `1` in `repaid`."""
    is_common = counts[classes.index(event)] > COMMON * counts.sum()
    return bool(is_common) and not self_described_bad(classes)


def _turns_on_a_guess(
    recipe: Recipe, event: str | None, classes: list[str], counts: Array
) -> str | None:
    """A wrong positive class costs nothing by itself, but would turn these options upside down."""
    if event is None and recipe.monotone:
        return "monotone"
    if recipe.population_rate is None or self_described_bad(classes):
        return None
    # A low rate for a common `1`, as in `repaid`, is more likely meant for the other class.
    is_odd = event is None or (
        recipe.population_rate < 0.5 and is_odd_event(event, classes, counts)
    )
    return "population_rate" if is_odd else None


def least_memory(plan: Plan) -> int:
    """Bytes that training must have: the matrix and its bins, and trees of a twentieth size."""
    n_rows, params = len(plan.labels), plan.recipe.params
    leaf, depth = getattr(params, "min_samples_leaf", None), getattr(params, "max_depth", None)
    leaves = n_rows // leaf // 20 if isinstance(leaf, int) else 0
    leaves = min(leaves, 2 ** min(depth, 40)) if isinstance(depth, int) else leaves
    return 10 * n_rows * len(plan.columns) + params.n_bags * (n_rows // 8 + 80 * leaves)


def _check_sizes(recipe: Recipe, n_rows: int, n_features: int) -> None:
    if n_rows > MAX_ROWS:
        raise TooLarge("too_many_rows", f"A model can learn from at most {MAX_ROWS:,} rows.")
    for name, most, of in (
        ("max_features", n_features, "features"),
        ("max_samples", n_rows, "rows"),
    ):
        if isinstance(asked := getattr(recipe.params, name, None), int) and asked > most:
            detail = f"`{name}` is {asked:,}, but there are only {most:,} {of} to train on."
            raise Invalid("invalid_request", detail)
    leaf = getattr(recipe.params, "min_samples_leaf", 0)
    is_default = leaf == getattr(type(recipe.params)(), "min_samples_leaf", 0)
    if not is_default and isinstance(leaf, int) and 2 * leaf > n_rows:
        detail = f"`min_samples_leaf` is {leaf:,}, so {n_rows:,} training rows cannot be split."
        raise Invalid("invalid_request", detail)


def _check_constraints(recipe: Recipe, columns: list[StoredColumn], n_classes: int) -> None:
    numbers = [c.name for c in columns if c.type in ("numeric", "date")]
    numbers = [name for name in numbers if name not in recipe.categorical]
    for role, names in (("monotone", recipe.monotone), ("special_values", recipe.special_values)):
        for name in names:
            if name not in numbers:
                detail = f"`{role}` names {name[:100]!r}, which is not a numeric feature. "
                detail += f"{suggest(name, numbers)} A date or an identifier needs `include`."
                raise Invalid.at("invalid_request", detail, name[:100])
    if recipe.monotone and not (recipe.params.can_be_monotone and n_classes == 2):
        raise Invalid(
            "cannot_be_monotone",
            "`monotone` can be guaranteed only for two classes, and only by random_forest, bagging "
            "of trees, gradient_boosting, scorecard, tree, and a blend without adaboost.",
        )
    if recipe.params.is_scorecard and n_classes > 2:
        detail = f"A scorecard tells two classes apart, and the target has {n_classes}. Merge them "
        raise Invalid.at("too_many_classes", detail + "into two, or use `blend`.", recipe.target)
    if recipe.params.is_scorecard and recipe.calibration == "isotonic":
        detail = (
            "After `isotonic` calibration a scorecard's points would not add up. Use `sigmoid`."
        )
        raise Invalid("invalid_request", detail)
