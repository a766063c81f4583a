"""The form for one row or applicant, which is built from a model's schema."""

import re
from collections.abc import Sequence
from typing import Any

from service.console.forms import Values
from service.credit.policy import Policy
from service.ml.features.schema import Feature, Schema
from service.reading.values.texts import NameFinder

PREFIX = "field."  # Keeps a feature's name apart from those of the form's other inputs.
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,14}")


def rule_fields(policy: Policy | None, schema: Schema) -> list[str]:
    """The fields that the rules test and the model does not take."""
    features, rules = NameFinder(schema.names), policy.rules if policy else []
    return list(dict.fromkeys(rule.field for rule in rules if features.find(rule.field) is None))


def typical_values(schema: Schema) -> Values:
    """A form with the median or commonest value of each feature."""
    return Values({PREFIX + feature.name: _as_typed(feature) for feature in schema.features})


def _as_typed(feature: Feature) -> str:
    if (value := feature.shown(feature.typical)) is None:
        return ""
    is_number = feature.type == "numeric"
    return str(value).replace(".", feature.notation.decimal) if is_number else str(value)


def row_of(form: Values, schema: Schema, other_fields: Sequence[str] = ()) -> dict[str, Any]:
    """The filled form as a JSON row. A blank is missing, and an input that is not there is absent.

    All but whole numbers stay as they were typed, for the model's own rules to read or refuse.
    """
    numbers = {feature.name for feature in schema.features if feature.type == "numeric"}
    row: dict[str, Any] = {}
    for name in [*schema.names, *other_fields]:
        if (typed := form.get(PREFIX + name)) is not None:
            is_whole = name in numbers and _WHOLE_NUMBER.fullmatch(typed.strip())
            row[name] = int(typed) if is_whole else typed.strip() or None
    return row
