"""How much each feature matters: what is lost when its values are shuffled among the rows."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from service.ml.evaluation.metrics import Scored
from service.ml.evaluation.ranking import macro_auc
from service.ml.features.level_rates import NO_CROSS_FIT, CrossFit
from service.ml.predictors.bags import bags_of
from service.ml.predictors.base import Predictor, ShuffleRows
from service.ml.predictors.rowwise import likeliest
from service.runtime.arrays import Array
from service.runtime.threads import in_threads

MOST_ROWS_FOR_EACH_TREE = 5_000  # Averaging over the trees steadies that measure.
MOST_CELLS = 50_000_000  # Of features x rows x classes, which bounds the memory.
ROWS_WORTH_REPEATING = 5_000  # With fewer rows one shuffle is noisy, so several are averaged.
MOST_REPEATS = 5


class FeatureImportance(BaseModel):
    """Four views of one feature. The first three are null if no rows were held out or OOB."""

    name: str = Field(description="The feature.")
    auc_drop: float | None = Field(
        None, description="The model's AUC, less its AUC with this feature shuffled. The ranking."
    )
    error_increase: float | None = Field(
        None, description="The model's error rate with this feature shuffled, less its error rate."
    )
    tree_error_increase: float | None = Field(
        None, description="The same for each tree alone, averaged: randomForest's type 1, unscaled."
    )
    tree_error_increase_se: float | None = Field(
        None, description="The standard error of that average over the trees."
    )
    impurity: float | None = Field(
        None,
        description="Share of the trees' gain in training, summing to 100. It flatters features "
        "with many distinct values.",
    )


class Importance(BaseModel):
    """Which features the model leans on."""

    measured_on: Literal["oob", "validation"] | None = Field(
        description="The rows that were shuffled: out-of-bag ones, or else the validation rows."
    )
    rows: int = Field(description="How many rows were shuffled. Large sets are sampled.")
    features: list[FeatureImportance] = Field(description="Most important first.")


def measure_importance(
    predictor: Predictor,
    names: list[str],
    impurity: Array | None,
    rows: ShuffleRows | None,
    precedence: Array,
    seed: int,
    n_jobs: int,
    cross_fit: CrossFit = NO_CROSS_FIT,
) -> Importance:
    """Permutation importance on a sample of `rows`, if there are any, beside the trees' gain.

    `cross_fit` is that of the rows, if they are training rows.
    """
    measures = {} if impurity is None else {"impurity": 100 * impurity}
    if rows is not None:
        random = np.random.default_rng(seed)
        rows = _in_random_order(
            rows, len(precedence), predictor.most_rows_to_shuffle, random, cross_fit
        )
        measures |= _of_ensemble(predictor, rows, precedence, random, n_jobs)
        fewer = _in_random_order(rows, len(precedence), MOST_ROWS_FOR_EACH_TREE, random)
        measures |= _of_members(predictor.member_error_changes(fewer, precedence, random, n_jobs))
    features = [
        FeatureImportance(
            name=name, **{key: row[at] for key, row in measures.items() if np.isfinite(row[at])}
        )
        for at, name in enumerate(names)
    ]
    features.sort(key=lambda feature: (feature.auc_drop or 0, feature.impurity or 0), reverse=True)
    if rows is None:
        return Importance(measured_on=None, rows=0, features=features)
    measured_on: Literal["oob", "validation"] = "oob" if len(rows.bags) else "validation"
    return Importance(measured_on=measured_on, rows=len(rows.labels), features=features)


def _in_random_order(
    rows: ShuffleRows,
    n_classes: int,
    most: int,
    random: np.random.Generator,
    cross_fit: CrossFit = NO_CROSS_FIT,
) -> ShuffleRows:
    n_rows, n_features = rows.matrix.shape
    chosen = random.permutation(n_rows)[
        : min(most, max(MOST_CELLS // (n_features * n_classes), 100))
    ]
    weights = None if rows.weights is None else rows.weights[chosen]
    return ShuffleRows(
        cross_fit.take(chosen).apply(rows.matrix[chosen]),
        rows.labels[chosen],
        weights,
        bags_of(rows.bags, chosen),
    )


def _of_ensemble(
    predictor: Predictor,
    rows: ShuffleRows,
    precedence: Array,
    random: np.random.Generator,
    n_jobs: int,
) -> dict[str, Array]:
    n_rows, n_features = rows.matrix.shape
    sums = predictor.sums(rows.matrix, rows.bags, n_jobs)

    def auc_and_error(sums: Array) -> tuple[float, float]:
        # Rounded, so that adding a change and taking it away again cannot break a tie.
        shares = predictor.shares(sums).round(12)
        scored = Scored(shares, rows.labels, rows.weights).answered()
        wrong = likeliest(scored.probabilities, precedence) != scored.labels
        auc = macro_auc(*scored)
        return (np.nan, np.nan) if auc is None else (auc, scored.mean(wrong))

    figures, unshuffled = [], auc_and_error(sums)

    def measured(change: Array) -> tuple[float, float]:
        return auc_and_error(sums + change) if change.any() else unshuffled

    for _ in range(min(max(ROWS_WORTH_REPEATING // n_rows, 1), MOST_REPEATS)):
        shifts = random.integers(1, max(n_rows, 2), (n_features,))
        changes = list(predictor.shuffled_changes(rows.matrix, rows.bags, shifts, n_jobs))
        figures.append(in_threads(measured, changes, n_jobs if n_rows > 5_000 else 1))
    change = (np.array(figures) - unshuffled).mean(axis=0)
    return {"auc_drop": 0.0 - change[:, 0], "error_increase": change[:, 1]}


def _of_members(changes: Array) -> dict[str, Array]:
    measures = {"tree_error_increase": changes.mean(axis=0)} if len(changes) else {}
    if len(changes) > 1:
        measures["tree_error_increase_se"] = changes.std(axis=0, ddof=1) / len(changes) ** 0.5
    return measures
