"""Requests about deployments."""

from typing import Any

from pydantic import Field

from service.api.dependencies import SEARCH_RULE, PageQuery
from service.api.schemas.common import Strict
from service.credit.fairness import Grouping
from service.runtime.strict import Note
from service.workflows.deployments import FORCE_RULE, NOTE_RULE


class DeploymentPatch(Strict):
    """The changes to a deployment. What is not sent stays as it is."""

    model: str | None = Field(None, description="The id or name of the model that is to answer.")
    challenger: str | None = Field(None, description="The model in its shadow; null removes it.")
    policy: dict[str, Any] | None = Field(
        None, description="Any of the policy's fields, at any depth; null removes the policy."
    )
    force: bool = Field(False, description=FORCE_RULE)
    note: Note | None = Field(None, description=NOTE_RULE)


class ImpactRequest(Grouping):
    """A change to try, as it would be sent to PATCH, and whom to try it on."""

    model: str | None = Field(None, description="Another model. Default: the present one.")
    policy: dict[str, Any] | None = Field(
        None, description="Any of the policy's fields. Default: the present ones."
    )
    dataset: str | None = Field(
        None, description="The applicants. Default: those of the last 10,000 decisions."
    )


class DeploymentQuery(PageQuery):
    """The query parameters of the list of deployments."""

    search: str | None = Field(None, description=SEARCH_RULE)


class RevisionQuery(Strict):
    """The query parameters that page through a deployment's revisions."""

    limit: int = Field(50, ge=1, le=1000, description="The most revisions to return.")
    cursor: int | None = Field(
        None, ge=1, description="The `next_cursor` of the page before. Default: none."
    )
