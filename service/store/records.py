"""The typed records that queries return: one class for each kind of row in `tables`."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field

from service.credit.deciding import PolicyResult
from service.credit.policy import Policy
from service.errors import Conflict
from service.reading.table import TableSummary
from service.store.facts import BatchFacts, EvaluationFacts, ModelFacts, SearchFacts
from service.store.recipes import StoredRecipe, StoredSearchRecipe

Status = Literal["queued", "running", "ready", "failed", "cancelled"]
CreatedAt = Annotated[datetime, Field(description="When it was made, in UTC.")]


class StoredTableInfo(TableSummary, extra="allow"):
    """A stored `TableInfo`. Only its summary is validated until the rows are read."""


class StoredDataset(BaseModel):
    """An uploaded table. Its blob holds the rows, until they are erased."""

    id: str
    name: str | None
    sha256: str
    size: int
    info: StoredTableInfo
    blob_id: str | None
    created_at: datetime
    erased_at: datetime | None


class JobError(BaseModel):
    """Why a job failed."""

    code: str = Field(description="A stable name for this kind of failure.")
    detail: str = Field(description="The cause, and how to mend it.")


class JobState(BaseModel):
    """How far a job has come."""

    id: str = Field(description="Its id. Ids sort by time.")
    status: Status = Field(description="`queued` and `running` go on; the others are final.")
    progress: float = Field(description="How much is done, from 0 to 1.")
    stage: str | None = Field(description="What it is doing now.")
    error: JobError | None = Field(description="Why it failed, if it did.")
    created_at: CreatedAt
    started_at: datetime | None = Field(description="When its latest try began.")
    finished_at: datetime | None = Field(description="When it ended.")


class StoredJob(JobState):
    """The base of the resources that a job produces. Each shares its id with its job."""

    kind: str

    @property
    def blob_ids(self) -> list[str]:
        """The blobs to remove when this resource is deleted."""
        return []

    def require_ready(self) -> Self:
        """Returns this record if it is ready, or raises a `Conflict` that says what to do."""
        if self.status == "ready":
            return self
        if self.status in ("queued", "running"):
            advice = "Wait for it with `?wait=60` on its GET."
        else:
            advice = self.error.detail if self.error else "Start it again."
        detail = f"The {self.kind} {self.id} is not ready: its status is {self.status}. {advice}"
        raise Conflict(f"{self.kind}_not_ready", detail)


class StoredModel(StoredJob):
    """A model.

    Once it is ready, `blob_id` is its artifact and `evidence_blob_id` its saved scores.
    """

    name: str | None
    dataset_id: str
    validation_dataset_id: str | None
    recipe: StoredRecipe
    facts: ModelFacts
    blob_id: str | None
    evidence_blob_id: str | None

    @property
    def blob_ids(self) -> list[str]:
        return list(filter(None, (self.blob_id, self.evidence_blob_id)))


class StoredSearch(StoredJob):
    """A search among algorithms. `model_name` is the name to give the winning model."""

    model_name: str | None
    dataset_id: str
    validation_dataset_id: str | None
    recipe: StoredSearchRecipe
    facts: SearchFacts


class StoredEvaluation(StoredJob):
    """A model measured on a dataset, perhaps against another model."""

    model_id: str
    against_id: str | None
    dataset_id: str
    facts: EvaluationFacts
    policy: Policy | None  # That of the deployment which was named, for its grades.


class Recording(BaseModel):
    """Where a batch records its rows as decisions, and how far it has come."""

    deployment: str
    deployment_id: str
    challenger_id: str | None
    key_id: str | None
    rows_done: int = 0  # It is raised in the transaction that records them, so a retry skips them.


class StoredBatch(StoredJob):
    """A file scored in the background. Its blob is the file until it is ready, then the result."""

    model_id: str
    policy: dict[str, Any] | None  # These two are validated, like a recipe, only when it runs.
    options: dict[str, Any]
    facts: BatchFacts
    blob_id: str
    recording: Recording | None

    @property
    def blob_ids(self) -> list[str]:
        return [self.blob_id]


class Approvals(BaseModel):
    """What the impact run of a promotion found."""

    applicants: int = Field(description="The recent applicants on whom it was tried.")
    before: float = Field(description="The share of them that the revision before would approve.")
    after: float = Field(description="The share that this one would.")


class RevisionContent(BaseModel):
    """What a revision of a deployment serves, and how it came to be."""

    model_id: str
    challenger_id: str | None
    policy: Policy | None
    forced: bool
    previous: int | None  # The revision that a rollback from this one would restore.
    restores: int | None  # The revision that this one repeats, if it is a rollback.
    key_id: str | None
    note: str | None = None
    approvals: Approvals | None = None


class StoredRevision(RevisionContent):
    """One revision. `id` and `name` are those of its deployment."""

    id: str
    name: str
    revision: int
    created_at: datetime


class Override(BaseModel):
    """A person's final word on a decision."""

    decision: Literal["approve", "decline"] = Field(description="The final answer.")
    note: str | None = Field(description="Why. Null once the applicant is erased.")
    by: str | None = Field(description="The person who was named, or else the key's name.")
    key_id: str | None = Field(description="The id of the key that sent it.")
    created_at: CreatedAt


class StoredDecision(PolicyResult):
    """A decision, with the applicant's values until they are erased."""

    id: str
    created_at: datetime
    deployment: str
    revision: int
    model_id: str
    reference: str | None
    key_id: str | None
    applicant: bytes | None  # As JSON.
    bins: bytes | None  # Each feature's bin in the model's drift reference.
    challenger_id: str | None
    challenger_probability: float | None
    outcome: str | None = None
    erased_at: datetime | None = None
    applied_at: datetime | None = None
    batch_id: str | None = None
    override: str | None = None  # The verdict of the last of `overrides`.
    overrides: list[Override] | None = None


class Source(BaseModel):
    """The decisions that a dataset was made from: a window of one deployment's, up to an id."""

    deployment: str
    since: datetime | None
    until: datetime | None
    last_decision_id: str
    read_at: datetime  # Those erased before this were not read.


class StoredKey(BaseModel):
    """An API key, of which only the hash is kept."""

    id: str
    name: str | None
    role: str
    sha256: str
    created_at: datetime
    revoked_at: datetime | None
