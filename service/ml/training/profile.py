"""What each column of a table says about a target by itself, in the bins of a scorecard."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import BaseModel, Field
from scipy.stats import rankdata

from service.errors import Invalid, Notice, listed
from service.ml.algorithms.coarse_classing import (
    Classing,
    information_value,
    weight_of_evidence,
    with_round_cuts,
)
from service.ml.algorithms.scorecard import ScorecardParams, class_feature
from service.ml.algorithms.tree_fitting import BinnedData
from service.ml.evaluation import ranking
from service.ml.features.bin_labels import BinValues, describe_groups
from service.ml.features.column_kinds import is_date, is_identifier
from service.ml.features.labelled import Rows
from service.ml.features.levels import find_class
from service.ml.features.matrices import schema_of, source_matrix
from service.ml.features.schema import Feature, FeatureType, fit_to_rows
from service.ml.training.fitting import learner_for
from service.ml.training.plan import Plan, make_plan
from service.ml.training.recipe import Recipe
from service.reading.options import Limits
from service.reading.table import Table
from service.runtime.arrays import Array
from service.runtime.threads import blocks

CELLS_AT_ONCE = 20_000_000  # Columns are binned a few at a time, to bound the memory.
# Correlations take rows x columns x columns steps, so a large table's are of a sample.
FEWEST_ROWS, MOST_ROWS, MOST_STEPS = 1_000, 100_000, 2 * 10**9
FEWEST_PAIRS = 20


class ProfileBin(BinValues):
    """Some of a column's values."""

    rows: int = Field(description="The rows that have them.")
    event_rate: float = Field(description="The share of those that are of the positive class.")
    woe: float = Field(
        description="ln(its share of the others / its share of the events), smoothed."
    )


class Neighbour(BaseModel):
    """The column that says most nearly the same."""

    name: str = Field(description="That column.")
    correlation: float = Field(description="Spearman's, with levels in the order of their risk.")


class ColumnProfile(BaseModel):
    """One column against the target."""

    name: str = Field(description="The column.")
    type: FeatureType = Field(description="How its values are read.")
    information_value: float = Field(
        description="Under 0.02 is useless, and over 0.3 strong. Far more may be a leak."
    )
    auc: float = Field(description="Of its bins' event rates, on these same rows.")
    bins: list[ProfileBin] = Field(description="In order, and then special and missing values.")
    most_correlated: Neighbour | None = Field(description="Null if no other can be compared.")


class Profile(BaseModel):
    """A dataset against a target."""

    target: str = Field(description="The column to be predicted.")
    positive_class: str = Field(description="The event. Every other class counts as none.")
    rows: int = Field(description="The rows that have a target.")
    event_rate: float = Field(description="The share of them that are events.")
    columns: list[ColumnProfile] = Field(description="The highest information value first.")
    warnings: list[Notice] = Field(description="What was left out.")


