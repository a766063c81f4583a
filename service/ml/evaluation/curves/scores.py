"""The curves that need nothing but a model's scores and the true labels."""

import numpy as np
from pydantic import BaseModel, Field

from service.ml.evaluation import ranking
from service.ml.evaluation.curves.inputs import CurveInputs, CurveOptions, not_applicable
from service.ml.evaluation.metrics import Confusion, Scored, confusion_of
from service.ml.evaluation.saved_scores import RowSet
from service.runtime.arrays import Array

MOST_POINTS = 500
BANDS = 10


class OnRows(BaseModel):
    """The base of every curve that is drawn from one set of rows."""

    measured_on: RowSet = Field(description="Which rows it shows.")


class OfClass(OnRows):
    """The base of those that show one class against the rest."""

    label: str = Field(description="The class that counts as the event.")


def _ranked(scored: Scored, label: int) -> ranking.Ranking:
    ranked = ranking.rank(scored.probabilities[:, label], scored.labels == label, scored.weights)
    if not ranked.has_both:
        raise not_applicable("those rows do not have both that class and another")
    return ranked


def _from_the_top(weights: Array) -> Array:
    """The share of the weight at or above each score, highest score first, starting at none."""
    reached = np.r_[0, np.cumsum(weights[::-1])]
    return reached / reached[-1]  # type: ignore[no-any-return]


class RocLine(BaseModel):
    """One class against the rest, at up to 500 thresholds."""

    label: str = Field(description="The class.")
    auc: float = Field(description="The area under the whole curve.")
    false_positive_rate: list[float] = Field(description="1 - specificity, at each point.")
    true_positive_rate: list[float] = Field(description="Sensitivity, at each point.")
    thresholds: list[float | None] = Field(description="The least probability taken as an event.")


class Roc(OnRows):
    """`roc`: true against false positives, as the threshold falls."""

    lines: list[RocLine] = Field(description="One, or with many classes one for each.")


def roc(inputs: CurveInputs, options: CurveOptions) -> Roc:
    """The ROC curve of the chosen class or, with many and none chosen, of each."""
    rows, scored = inputs.scored(options)
    labels, lines = inputs.labels(options), []
    for label in labels if len(labels) == 1 else np.unique(scored.labels).tolist():
        ranked = _ranked(scored, label)
        false, true = _from_the_top(ranked.others), _from_the_top(ranked.events)
        kept = np.arange(len(false))
        if len(kept) > MOST_POINTS:  # Evenly along the curve.
            kept = np.unique(np.searchsorted(false + true, np.linspace(0, 2, MOST_POINTS)))
        lines.append(
            RocLine(
                label=inputs.model.classes[label],
                auc=ranking.auc(ranked),
                false_positive_rate=false[kept].tolist(),
                true_positive_rate=true[kept].tolist(),
                thresholds=[None, *ranked.scores[::-1][kept[1:] - 1].tolist()],
            )
        )
    return Roc(measured_on=rows, lines=lines)


class ConfusionCurve(Confusion, OnRows):
    """`confusion`: observed against predicted classes."""


def confusion(inputs: CurveInputs, options: CurveOptions) -> ConfusionCurve:
    """Counts the rows by their true class and their likeliest one."""
    rows, scored = inputs.scored(options)
    counts = confusion_of(scored, inputs.model.classes, inputs.model.precedence)
    return ConfusionCurve(measured_on=rows, **counts.model_dump())


class Margins(BaseModel):
    """`margins`: the true class's raw share less the greatest other. Below 0 is an error."""

    shares: list[float] = Field(description="Cumulative shares of the rows, from 0 to 1.")
    margins: dict[RowSet, list[float]] = Field(description="The margin at each of those shares.")


def margins(inputs: CurveInputs, options: CurveOptions) -> Margins:
    """The quantiles of the margins that were saved at training, for each set of rows."""
    shares, saved_scores = np.arange(201) / 200, inputs.saved_scores
    return Margins(
        shares=shares.tolist(),
        margins={
            rows: np.quantile(
                margin, shares, weights=saved_scores.scored[rows].weights, method="inverted_cdf"
            ).tolist()
            for rows, margin in saved_scores.margins.items()
        },
    )


class Band(BaseModel):
    """About a tenth of the rows, by score."""

    rows: float = Field(description="How many rows it has, or their weight.")
    predicted: float = Field(description="Their mean probability of the event.")
    observed: float = Field(description="The share of them that are events.")


class CalibrationCurve(OfClass):
    """`calibration`: whether events happen as often as was predicted."""

    overall: Band = Field(description="All the rows together.")
    bands: list[Band] = Field(description="From the lowest scores to the highest.")


