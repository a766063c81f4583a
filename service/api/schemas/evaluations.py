"""Requests and answers about evaluations."""

from typing import Self

from pydantic import BaseModel, Field

from service.api.schemas.common import LongWork, Paged, Warnings
from service.ml.compare import Comparison
from service.ml.evaluation.metrics import Metrics
from service.store.database import Record


class Compared(BaseModel):
    model: str = Field(description="The model to measure.")
    dataset: str = Field(description="A dataset with the model's features and its target.")
    against: str | None = Field(
        None, description="Another model, for DeLong's paired test. Default: none."
    )


class EvaluationRequest(Compared, extra="forbid"):
    """What to measure. Each is an id or a name."""


class Evaluation(Compared, LongWork):
    """A model measured on a labelled dataset."""

    metrics: Metrics | None = Field(None, description="Once it is ready.")
    comparison: Comparison | None = Field(None, description="The paired test, if it was asked for.")
    warnings: Warnings

    @classmethod
    def of(cls, record: Record) -> Self:
        ids = {"model": record.model_id, "dataset": record.dataset_id, "against": record.against_id}
        return cls.model_validate({**record._mapping, **record.facts, **ids})


class EvaluationPage(Paged):
    """Evaluations, newest first."""

    data: list[Evaluation] = Field(description="This page's evaluations.")
