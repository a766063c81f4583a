"""Which jobs still need a dataset or a model, so that it cannot be deleted."""

from typing import Any

from service.errors import Conflict, listed
from service.store.database import Connection
from service.store.resources import BATCHES, EVALUATIONS, MODELS, SEARCHES, JobResource

_USES: dict[str, list[tuple[JobResource[Any], str]]] = {
    "dataset": [
        (MODELS, "dataset_id"),
        (MODELS, "validation_dataset_id"),
        (SEARCHES, "dataset_id"),
        (SEARCHES, "validation_dataset_id"),
        (EVALUATIONS, "dataset_id"),
    ],
    "model": [(BATCHES, "model_id"), (EVALUATIONS, "model_id"), (EVALUATIONS, "against_id")],
}


def open_jobs_using(connection: Connection, kind: str, used_id: str) -> list[str]:
    """The ids of the queued and running jobs that need this dataset or model."""
    return [
        job_id
        for resource, column in _USES[kind]
        for job_id in resource.open_ids(connection, **{column: used_id})
    ]


def refuse_if_used(kind: str, users: list[str]) -> None:
    """Raises `Conflict` if `users`, the ids of what depends on a resource, is not empty."""
    if users:
        detail = f"The {kind} is used by {listed(users)}. Delete those first, or let them end."
        raise Conflict("in_use", detail)
