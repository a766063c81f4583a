"""Requests and answers about deployments."""

from typing import Any, Self

from pydantic import BaseModel, Field

from service.api.schemas.common import CreatedAt, Paged, Strict
from service.ml.credit.policy import Policy
from service.store.database import Record
from service.workflows.deployments import FORCE_RULE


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
    created_at: CreatedAt

    @classmethod
    def of(cls, record: Record) -> Self:
        return cls(**record._mapping, model=record.model_id, challenger=record.challenger_id)


class DeploymentPatch(Strict):
    """The changes to a deployment. What is not sent stays as it is."""

    model: str | None = Field(None, description="The id or name of the model that is to answer.")
    challenger: str | None = Field(None, description="The model in its shadow; null removes it.")
    policy: dict[str, Any] | None = Field(
        None, description="Any of the policy's fields, at any depth; null removes the policy."
    )
    force: bool = Field(False, description=FORCE_RULE)


class DeploymentPage(Paged):
    """Deployments or revisions, newest first."""

    data: list[Deployment] = Field(description="This page's.")


class RevisionQuery(Strict):
    limit: int = Field(50, ge=1, le=1000, description="The most revisions to return.")
    cursor: int | None = Field(
        None, ge=1, description="The `next_cursor` of the page before. Default: none."
    )
