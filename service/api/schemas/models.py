"""Requests and answers about models."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from service.api.dependencies import NAME_RULE, Name
from service.api.schemas.common import LongWork, LongWorkQuery, Paged, Warnings
from service.ml.algorithms.base import Choice
from service.ml.data.schema import FeatureView
from service.ml.recipe import AlgorithmName, Recipe
from service.store.database import Record


class Origin(BaseModel):
    dataset: str = Field(description="The id or name of the dataset to train on.")
    name: Name | None = Field(None, description=NAME_RULE)


class ModelRequest(Recipe, Origin):
    """What to train. Only `dataset` and `target` are required."""

    @property
    def recipe(self) -> Recipe:
        return Recipe(**{name: getattr(self, name) for name in Recipe.model_fields})


class ModelQuery(LongWorkQuery):
    dataset: str | None = Field(None, description="Only those trained on it. Default: all.")
    algorithm: AlgorithmName | None = Field(None, description="Only this kind. Default: all.")
    name: str | None = Field(None, description="Only the one with this name. Default: all.")


class Headline(BaseModel):
    """The main figures, from rows that the model did not learn from."""

    measured_on: Literal["validation", "oob"] = Field(description="Which rows those are.")
    rows: int = Field(description="How many there are.")
    auc: float | None = Field(description="Area under the ROC curve.")
    auc_ci: tuple[float, float] | None = Field(description="DeLong's 95% interval.")
    accuracy: float = Field(description="The share whose likeliest class is the true one.")
    log_loss: float = Field(description="Mean of -ln(probability of the true class).")
    mean_probability: float | None = Field(
        None, description="The positive class's mean probability. Two classes only."
    )
    event_rate: float | None = Field(None, description="The share that are of that class.")


class RowCounts(BaseModel):
    """What became of the rows."""

    training: int = Field(description="The rows that the served model learned from.")
    validation: int = Field(description="The rows that measured it.")
    left_out: int = Field(description="The rows with no target or no weight.")


class Model(ModelRequest, LongWork):
    """A model: its request with every default filled in and, once it is ready, what came of it."""

    model_config = ConfigDict(extra="ignore", strict=False)

    classes: list[str] = Field(description="The labels, in the order of the probabilities.")
    features: list[FeatureView] | None = Field(None, description="What a row to score must have.")
    rows: RowCounts | None = Field(None, description="What became of the dataset's rows.")
    metrics: Headline | None = Field(None, description="Never from the training rows.")
    calibrated_by: Literal["sigmoid", "isotonic"] | None = Field(
        None, description="The map from raw shares to probabilities; null if they are served raw."
    )
    chosen: list[Choice] = Field([], description="What the request left open, and what was taken.")
    size_bytes: int | None = Field(None, description="The size of the stored model.")
    timings: dict[str, float] | None = Field(None, description="Seconds, by stage.")
    versions: dict[str, str] | None = Field(None, description="The libraries that trained it.")
    warnings: Warnings

    @classmethod
    def of(cls, record: Record) -> Self:
        shown = {**record._mapping, **record.recipe, **record.facts, "dataset": record.dataset_id}
        return cls.model_validate(shown)


class ModelPage(Paged):
    """Models, newest first."""

    data: list[Model] = Field(description="This page's models.")
