"""A scorecard as its table of points, which a person can add up by hand.

The base and an applicant's bins add up to the score of a decision, before that is rounded.
"""

import math

import numpy as np
from pydantic import BaseModel, Field

from service.credit.policy import Points
from service.ml.evaluation.curves.inputs import not_applicable
from service.ml.features.bin_labels import BinValues, describe_groups
from service.ml.model import Model
from service.ml.predictors.rowwise import softmax
from service.ml.predictors.scorecard import ScorecardTrees


class ScorecardBin(BinValues):
    """Applicants who get the same points for a feature."""

    rows: int = Field(description="The training rows in it.")
    event_rate: float | None = Field(description="The share of them that are of the bad class.")
    woe: float = Field(description="ln(its share of the goods / its share of the bads), smoothed.")
    points: float = Field(description="What it adds to the score. Higher is better.")


class ScorecardFeature(BaseModel):
    """One feature. Every value is in exactly one of its bins."""

    name: str = Field(description="The feature.")
    information_value: float = Field(description="Under 0.02 is useless, and over 0.3 strong.")
    bins: list[ScorecardBin] = Field(description="In order, and then special and missing values.")


class Scorecard(BaseModel):
    """The base and an applicant's bins add up to the score, before it is rounded."""

    bad_class: str = Field(description="The class of which a high score means a low risk.")
    scale: Points = Field(description="The scale of the points.")
    base_points: float = Field(description="What every applicant starts with.")
    features: list[ScorecardFeature] = Field(description="The most informative first.")
    left_out: dict[str, float] = Field(
        description="The information value of each feature that added nothing, and has no points."
    )


def points_table(model: Model, bad_class: str | None, scale: Points) -> Scorecard:
    """The table of a `scorecard` model, with its calibration worked into the points.

    Without a `bad_class`, it is the model's positive class.
    """
    if not isinstance(card := model.predictor, ScorecardTrees):
        raise not_applicable("only a model whose `algorithm` is `scorecard` has a table of points")
    assert card.intercept is not None
    bad_label = model.label_of(bad_class)
    # Calibration only shifts and scales the log-odds, so two values show by how much.
    served = model.calibrated(softmax(np.array([[0.0, 0.0], [0.0, 1.0]])))
    shift, at_one = np.log(served[:, 1] / served[:, 0])
    table, stretch, sign = card.table, at_one - shift, 1 if bad_label == 1 else -1
    per_log_odds, population = scale.pdo / math.log(2), model.description.population or [1, 1]
    weights, features, left_out = table.group_weights * population, [], {}
    for at in np.argsort(-table.information_values, kind="stable").tolist():
        feature, strength = model.description.inputs.features[at], table.information_values[at]
        if not table.coefficients[at]:
            left_out[feature.name] = strength
            continue
        described = describe_groups(feature, at, card.bins, table.group_of[at])
        bins = [
            ScorecardBin(
                **values,
                rows=table.group_rows[group],
                event_rate=weights[group, bad_label] / total
                if (total := weights[group].sum())
                else None,
                woe=(woe := sign * table.woe[group] + 0.0),
                points=per_log_odds * stretch * table.coefficients[at] * woe,
            )
            for group, values in enumerate(described, table.group_starts[at])
        ]
        features.append(ScorecardFeature(name=feature.name, information_value=strength, bins=bins))
    bad_log_odds = sign * (shift + stretch * card.intercept[1])
    return Scorecard(
        bad_class=model.classes[bad_label],
        scale=scale,
        base_points=scale.score - per_log_odds * (bad_log_odds + math.log(scale.odds)),
        features=features,
        left_out=left_out,
    )
