"""The kinds of long work, and which of them use a dataset or a model."""

from itertools import product

from service.errors import Conflict, listed
from service.store import tables
from service.store.database import Connection
from service.store.jobs import Resource

MODELS = Resource(tables.models, "model", "mdl")
BATCHES = Resource(tables.batches, "batch", "bat")
EVALUATIONS = Resource(tables.evaluations, "evaluation", "evl")
SEARCHES = Resource(tables.searches, "search", "sch")


def open_work_on(connection: Connection, kind: str, used_id: str) -> list[str]:
    """The ids of the queued and running work that needs this dataset or model."""
    uses = {
        "dataset": [
            (EVALUATIONS, "dataset_id"),
            *product((MODELS, SEARCHES), ("dataset_id", "validation_dataset_id")),
        ],
        "model": [(BATCHES, "model_id"), (EVALUATIONS, "model_id"), (EVALUATIONS, "against_id")],
    }
    return [
        user
        for resource, column in uses[kind]
        for user in resource.open_ids(connection, **{column: used_id})
    ]


def refuse_if_used(kind: str, users: list[str]) -> None:
    if users:
        detail = f"The {kind} is used by {listed(users)}. Delete those first, or let them end."
        raise Conflict("in_use", detail)
