"""What an ensemble owes to its members: error as they are added, and how they differ."""

import numpy as np
from pydantic import BaseModel, Field

from service.ml.evaluation.curves.inputs import CurveInputs, CurveOptions, not_applicable
from service.ml.evaluation.metrics import Scored, brier
from service.ml.features.labelled import Rows
from service.ml.model import Model
from service.ml.predictors.bags import NO_BAGS, out_of_bag_rows
from service.ml.predictors.rowwise import likeliest
from service.runtime.arrays import Array


class ErrorCurve(BaseModel):
    """`error`: the error rate of the first 1, 2, ... members' raw shares, on up to 10,000 rows."""

    members: list[int] = Field(description="How many members.")
    training: list[float | None] = Field(description="On the training rows.")
    oob: list[float | None] | None = Field(description="On the rows out of bag so far.")
    validation: list[float | None] | None = Field(
        description="On the held-out rows. Null if the served model learned from every row."
    )


def _as_members_saw(inputs: CurveInputs) -> Rows:
    """The sample of training rows, in the form that gives honest out-of-bag scores."""
    rows = inputs.samples[0]
    return rows._replace(matrix=inputs.saved_scores.sample_cross_fit.apply(rows.matrix))


def _errors(model: Model, rows: Rows, bags: Array = NO_BAGS) -> list[float | None]:
    sums, errors = np.zeros(1), list[float | None]()
    for member, outputs in enumerate(model.predictor.member_sums(rows.matrix)):
        sums = sums + (
            outputs * out_of_bag_rows(bags[member], len(outputs))[:, None] if len(bags) else outputs
        )
        scored = Scored(model.predictor.shares(sums), rows.labels, rows.weights).answered()
        wrong = likeliest(scored.probabilities, model.precedence) != scored.labels
        errors.append(scored.mean(wrong) if len(wrong) else None)
    return errors


def error_curve(inputs: CurveInputs, options: CurveOptions) -> ErrorCurve:
    """Scores samples of the rows again, adding one member at a time."""
    model = inputs.model
    if model.predictor.n_members < 2:
        raise not_applicable("it has one member only")
    (training, held_out), bags = inputs.samples, inputs.saved_scores.sample_bags
    return ErrorCurve(
        members=list(range(1, model.predictor.n_members + 1)),
        training=_errors(model, training),
        oob=_errors(model, _as_members_saw(inputs), bags) if len(bags) else None,
        validation=held_out and _errors(model, held_out),
    )


class Diversity(BaseModel):
    """`diversity`: why averaging helped, from up to 10,000 out-of-bag rows."""

    strength: float = Field(description="Breiman's: the mean margin of the members' votes.")
    correlation: float | None = Field(
        description="Breiman's mean correlation between members. Lower is better."
    )
    member_brier: float = Field(description="The members' mean Brier score: the next two together.")
    ensemble_brier: float = Field(description="The Brier score of their average.")
    variance: float = Field(description="The variance between members, which averaging removed.")


def diversity(inputs: CurveInputs, options: CurveOptions) -> Diversity:
    """Compares each member's answers on its out-of-bag rows with the ensemble's."""
    model, bags = inputs.model, inputs.saved_scores.sample_bags
    n_rows = len(inputs.saved_scores.sample)
    # In a blend each row is out of one bag only, so members cannot be compared on it.
    if sum(int(out_of_bag_rows(bag, n_rows).sum()) for bag in bags) in (0, n_rows):
        raise not_applicable("it needs the out-of-bag rows of a forest or of bagging")
    rows, one_hot = _as_members_saw(inputs), np.eye(len(model.classes))
    member_votes = []
    votes, sums, squares = (np.zeros((n_rows, len(one_hot))) for _ in range(3))
    for bag, outputs in zip(bags, model.predictor.member_sums(rows.matrix), strict=True):
        is_out, chosen = out_of_bag_rows(bag, n_rows), likeliest(outputs, model.precedence)
        member_votes.append(np.where(is_out, chosen, -1).astype(np.int16))
        votes += one_hot[chosen] * is_out[:, None]
        sums += outputs * is_out[:, None]
        squares += outputs * model.predictor.shares(outputs) * is_out[:, None]

    counted = np.flatnonzero(votes.any(axis=1))
    votes, sums, squares = votes[counted], sums[counted], squares[counted]
    scored = Scored(model.predictor.shares(sums), *rows.take(counted)[1:])
    spread = squares.sum(axis=1) / sums.sum(axis=1) - (scored.probabilities**2).sum(axis=1)
    variance = scored.mean(spread) / (2 if len(one_hot) == 2 else 1)

    # Breiman (2001), appendix II.
    shares, is_true = votes / votes.sum(axis=1, keepdims=True), one_hot[scored.labels] == 1
    rival = np.where(is_true, -1, shares).argmax(axis=1)
    margin = shares[is_true] - shares[np.arange(len(rival)), rival]
    strength, deviations = scored.mean(margin), []
    for chosen in (chosen[counted] for chosen in member_votes):
        if (is_out := chosen >= 0).any():
            out_of_bag = scored.where(is_out)
            right, misled = (
                out_of_bag.mean((chosen == to)[is_out]) for to in (scored.labels, rival)
            )
            deviations.append(max(right + misled - (right - misled) ** 2, 0) ** 0.5)
    deviation = float(np.mean(deviations))
    return Diversity(
        strength=strength,
        correlation=scored.mean((margin - strength) ** 2) / deviation**2 if deviation else None,
        member_brier=brier(scored) + variance,
        ensemble_brier=brier(scored),
        variance=variance,
    )