def calibration_of(ranked: ranking.Ranking) -> tuple[Band, list[Band]]:
    """Predicted and observed rates, overall and for each tenth of the rows by score."""
    weights = ranked.events + ranked.others
    band = ((np.cumsum(weights) - weights / 2) / weights.sum() * BANDS).astype(np.int64)

    def of(which: Array) -> Band:
        rows = weights[which].sum()
        predicted = (weights * ranked.scores)[which].sum() / rows
        return Band(rows=rows, predicted=predicted, observed=ranked.events[which].sum() / rows)

    return of(band >= 0), [of(band == number) for number in np.unique(band)]


def calibration(inputs: CurveInputs, options: CurveOptions) -> CalibrationCurve:
    """Predicted beside observed rates, for each tenth of the rows by score."""
    (rows, scored), label = inputs.scored(options), inputs.model.label_of(options.label)
    overall, bands = calibration_of(_ranked(scored, label))
    name = inputs.model.classes[label]
    return CalibrationCurve(measured_on=rows, label=name, overall=overall, bands=bands)


class Decile(BaseModel):
    """A tenth of the rows, and all that score higher. Tied rows are shared out evenly."""

    share_of_rows: float = Field(description="The share of all rows, so far.")
    event_rate: float = Field(description="Within this tenth.")
    share_of_events: float = Field(description="The share of all events, so far: the gain.")
    share_of_others: float = Field(description="The share of all other rows, so far.")
    lift: float = Field(description="The gain, over the share of rows.")
    ks: float = Field(description="The gap between the shares of events and of others.")


class Gains(OfClass):
    """`gains`: how many of the events the highest scores capture."""

    ks: float = Field(description="The widest gap at any score.")
    deciles: list[Decile] = Field(description="From the highest scores to the lowest.")


def gains(inputs: CurveInputs, options: CurveOptions) -> Gains:
    """The share of the events that each further tenth of the rows captures."""
    (rows, scored), label = inputs.scored(options), inputs.model.label_of(options.label)
    ranked, tenths = _ranked(scored, label), np.arange(BANDS + 1) / BANDS
    reached = _from_the_top(ranked.events + ranked.others)
    events, others = (
        np.interp(tenths, reached, _from_the_top(side)) for side in (ranked.events, ranked.others)
    )
    rate = ranked.events.sum() / (ranked.events + ranked.others).sum()
    deciles = [
        Decile(
            share_of_rows=tenths[at],
            event_rate=(events[at] - events[at - 1]) * rate * BANDS,
            share_of_events=events[at],
            share_of_others=others[at],
            lift=events[at] / tenths[at],
            ks=abs(events[at] - others[at]),
        )
        for at in range(1, BANDS + 1)
    ]
    name = inputs.model.classes[label]
    return Gains(measured_on=rows, label=name, ks=ranking.ks(ranked), deciles=deciles)


class Cutoff(BaseModel):
    """What follows from approving every row whose probability of the event is below a threshold."""

    threshold: float = Field(description="Rows at or above it are refused.")
    approval_rate: float = Field(description="The share of rows approved.")
    bad_rate: float | None = Field(description="The share of the approved that are events.")
    true_positives: float = Field(description="Events refused.")
    false_positives: float = Field(description="Other rows refused.")
    true_negatives: float = Field(description="Other rows approved.")
    false_negatives: float = Field(description="Events approved.")
    cost: float = Field(description="The cost of the mistakes, per row.")


class Cutoffs(OfClass):
    """`cutoffs`: the table from which to choose a policy."""

    cheapest: Cutoff = Field(description="The threshold that costs least on these rows.")
    break_even: float = Field(description="The cheapest in theory, if the probabilities are right.")
    cutoffs: list[Cutoff] = Field(description="At every hundredth from 0 to 1.")


def cutoffs(inputs: CurveInputs, options: CurveOptions) -> Cutoffs:
    """Approvals, bad loans and cost at each threshold, and the cheapest of all thresholds."""
    (rows, scored), label = inputs.scored(options), inputs.model.label_of(options.label)
    ranked = _ranked(scored, label)
    miss, false_alarm = options.false_negative_cost or 1, options.false_positive_cost or 1
    events, others = (np.r_[0, np.cumsum(side)] for side in (ranked.events, ranked.others))
    total = events[-1] + others[-1]
    costs = (miss * events + false_alarm * (others[-1] - others)) / total

    def at(threshold: float) -> Cutoff:
        below = np.searchsorted(ranked.scores, threshold)
        approved = events[below] + others[below]
        return Cutoff(
            threshold=threshold,
            approval_rate=approved / total,
            bad_rate=events[below] / approved if approved else None,
            true_positives=events[-1] - events[below],
            false_positives=others[-1] - others[below],
            true_negatives=others[below],
            false_negatives=events[below],
            cost=costs[below],
        )

    return Cutoffs(
        measured_on=rows,
        label=inputs.model.classes[label],
        cheapest=at(
            np.r_[ranked.scores, max(np.nextafter(ranked.scores[-1], 2), 1)][costs.argmin()]
        ),
        break_even=false_alarm / (miss + false_alarm),
        cutoffs=[at(hundredth / 100) for hundredth in range(101)],
    )
