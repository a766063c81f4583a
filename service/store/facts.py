"""The schemas of the `facts` column: what each kind of job has found, stored as JSON.

Rows from earlier releases must still fit, so a new field needs a default.
"""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from service.credit.grades import GradeTest
from service.errors import Notice
from service.ml.algorithms.base import Choice, Member
from service.ml.evaluation.comparison import Comparison
from service.ml.evaluation.metrics import Metrics
from service.ml.features.schema import Feature, FeatureType
from service.ml.training.search import Entry

Warnings = Annotated[list[Notice], Field(description="What a careful user would want to know.")]
Chosen = Annotated[
    list[Choice], Field(description="What the request left open, and what was taken.")
]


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


class FeatureView(BaseModel):
    """One input of the model, as the training rows had it."""

    name: str = Field(description="The field that every row to score must have.")
    type: FeatureType = Field(description="How its values are read.")
    levels: list[str] | None = Field(None, description="The levels of a categorical feature.")
    range: tuple[float | str | None, float | str | None] | None = Field(
        None, description="The least and greatest number or date."
    )
    has_missing: bool = Field(description="Whether any training row lacked a value.")

    @classmethod
    def of(cls, feature: Feature) -> "FeatureView":
        """Summarises a model's feature for display."""
        is_factor = feature.type == "categorical"
        return cls(
            name=feature.name,
            type=feature.type,
            levels=feature.levels if is_factor else None,
            range=None if is_factor else (feature.shown(feature.low), feature.shown(feature.high)),
            has_missing=feature.has_missing,
        )


class Origin(BaseModel):
    """Where an imported model was trained."""

    model: str = Field(description="Its id there.")
    name: str | None = Field(description="Its name there.")
    dataset: str = Field(description="The id there of the dataset that it learned from.")
    dataset_name: str | None = Field(description="That dataset's name there.")
    trained_at: datetime = Field(description="When its training ended.")
    sha256: str = Field(description="The checksum of the bundle.")


class ModelFacts(BaseModel):
    """What a model shows without its artifact being loaded. Most is null until it is ready."""

    classes: list[str] = Field(description="The labels, in the order of the probabilities.")
    features: list[FeatureView] | None = Field(None, description="What a row to score must have.")
    rows: RowCounts | None = Field(None, description="What became of the dataset's rows.")
    metrics: Headline | None = Field(None, description="Never from the training rows.")
    calibrated_by: Literal["sigmoid", "isotonic"] | None = Field(
        None, description="The map from raw shares to probabilities; null if they are served raw."
    )
    chosen: Chosen = []
    members: list[Member] | None = Field(None, description="Of a blend, with their weights.")
    size_bytes: int | None = Field(None, description="The size of the stored model.")
    timings: dict[str, float] | None = Field(None, description="Seconds, by stage.")
    versions: dict[str, str] | None = Field(None, description="The libraries that trained it.")
    origin: Origin | None = Field(None, description="Null unless it was imported.")
    warnings: Warnings


class SearchFacts(BaseModel):
    """What a search has found."""

    chosen: Chosen = []
    leaderboard: list[Entry] | None = Field(None, description="The best first.")
    best_model: str | None = Field(None, description="The id of the winner, ready to deploy.")
    warnings: Warnings


class EvaluationFacts(BaseModel):
    """What an evaluation has found."""

    metrics: Metrics | None = Field(None, description="Once it is ready.")
    comparison: Comparison | None = Field(None, description="The paired test, if it was asked for.")
    grades: list[GradeTest] | None = Field(
        None, description="The back-test, if `model` named a deployment that has grades."
    )
    warnings: Warnings


class BatchFacts(BaseModel):
    """What became of a batch's rows."""

    revision: int | None = Field(description="Of the deployment, if one was named.")
    rows: int | None = Field(None, description="The rows of the file, and so of the result.")
    scored: int | None = Field(None, description="The rows that have a score.")
    failed: int | None = Field(None, description="The rows that have an error instead.")
    warned: int | None = Field(None, description="The scored rows that have a warning.")
    recorded: int | None = Field(
        None, description="The rows recorded as decisions so far; null without `record`."
    )
    warnings: Warnings
