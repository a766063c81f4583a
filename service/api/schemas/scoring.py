"""Requests and answers about scoring, at once and in batches."""

from pydantic import BaseModel, Field

from service.api.dependencies import WAIT_RULE
from service.ml.predictors.explaining import Scale
from service.store.facts import Warnings
from service.workflows.batches import BatchOptions


class RowsToScore(BaseModel):
    """Rows to score. The model's `schema` route describes one."""

    rows: list[dict[str, str | float | bool | None]] = Field(
        min_length=1,
        description="One object a row, with a field for every feature, in any order. null means "
        "missing. Other fields are ignored.",
    )


class Prediction(BaseModel):
    """One line of probabilities for each row, in order."""

    model: str = Field(description="The id of the model that was used.")
    classes: list[str] = Field(description="The labels, in the order of the probabilities.")
    probabilities: list[list[float]] = Field(description="For each row, one for each class.")
    labels: list[str] = Field(description="Each row's likeliest class.")
    warnings: Warnings


class Explanation(BaseModel):
    """`base` and the contributions add up to `output`."""

    base: float = Field(description="The mean raw output over the training rows.")
    output: float = Field(description="This row's raw output, before calibration.")
    contributions: dict[str, float] = Field(description="Each feature's exact Shapley value.")


class Explanations(BaseModel):
    """One explanation for each row, in order."""

    model: str = Field(description="The id of the model that was used.")
    label: str = Field(description="The class whose output is explained.")
    scale: Scale = Field(
        description="What the outputs are: a raw share, log-odds, or a class's score before "
        "softmax."
    )
    explanations: list[Explanation] = Field(description="For each row.")
    warnings: Warnings


class BatchQuery(BatchOptions):
    """The query parameters of a new batch."""

    model: str | None = Field(
        None, description="The model's id or name. Default: the form's field `model`."
    )
    wait: float = Field(0, ge=0, le=300, description=WAIT_RULE)
