"""How stored records are presented to callers. Each class's `of` builds it from a record.

The classes' names and descriptions are also those of the OpenAPI document.
"""

import json
from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, Field
from typing_extensions import TypeAliasType

from service.credit.deciding import PolicyResult
from service.credit.policy import Policy
from service.reading.columns import Column
from service.reading.options import ReadAs
from service.store.facts import BatchFacts, EvaluationFacts, ModelFacts, SearchFacts, Warnings
from service.store.recipes import StoredRecipe, StoredSearchRecipe
from service.store.records import (
    Approvals,
    CreatedAt,
    JobState,
    Override,
    StoredBatch,
    StoredDataset,
    StoredDecision,
    StoredEvaluation,
    StoredJob,
    StoredModel,
    StoredRevision,
    StoredSearch,
)

Row = TypeAliasType("Row", dict[str, Any])
"""One row of a dataset, by column name."""


class Dataset(BaseModel):
    """An uploaded table."""

    id: str = Field(description="Its id. Ids sort by time.")
    name: str | None = Field(description="Its name, if it was given one.")
    rows: int = Field(description="The rows of data, without the header and empty rows.")
    sha256: str = Field(description="The checksum of the file as it was sent.")
    size: int = Field(description="The file's size in bytes.")
    read_as: ReadAs = Field(description="What was decided about the file.")
    columns: list[Column] = Field(description="Each column's type and summary.")
    warnings: Warnings
    created_at: CreatedAt
    erased_at: datetime | None = Field(description="When its rows were erased, if they were.")

    @classmethod
    def of(cls, record: StoredDataset) -> Self:
        return cls.model_validate(vars(record) | vars(record.info))


def _state(record: StoredJob) -> dict[str, Any]:
    return {name: getattr(record, name) for name in JobState.model_fields}


class _TrainingOrigin(JobState):
    dataset: str = Field(description="The id of the dataset that it trains on.")
    name: str | None = Field(description="The model's name, if it was given one.")


class Model(ModelFacts, StoredRecipe, _TrainingOrigin):
    """A model: its request with every default filled in and, once it is ready, what came of it."""

    @classmethod
    def of(cls, record: StoredModel) -> Self:
        shown = _state(record) | dict(record.recipe) | vars(record.facts)
        return cls(**shown, dataset=record.dataset_id, name=record.name)


class Search(SearchFacts, StoredSearchRecipe, _TrainingOrigin):
    """A search: its request with every default filled in and, once it is ready, what it found."""

    @classmethod
    def of(cls, record: StoredSearch) -> Self:
        shown = _state(record) | dict(record.recipe) | vars(record.facts)
        return cls(**shown, dataset=record.dataset_id, name=record.model_name)


class Evaluation(EvaluationFacts, JobState):
    """A model measured on a labelled dataset."""

    model: str = Field(description="The id of the model that is measured.")
    dataset: str = Field(description="The id of the dataset.")
    against: str | None = Field(description="The id of the other model in the paired test.")

    @classmethod
    def of(cls, record: StoredEvaluation) -> Self:
        shown = _state(record) | vars(record.facts)
        return cls(
            **shown, model=record.model_id, dataset=record.dataset_id, against=record.against_id
        )


class Batch(BatchFacts, JobState):
    """A file being scored in the background."""

    model: str = Field(description="The id of the model that scores it.")

    @classmethod
    def of(cls, record: StoredBatch) -> Self:
        return cls(**_state(record), **vars(record.facts), model=record.model_id)


class Deployment(BaseModel):
    """One revision of a deployment. It never changes."""

    name: str = Field(description="The deployment's name. It works wherever a model's does.")
    revision: int = Field(description="Counts from 1.")
    model: str = Field(description="The id of the model that answers.")
    challenger: str | None = Field(description="The id of the model scored in its shadow.")
    policy: Policy | None = Field(description="With every default filled in.")
    forced: bool = Field(description="Whether it was promoted by force.")
    restores: int | None = Field(description="The revision that it repeats, if it is a rollback.")
    key_id: str | None = Field(description="The id of the key that made it.")
    note: str | None = Field(description="Why it was made, if that was said.")
    approvals: Approvals | None = Field(
        description="The impact run, if it put another model under the same cut-offs."
    )
    created_at: CreatedAt

    @classmethod
    def of(cls, record: StoredRevision) -> Self:
        return cls(**vars(record), model=record.model_id, challenger=record.challenger_id)


class _DecisionOrigin(BaseModel):
    id: str = Field(description="The decision's id. Ids sort by time.")
    reference: str | None = Field(description="The lender's own id.")
    deployment: str = Field(description="The deployment that made it.")
    revision: int = Field(description="Its revision at the time.")
    model: str = Field(description="The id of the model that made it.")
    created_at: CreatedAt
    applied_at: datetime | None = Field(description="The business date, if one was sent.")


class Decision(PolicyResult, _DecisionOrigin):
    """A decision. Its record was on disk before this answer left."""

    @classmethod
    def of(cls, record: StoredDecision) -> Self:
        return cls(**vars(record), model=record.model_id)


class Shadow(BaseModel):
    """What the challenger made of the same applicant."""

    model: str = Field(description="The challenger's id.")
    probability: float | None = Field(description="Of the bad class; null if it could not score.")


class DecisionRecord(Decision):
    """A decision, with all that was recorded."""

    applicant: dict[str, Any] | None = Field(description="As it was sent; null once erased.")
    key_id: str | None = Field(description="The id of the key that asked for it.")
    challenger: Shadow | None = Field(description="If the revision had one.")
    outcome: str | None = Field(description="What happened later, once it is known.")
    erased_at: datetime | None = Field(description="When the applicant's values were erased.")
    batch: str | None = Field(description="The id of the batch that recorded it, if one did.")
    override: Override | None = Field(description="A person's final word. `decision` is unchanged.")
    earlier_overrides: list[Override] = Field(description="Those that it corrected, oldest first.")

    @classmethod
    def of(cls, record: StoredDecision) -> Self:
        shadow = record.challenger_id and Shadow(
            model=record.challenger_id, probability=record.challenger_probability
        )
        applicant = record.applicant and json.loads(record.applicant)
        shown = {"model": record.model_id, "applicant": applicant, "challenger": shadow}
        overrides = record.overrides or []
        final = {
            "override": overrides[-1] if overrides else None,
            "earlier_overrides": overrides[:-1],
        }
        return cls.model_validate(vars(record) | shown | final | {"batch": record.batch_id})
