"""What to train: the request, apart from which datasets it names."""

from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    Field,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from service.errors import suggest
from service.ml.algorithms import ALGORITHMS, DEFAULT_ALGORITHM
from service.ml.algorithms.params import Params
from service.ml.features.labels import Label
from service.runtime.strict import StrictModel

if TYPE_CHECKING:
    AlgorithmName = str
    AnyParams = Params
else:
    AlgorithmName = Literal[tuple(ALGORITHMS)]
    AnyParams = reduce(or_, (algorithm.estimator.Params for algorithm in ALGORITHMS.values()))


class Validation(StrictModel):
    """Which rows measure the model. They never shape it."""

    method: Literal["holdout", "dataset", "time", "cv", "none"] = Field(
        "holdout",
        description="`holdout` sets aside a share of each class; `dataset` uses a second dataset; "
        "`time` sets aside the latest rows; `cv` cross-validates; `none` measures out of bag only. "
        "With `cv` and `none` the served model learns from every row.",
    )
    fraction: float | None = Field(
        None, gt=0, lt=1, description="The share that `holdout` or `time` sets aside. Default: 0.3."
    )
    dataset: str | None = Field(None, description="The id or name of the second dataset.")
    column: str | None = Field(None, description="For `time`: the dates or numbers to order by.")
    folds: int | None = Field(None, ge=2, le=20, description="For `cv`. Default: 5.")
    group: str | None = Field(
        None,
        description="For `holdout` and `cv`: a column, such as a customer's id, whose rows are "
        "never split between training and validation. Default: none.",
    )
    refit: bool | None = Field(
        None,
        description="For `holdout` and `time`: once measured, train the served model again on "
        "every row. Default: false, so that it is the very model that was measured.",
    )

    @model_validator(mode="after")
    def _fits_the_method(self) -> Self:
        if "method" not in self.model_fields_set and self.dataset:
            self.method = "dataset"
        defaults = _VALIDATION_FIELDS[self.method]
        for name in type(self).model_fields.keys() - {"method", *defaults}:
            if getattr(self, name) and not (name == "refit" and self.method in ("cv", "none")):
                raise ValueError(f"`{name}` does not apply to the method `{self.method}`")
        for name, default in defaults.items():
            if getattr(self, name) is None:
                if default is _REQUIRED:
                    raise ValueError(f"the method `{self.method}` needs `{name}`")
                setattr(self, name, default)
        return self


_REQUIRED = object()
_VALIDATION_FIELDS: dict[str, dict[str, object]] = {
    "holdout": {"fraction": 0.3, "group": None, "refit": False},
    "dataset": {"dataset": _REQUIRED},
    "time": {"column": _REQUIRED, "fraction": 0.3, "refit": False},
    "cv": {"folds": 5, "group": None},
    "none": {},
}


class TrainingSetup(StrictModel):
    """What to predict from which columns, and how to measure it: all but the algorithm."""

    target: str = Field(description="The column to predict. Rows without it are left out.")
    positive_class: Label | None = Field(
        None,
        description="The event, of two classes. Default: `1` against `0` or `-1`; a label such as "
        "`bad`, `default`, `true` or `yes`; or else the rarer class. `chosen` says which.",
    )
    population_rate: float | None = Field(
        None,
        ge=1e-6,
        le=1 - 1e-6,
        description="The positive class's share among those who will be scored, where the sample's "
        "differs. Probabilities, metrics, cut-offs and drift are then of that population. "
        "Default: the sample's own.",
    )
    categorical: list[str] = Field([], description="Columns of numbers to treat as levels.")
    ignore: list[str] = Field([], description="Columns that are not to be features.")
    include: list[str] = Field([], description="Identifiers and dates to use as features anyway.")
    weight: str | None = Field(
        None, description="A column of row weights, for training and metrics. Default: none."
    )
    validation: Validation = Field(
        default_factory=Validation, description="Default: a stratified holdout of 30%."
    )
    calibration: Literal["auto", "sigmoid", "isotonic", "none"] = Field(
        "auto",
        description="How raw shares become probabilities, by a map fitted on out-of-sample scores. "
        "`auto` keeps a smooth rising map where it lowers log loss; `none` gives the raw shares.",
    )
    monotone: dict[str, Literal["increasing", "decreasing"]] = Field(
        {}, description="Features with which the positive class's probability only rises or falls."
    )
    special_values: dict[str, Annotated[list[float], Field(max_length=30)]] = Field(
        {},
        description='Codes among a feature\'s numbers, such as `{"months": [-7, -8, -9]}`. Each is '
        "a case of its own, never a small number, and exempt from `monotone`.",
    )
    seed: int = Field(0, ge=0, lt=2**32, description="The same seed gives the same model.")


class Recipe(TrainingSetup):
    """One model's setup, with its algorithm and that algorithm's parameters."""

    algorithm: AlgorithmName = Field(DEFAULT_ALGORITHM, description="The kind of model.")
    params: SerializeAsAny[AnyParams] = Field(
        default_factory=dict,
        validate_default=True,
        description="The algorithm's parameters. Each has a default.",
    )

    @field_validator("params", mode="before")
    @classmethod
    def _of_the_algorithm(cls, sent: Any, info: ValidationInfo) -> Params:
        if (name := info.data.get("algorithm")) is None:  # It has been refused already.
            return ALGORITHMS[DEFAULT_ALGORITHM].estimator.Params()
        params_class = ALGORITHMS[name].estimator.Params
        for key in sent if isinstance(sent, dict) else ():
            if key not in params_class.model_fields:
                owners = [
                    a.name for a in ALGORITHMS.values() if key in a.estimator.Params.model_fields
                ]
                hint = f"It belongs to {' and '.join(owners)}." if owners else ""
                hint = hint or suggest(key, list(params_class.model_fields))
                raise ValueError(f"`{key[:100]}` is not a parameter of {name}. {hint}")
        return params_class.model_validate({} if sent is None else sent)
