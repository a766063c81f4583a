"""The form for one row or applicant, which is built from a model's schema."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from service.console.forms import Values
from service.credit.policy import Policy
from service.errors import Fault, Invalid
from service.ml.features.schema import Feature, Schema
from service.ml.model import Model
from service.reading.values.dates import read_dates
from service.reading.values.numbers import read_numbers
from service.reading.values.texts import NameFinder

PREFIX = "field."  # Keeps a feature's name apart from those of the form's other inputs.


def rule_fields(policy: Policy | None, schema: Schema) -> list[str]:
    """The fields that the rules test and the model does not take."""
    features, rules = NameFinder(schema.names), policy.rules if policy else []
    return list(dict.fromkeys(rule.field for rule in rules if features.find(rule.field) is None))


def typical_values(schema: Schema) -> Values:
    """A form with the median or commonest value of each feature."""
    return Values({PREFIX + feature.name: _as_typed(feature) for feature in schema.features})


def _as_typed(feature: Feature) -> str:
    value = feature.shown(feature.typical)
    return "" if value is None else in_own_notation(str(value), feature)


def in_own_notation(text: str, feature: Feature) -> str:
    """A value with the decimal mark that the feature had in training."""
    return text.replace(".", feature.notation.decimal) if feature.type == "numeric" else text


def row_of(form: Values, model: Model, other_fields: Sequence[str] = ()) -> dict[str, Any]:
    """The filled form as a JSON row, with numbers and dates as the model has read them.

    A blank is missing, and an input that is not there is absent. Raises `Invalid`.
    """
    features = model.description.inputs.features
    names = [*(feature.name for feature in features), *other_fields]
    row = {name: form[PREFIX + name].strip() or None for name in names if PREFIX + name in form}
    if faults := [fault for f in features if (fault := _doubt(row.get(f.name) or "", f))]:
        raise Invalid("invalid_value", faults[0]["message"], faults)
    (values,) = model.encoder.from_json([row]).checked().tolist()
    read = zip(features, values, strict=True)
    return row | {f.name: f.shown(value) for f, value in read if f.type != "categorical"}


def _doubt(typed: str, feature: Feature) -> Fault | None:
    """A file has one way of writing, but a person need not follow the training file's."""
    cells = pl.Series([typed])
    if feature.type == "date" and read_dates(cells, None).ambiguous[0]:
        advice = "may have the day or the month first. Write it as 2024-01-31."
    elif (
        feature.type == "numeric"
        and _has_other_mark(typed, feature)
        and read_numbers(cells).readings.ambiguous[0]
    ):
        example = in_own_notation("1.25", feature)
        advice = f"has a mark that may be for decimals or thousands. Write 1250, or {example}."
    else:
        return None
    return {"message": f"{feature.name!r} {advice}", "column": feature.name}


def _has_other_mark(typed: str, feature: Feature) -> bool:
    return ("," if feature.notation.decimal == "." else ".") in typed
