"""How a model's answer moves with one feature, or with two."""

import numpy as np
from pydantic import BaseModel, Field

from service.errors import Invalid
from service.ml.evaluation.curves.inputs import CurveInputs, CurveOptions, not_applicable
from service.ml.features.schema import Feature, FeatureType
from service.ml.predictors.population import row_weights_in
from service.ml.predictors.rowwise import likeliest
from service.runtime.arrays import Array

MOST_LEVELS = 20
BOUNDARY_STEPS = 100
ROWS_TO_AVERAGE = 1_000


class Axis(BaseModel):
    """The values at which a feature is set."""

    feature: str = Field(description="The feature.")
    type: FeatureType = Field(description="Its type.")
    values: list[float | str] = Field(
        description="Its 20 commonest levels, or numbers from its 1st to its 99th percentile."
    )


def _axis(feature: Feature, steps: int | None = None) -> tuple[Axis, Array]:
    """Evenly spaced if there are `steps`, and else at the training quantiles."""
    if feature.typical is None:
        raise not_applicable(f"{feature.name!r} had no values in training")
    if feature.type == "categorical":
        commonest = np.argsort(-np.array(feature.level_counts), kind="stable")[:MOST_LEVELS]
        values = np.sort(commonest).astype(np.float64)
    else:
        values = np.unique(feature.quantiles)
        if len(values) == 1:  # Nearly constant: the exceptions are all that there is to show.
            values = np.unique(np.array([feature.low, feature.high], np.float64))
        if steps and len(values) > 1:
            share = np.linspace(0, 1, steps)
            values = values[0] * (1 - share) + values[-1] * share
    shown = [feature.shown(value) for value in values]
    return Axis(feature=feature.name, type=feature.type, values=shown), values


class PartialDependence(Axis):
    """`partial_dependence`: the mean probability of 1,000 training rows, with a feature set."""

    probabilities: dict[str, list[float]] = Field(description="By class, at each value.")
    apart: dict[str, dict[str, float]] = Field(
        {}, description="The same for each special value and for `missing`, if training had them."
    )


def partial_dependence(inputs: CurveInputs, options: CurveOptions) -> PartialDependence:
    """Sets one feature to each of its usual values in turn, for a sample of the training rows."""
    model, labels = inputs.model, inputs.labels(options)
    at = inputs.position(options.feature or inputs.importance.features[0].name, "feature")
    axis, values = _axis(feature := model.description.inputs.features[at])
    rows = inputs.samples[0].take(np.arange(len(inputs.samples[0].labels))[:ROWS_TO_AVERAGE])
    weights = row_weights_in(model.description.population, rows.labels, rows.weights)

    def means_at(value: float) -> dict[str, float]:
        rows.matrix[:, at] = value
        means = np.average(model.predict_proba(rows.matrix), axis=0, weights=weights)
        return {model.classes[label]: float(means[label]) for label in labels}

    curve = list(map(means_at, values))
    seen = [code for code in feature.special_values if code not in feature.unseen_special_values]
    apart = {str(feature.shown(code)): means_at(code) for code in seen}
    return PartialDependence(
        **axis.model_dump(),
        probabilities={name: [means[name] for means in curve] for name in curve[0]},
        apart=apart | ({"missing": means_at(np.nan)} if feature.has_missing else {}),
    )


class Panel(BaseModel):
    """The answer of the first members, with a row for each `y` and a column for each `x`."""

    members: int = Field(description="How many members.")
    shares: list[list[float]] = Field(description="The raw share of `label`, or of the likeliest.")
    predicted: list[list[int]] = Field(description="The likeliest class's position in `classes`.")


class Boundary(BaseModel):
    """`boundary`: the answer over two features, with the rest at their typical values."""

    x: Axis = Field(description="Across.")
    y: Axis = Field(description="Upwards.")
    classes: list[str] = Field(description="The model's classes.")
    label: str | None = Field(description="The class shown; null shows the likeliest of many.")
    panels: list[Panel] = Field(description="One for each number of members.")


def boundary(inputs: CurveInputs, options: CurveOptions) -> Boundary:
    """Scores a grid over two features, with the first member, the first ten and all of them."""
    model, labels = inputs.model, inputs.labels(options)
    features, n_members = model.description.inputs.features, model.predictor.n_members
    across, upwards = _two_features(inputs, options)
    if (options.members or 0) > n_members:
        raise Invalid("invalid_request", f"`members` is too high: the model has {n_members:,}.")
    (x, x_values), (y, y_values) = (_axis(features[at], BOUNDARY_STEPS) for at in (across, upwards))
    typical = np.array([feature.typical for feature in features], np.float64)
    matrix = np.tile(typical, (len(x_values) * len(y_values), 1))
    matrix[:, across], matrix[:, upwards] = map(np.ravel, np.meshgrid(x_values, y_values))
    panels = []
    for count in (
        [options.members] if options.members else sorted({1, min(10, n_members), n_members})
    ):
        shares = model.predictor.first(count).predict(matrix, n_jobs=inputs.n_jobs)
        shown, chosen = shares[:, labels].max(axis=1).round(6), likeliest(shares, model.precedence)
        grids = (part.reshape(len(y_values), -1).tolist() for part in (shown, chosen))
        panels.append(Panel(members=count, shares=next(grids), predicted=next(grids)))
    label = model.classes[labels[0]] if len(labels) == 1 else None
    return Boundary(x=x, y=y, classes=model.classes, label=label, panels=panels)


def _two_features(inputs: CurveInputs, options: CurveOptions) -> tuple[int, int]:
    schema, asked = inputs.model.description.inputs, (options.x, options.y)
    if len(schema.features) < 2:
        raise not_applicable("it has one feature only")
    if options.x is not None and options.x == options.y:
        raise Invalid("invalid_request", "`x` and `y` must be different features.")
    factors = {schema.names[at] for at in schema.factors}
    ranked = (feature.name for feature in inputs.importance.features if feature.name not in asked)
    spare = iter(sorted(ranked, key=factors.__contains__))
    return inputs.position(options.x or next(spare), "x"), inputs.position(
        options.y or next(spare), "y"
    )
