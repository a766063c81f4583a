"""Adds `mean_probability` and `event_rate` to the metrics of stored two-class models.

Both follow from the scores that each model kept. It reads those as release 0.1.0 wrote them, and
imports nothing from the service, so that it works whatever the service becomes.
"""

import hashlib
import io
import json
from typing import Any

import numpy as np
import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

models = sa.table(
    "models",
    sa.column("id"),
    sa.column("recipe", sa.JSON),
    sa.column("facts", sa.JSON),
    sa.column("evidence_blob_id"),
)
documents = sa.table(
    "documents", sa.column("model_id"), sa.column("name"), sa.column("body", sa.LargeBinary)
)
blobs = sa.table("blobs", sa.column("id"), sa.column("sha256"))
chunks = sa.table(
    "chunks", sa.column("blob_id"), sa.column("number"), sa.column("data", sa.LargeBinary)
)


def upgrade() -> None:
    connection = op.get_bind()
    trained = sa.select(models.c.id).where(models.c.evidence_blob_id.is_not(None))
    for model_id in connection.scalars(trained).all():
        model = connection.execute(sa.select(models).where(models.c.id == model_id)).one()
        if len(model.facts["classes"]) == 2 and (evidence := _read(model.evidence_blob_id)):
            _add_rates(model, evidence)


def _read(blob_id: str) -> bytes | None:
    """None if it is damaged: one model must not keep the whole database from opening."""
    connection = op.get_bind()
    pieces = sa.select(chunks.c.data).where(chunks.c.blob_id == blob_id).order_by(chunks.c.number)
    stored = b"".join(connection.scalars(pieces))
    checksum = connection.scalar(sa.select(blobs.c.sha256).where(blobs.c.id == blob_id))
    return stored if hashlib.sha256(stored).hexdigest() == checksum else None


def _add_rates(model: Any, evidence: bytes) -> None:
    connection, facts = op.get_bind(), model.facts
    positive = facts["classes"].index(model.recipe["positive_class"])
    is_its_metrics = (documents.c.model_id == model.id) & (documents.c.name == "metrics")
    body = connection.execute(sa.select(documents.c.body).where(is_its_metrics)).scalar_one()
    metrics = json.loads(body)
    with np.load(io.BytesIO(evidence)) as arrays:
        for rows in filter(metrics.get, metrics):
            columns = {
                "mean_probability": arrays[f"{rows}.probabilities"][:, positive],
                "event_rate": arrays[f"{rows}.labels"] == positive,
            }
            weights = arrays.get(f"{rows}.weights")
            rates = {name: float(np.average(v, weights=weights)) for name, v in columns.items()}
            metrics[rows] |= rates
            if facts["metrics"] and facts["metrics"]["measured_on"] == rows:
                facts["metrics"] |= rates
    body = json.dumps(metrics, separators=(",", ":")).encode()
    connection.execute(documents.update().where(is_its_metrics).values(body=body))
    connection.execute(models.update().where(models.c.id == model.id).values(facts=facts))
