"""Training and search requests as they are stored, with the defaults of that time filled in.

Unlike the request models, these have no limits or lists of choices, and they keep unknown fields.
So an old model can still be shown after the rules for requests have changed. A recipe is validated
against the current rules only when its job is about to run.
"""

from typing import Any

from pydantic import BaseModel, Field


class StoredValidation(BaseModel, extra="allow"):
    """Which rows measured the model."""

    method: str = Field(description="How the rows were chosen.")
    fraction: float | None = Field(description="The share that `holdout` or `time` set aside.")
    dataset: str | None = Field(description="The id of the second dataset.")
    column: str | None = Field(description="The column that `time` ordered by.")
    folds: int | None = Field(description="The folds of `cv`.")
    group: str | None = Field(description="The column whose groups were kept whole.")
    refit: bool | None = Field(description="Whether it was then trained again on every row.")


class StoredSetup(BaseModel, extra="allow"):
    """What models and searches have in common."""

    target: str = Field(description="The column that is predicted.")
    positive_class: str | None = Field(description="The event; null with over two classes.")
    population_rate: float | None = Field(
        None, description="The event's share among those who will be scored, if it was given."
    )
    categorical: list[str] = Field(description="Columns of numbers that were treated as levels.")
    ignore: list[str] = Field(description="Columns that were not to be features.")
    include: list[str] = Field(description="Identifiers and dates that were features anyway.")
    weight: str | None = Field(description="The column of row weights.")
    validation: StoredValidation = Field(description="Which rows measure the model.")
    calibration: str = Field(description="The method of calibration that was asked for.")
    monotone: dict[str, str] = Field(description="The direction of each monotone feature.")
    special_values: dict[str, list[float]] = Field(description="Each feature's special codes.")
    seed: int = Field(description="The same seed gives the same model.")


class StoredRecipe(StoredSetup):
    """A model's request."""

    algorithm: str = Field(description="The kind of model.")
    params: dict[str, Any] = Field(description="The algorithm's parameters, defaults included.")


class StoredSearchRecipe(StoredSetup):
    """A search's request."""

    metric: str = Field(description="What candidates are ranked by.")
    time_budget: float = Field(description="The seconds aimed for.")
    grid: dict[str, dict[str, list[Any]]] | None = Field(
        description="The combinations to try, by algorithm; null for the default ones."
    )