def profile_of(
    table: Table,
    target: str,
    positive_class: str | None,
    special_values: Sequence[float],
    limits: Limits,
    n_jobs: int,
) -> Profile:
    """Profiles every column but identifiers and constants."""
    dates = [c.name for c in table.info.columns if is_date(c) and not is_identifier(c)]
    request = {"target": target, "include": [name for name in dates if name != target]}
    recipe = Recipe.model_validate(
        request | {"algorithm": "tree", "validation": {"method": "none"}}
    )
    plan = make_plan(table, recipe, limits)
    if positive_class is not None:
        event = find_class(positive_class, plan.classes, "positive_class")
    elif (event := plan.recipe.positive_class or "") not in plan.classes:
        detail = (
            f"The target has many classes. Name one of {listed(plan.classes)} in `positive_class`."
        )
        raise Invalid.at("positive_class_required", detail, target)
    labels = (plan.labels == plan.classes.index(event)).astype(np.int64)
    size = np.clip(MOST_STEPS // len(plan.columns) ** 2, FEWEST_ROWS, MOST_ROWS)
    sample, columns, ranks = np.random.default_rng(0).permutation(len(labels))[:size], [], []
    plan = replace(plan, recipe=plan.recipe.model_copy(update={"positive_class": event}))
    two_classes = plan.target.model_copy(update={"levels": [f"not {event}", event]})
    for block in blocks(len(plan.columns), max(CELLS_AT_ONCE // len(labels), 1)):
        some = replace(plan, columns=plan.columns[block], target=two_classes, labels=labels)
        for column, values in _profiles(table, some, special_values, n_jobs):
            columns.append(column)
            ranks.append(rankdata(values[sample], nan_policy="omit"))
    for column, with_others in zip(columns, _correlations(np.array(ranks)), strict=True):
        if not np.isnan(with_others).all():
            at = int(np.nanargmax(abs(with_others)))
            column.most_correlated = Neighbour(name=columns[at].name, correlation=with_others[at])
    return Profile(
        target=target,
        positive_class=event,
        rows=len(labels),
        event_rate=labels.mean(),
        columns=sorted(columns, key=lambda column: -column.information_value),
        warnings=plan.notices,
    )


def _profiles(
    table: Table, plan: Plan, special_values: Sequence[float], n_jobs: int
) -> Iterator[tuple[ColumnProfile, Array]]:
    """Each of the plan's columns, with values to rank: its numbers, or its levels' event rates."""
    schema = schema_of(table, plan.columns, [])
    matrix = source_matrix(table, schema)[plan.used]
    for feature, values in zip(schema.features, matrix.T, strict=True):
        if feature.type == "numeric":
            feature.special_values = sorted({code for code in special_values if code in values})
    schema = fit_to_rows(schema, matrix, np.ones(len(matrix), bool))
    data = learner_for(plan, schema, n_jobs).training_data(Rows(matrix, plan.labels, None))
    binned = BinnedData(data, is_additive=True)
    for at, (feature, bins) in enumerate(zip(schema.features, binned.by_feature().T, strict=True)):
        classing, values = class_feature(data, binned, at, bins, ScorecardParams()), matrix[:, at]
        if feature.type == "categorical":
            rates = classing.weights[:, 1] / classing.rows.clip(1)
            values = np.where(np.isnan(values), np.nan, rates[classing.group_of[bins]])
        else:
            with_round_cuts(binned.bins, at, classing.group_of, values)
            values = np.where(np.isin(values, feature.special_values), np.nan, values)
        described = describe_groups(feature, at, binned.bins, classing.group_of)
        yield _column_profile(feature, classing, described), values


def _column_profile(
    feature: Feature, classing: Classing, described: list[dict[str, Any]]
) -> ColumnProfile:
    weights, rates = classing.weights, classing.weights[:, 1] / classing.rows.clip(1)
    woe = weight_of_evidence(weights, weights.sum(axis=0))
    is_event = np.tile([False, True], len(rates))
    return ColumnProfile(
        name=feature.name,
        type=feature.type,
        information_value=information_value(weights),
        auc=ranking.auc(ranking.rank(rates.repeat(2), is_event, weights.ravel())),
        bins=[
            ProfileBin(**values, rows=classing.rows[at], event_rate=rates[at], woe=woe[at])
            for at, values in enumerate(described)
            if classing.rows[at]
        ],
        most_correlated=None,
    )


def _correlations(ranks: Array) -> Iterator[Array]:
    """Each column's correlation with every other, over the rows that have both, or else NaN."""
    has = (~np.isnan(ranks)).astype(np.float64)
    values = np.nan_to_num(ranks - (has.sum(axis=1, keepdims=True) + 1) / 2)
    squares = values**2
    for block in blocks(len(ranks), 500):
        n_pairs, ours, theirs = has[block] @ has.T, values[block] @ has.T, has[block] @ values.T
        with np.errstate(all="ignore"):
            spreads = (
                squares[block] @ has.T - ours**2 / n_pairs,
                has[block] @ squares.T - theirs**2 / n_pairs,
            )
            found = (values[block] @ values.T - ours * theirs / n_pairs) / np.sqrt(
                np.prod(spreads, 0)
            )
        found[(n_pairs < min(FEWEST_PAIRS, ranks.shape[1])) | ~(np.min(spreads, 0) > 0.1)] = np.nan
        np.fill_diagonal(found[:, block], np.nan)
        yield from found.clip(-1, 1)
