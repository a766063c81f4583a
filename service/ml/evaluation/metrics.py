"""The figures that describe a model on one set of labelled rows."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from service.ml.evaluation import ranking
from service.ml.predictors.rowwise import likeliest
from service.runtime.arrays import Array

SMALLEST_PROBABILITY = float(np.finfo(np.float64).eps)


class Scored(NamedTuple):
    """Labelled rows with a model's probabilities."""

    probabilities: Array  # float64 (rows, classes)
    labels: Array  # int64 (rows,)
    weights: Array | None = None

    @classmethod
    def joined(cls, parts: Sequence["Scored"]) -> "Scored":
        fields = zip(*parts, strict=True)
        return cls(*(np.concatenate(field) for field in fields if field[0] is not None))

    def where(self, chosen: Array) -> "Scored":
        """Only the chosen rows."""
        weights = None if self.weights is None else self.weights[chosen]
        return Scored(self.probabilities[chosen], self.labels[chosen], weights)

    def answered(self) -> "Scored":
        """Without the rows that have no out-of-bag prediction, because every member drew them."""
        unanswered = np.isnan(self.probabilities[:, 0])
        return self.where(~unanswered) if unanswered.any() else self

    def mean(self, values: Array) -> float:
        """The mean of a value for each row, by their weights."""
        return float(np.average(values, weights=self.weights))


class Confusion(BaseModel):
    """`matrix[i][j]` counts the rows of class `labels[i]` that were predicted as `labels[j]`."""

    labels: list[str] = Field(description="The classes, in the order of rows and columns.")
    rows: Literal["observed"] = Field("observed", description="What the rows stand for.")
    columns: Literal["predicted"] = Field("predicted", description="What the columns stand for.")
    matrix: list[list[int | float]] = Field(description="Counts, or sums of row weights.")


class Metrics(BaseModel):
    """How a model did on one set of rows."""

    rows: int = Field(description="How many rows counted.")
    auc: float | None = Field(
        description="Area under the ROC curve: 0.5 is chance and 1 is perfect. With many classes, "
        "the mean of each against the rest. Null if the rows have one class only."
    )
    auc_ci: tuple[float, float] | None = Field(
        description="DeLong's 95% interval. Null with row weights, groups or many classes."
    )
    accuracy: float = Field(description="The share of rows whose likeliest class is the true one.")
    log_loss: float = Field(description="Mean of -ln(probability of the true class).")
    brier: float = Field(
        description="Mean squared error of the positive class's probability; with many classes, "
        "summed over the classes."
    )
    ks: float | None = Field(
        description="The widest gap between the two classes' score distributions. Two classes only."
    )
    gini: float | None = Field(description="2 x AUC - 1. Two classes only.")
    mean_probability: float | None = Field(
        None, description="The positive class's mean probability. Two classes only."
    )
    event_rate: float | None = Field(
        None, description="The share of rows that are of that class. The two should be close."
    )
    confusion: Confusion = Field(description="Observed against predicted classes.")


def log_loss(scored: Scored) -> float:
    """The mean of -ln(probability of the true class)."""
    of_true_class = scored.probabilities[np.arange(len(scored.labels)), scored.labels]
    return scored.mean(-np.log(of_true_class.clip(SMALLEST_PROBABILITY, 1)))


def brier(scored: Scored) -> float:
    """The mean squared error of the probabilities: of one class if there are two, else summed."""
    n_classes = scored.probabilities.shape[1]
    misses = scored.probabilities - (scored.labels[:, None] == np.arange(n_classes))
    return scored.mean((misses**2).sum(axis=1)) / (2 if n_classes == 2 else 1)


def confusion_of(scored: Scored, classes: list[str], precedence: Array) -> Confusion:
    """Counts the rows by true and likeliest class."""
    cells = scored.labels * len(classes) + likeliest(scored.probabilities, precedence)
    counts = np.bincount(cells, scored.weights, len(classes) ** 2)
    return Confusion(labels=classes, matrix=counts.reshape(len(classes), -1).tolist())


def measure(
    scored: Scored,
    classes: list[str],
    positive: int | None,
    precedence: Array,
    is_grouped: bool = False,
    is_weighted_by_class: bool = False,
) -> Metrics:
    """All the metrics of one set of rows.

    DeLong's interval needs independent rows that weigh the same within each class. The two flags
    say whether these are.
    """
    probabilities, labels, weights = scored
    auc = interval = ks = gini = None
    if positive is None:
        auc = ranking.macro_auc(probabilities, labels, weights)
    elif (ranked := ranking.rank(probabilities[:, positive], labels == positive, weights)).has_both:
        auc, ks = ranking.auc(ranked), ranking.ks(ranked)
        gini = 2 * auc - 1
        if (weights is None or is_weighted_by_class) and not is_grouped:
            interval = ranking.delong_interval(ranked, labels == positive)
    return Metrics(
        rows=len(labels),
        auc=auc,
        auc_ci=interval,
        accuracy=scored.mean(likeliest(probabilities, precedence) == labels),
        log_loss=log_loss(scored),
        brier=brier(scored),
        ks=ks,
        gini=gini,
        mean_probability=None if positive is None else scored.mean(probabilities[:, positive]),
        event_rate=None if positive is None else scored.mean(labels == positive),
        confusion=confusion_of(scored, classes, precedence),
    )


class ModelMetrics(BaseModel):
    """The model on three sets of rows. Judge it by `validation`, or else by `oob`."""

    validation: Metrics | None = Field(description="Rows that played no part in training.")
    oob: Metrics | None = Field(
        description="Training rows, each scored only by the members that did not draw it. Null "
        "with a `group` or `time`, where such rows leak."
    )
    training: Metrics | None = Field(
        description="The rows that it learned from. These figures flatter it."
    )
