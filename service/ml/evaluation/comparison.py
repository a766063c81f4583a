"""Tests whether one model's AUC is really above another's, on the same rows."""

from statistics import NormalDist

import numpy as np
from pydantic import BaseModel, Field

from service.errors import Invalid, listed
from service.ml.evaluation import ranking
from service.ml.features.labelled import Rows
from service.ml.features.labels import label_key
from service.ml.model import Model
from service.reading.values.texts import text_key
from service.runtime.arrays import Array


class Comparison(BaseModel):
    """DeLong's paired test of two models' AUC on the same rows, two-sided."""

    auc: float = Field(description="Of `model`.")
    against_auc: float = Field(description="Of `against`.")
    difference: float = Field(description="The first less the second.")
    difference_ci: tuple[float, float] = Field(description="Its 95% interval.")
    z: float | None = Field(
        description="The difference over its standard error; null if that is 0."
    )
    p: float = Field(description="The chance of such a difference between equally good models.")


def target_difference(model: Model, other: Model) -> str | None:
    """How two models' targets differ, if they do. The same labels can mean opposite things."""
    ours, theirs = model.description.target, other.description.target
    has_same_labels = set(map(label_key, ours.levels)) == set(map(label_key, theirs.levels))
    if has_same_labels and text_key(ours.name) == text_key(theirs.name):
        return None
    return (
        f"One model predicts {ours.name!r} ({listed(ours.levels)}), and the other "
        f"{theirs.name!r} ({listed(theirs.levels)})."
    )


def check_comparable(model: Model, other: Model) -> None:
    """Refuses two models that do not predict the same two classes."""
    if len(model.classes) > 2:
        raise Invalid("not_comparable", "The paired test is for two classes. Leave out `against`.")
    if difference := target_difference(model, other):
        raise Invalid("not_comparable", difference)


def check_testable(rows: Rows) -> None:
    """Refuses rows on which DeLong's test is not valid."""
    if rows.weights is not None and np.ptp(rows.weights):
        detail = "The paired test takes no row weights. Use a dataset without the weight column."
        raise Invalid("not_comparable", detail)
    if np.bincount(rows.labels, minlength=2).min() < 2:
        raise Invalid("not_comparable", "The paired test needs two or more rows of each class.")


def paired_test(scores: Array, other_scores: Array, is_event: Array) -> Comparison:
    """DeLong's test of two models' scores for the same rows."""
    ours, theirs = ranking.rank(scores, is_event), ranking.rank(other_scores, is_event)
    placed = ranking.placements(ours, is_event) - ranking.placements(theirs, is_event)
    difference = ranking.auc(ours) - ranking.auc(theirs)
    error = (ranking.delong_variance(placed, is_event) or 0) ** 0.5
    z = difference / error if error else None
    return Comparison(
        auc=ranking.auc(ours),
        against_auc=ranking.auc(theirs),
        difference=difference,
        difference_ci=(difference - ranking.Z_95 * error, difference + ranking.Z_95 * error),
        z=z,
        p=float(difference == 0) if z is None else 2 * NormalDist().cdf(-abs(z)),
    )
