"""The database schema. `records` explains the columns, and a test checks the migrations match."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)

# Ids sort by time only in byte order, which is not Postgres's default.
Id = sa.String().with_variant(sa.String(collation="C"), "postgresql")


class Moment(sa.TypeDecorator[datetime]):
    """A time in UTC. SQLite forgets the zone, so it is put back."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Any) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Any) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def now() -> datetime:
    """The current time, in UTC."""
    return datetime.now(UTC)


def _required(name: str, *more: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, *more, nullable=False, **options)


def _created_at() -> sa.Column[Any]:
    return _required("created_at", Moment, default=now)


def _job_id() -> sa.Column[Any]:
    return sa.Column("id", Id, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)


blobs = sa.Table(
    "blobs",
    metadata,
    sa.Column("id", Id, primary_key=True),
    _required("size", sa.BigInteger, default=0),
    sa.Column("sha256", sa.String),
    _required("published", sa.Boolean, default=False, index=True),
    _required("touched_at", Moment, default=now),
)

chunks = sa.Table(
    "chunks",
    metadata,
    sa.Column("blob_id", Id, sa.ForeignKey("blobs.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    _required("data", sa.LargeBinary),
)

datasets = sa.Table(
    "datasets",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("name", sa.String, unique=True),
    _required("sha256", sa.String),
    _required("size", sa.BigInteger),
    _required("info", sa.JSON),
    sa.Column("blob_id", Id, sa.ForeignKey("blobs.id"), index=True),
    _created_at(),
    sa.Column("erased_at", Moment),
)

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", Id, primary_key=True),
    _required("kind", sa.String),
    _required("status", sa.String, default="queued"),
    _required("progress", sa.Float, default=0.0),
    sa.Column("stage", sa.String),
    sa.Column("error", sa.JSON(none_as_null=True)),
    _required("attempt", sa.Integer, default=0),
    _required("tries", sa.Integer, default=0),
    _created_at(),
    sa.Column("started_at", Moment),
    sa.Column("finished_at", Moment),
    sa.Index(None, "status", "id"),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", Id, primary_key=True),
    _required("heartbeat", sa.Double),
)

models = sa.Table(
    "models",
    metadata,
    _job_id(),
    sa.Column("name", sa.String, unique=True),
    _required("algorithm", sa.String),
    _required("dataset_id", Id, sa.ForeignKey("datasets.id"), index=True),
    sa.Column("validation_dataset_id", Id, sa.ForeignKey("datasets.id"), index=True),
    _required("recipe", sa.JSON),
    _required("facts", sa.JSON),
    sa.Column("blob_id", Id, sa.ForeignKey("blobs.id"), index=True),
    sa.Column("evidence_blob_id", Id, sa.ForeignKey("blobs.id"), index=True),
    # Copies from `recipe` and `facts`, so that leaderboards are sorted without reading those.
    sa.Column("target", sa.String),
    sa.Column("auc", sa.Double),
    sa.Index("ix_models_leaderboard", "dataset_id", "target", "auc", "id", "algorithm", "name"),
)

# A model's metrics, importance and so on, stored by name so that a new kind needs no migration.
documents = sa.Table(
    "documents",
    metadata,
    sa.Column("model_id", Id, sa.ForeignKey("models.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("name", sa.String, primary_key=True),
    _required("body", sa.LargeBinary),
)

evaluations = sa.Table(
    "evaluations",
    metadata,
    _job_id(),
    _required("model_id", Id, index=True),
    sa.Column("against_id", Id, index=True),
    _required("dataset_id", Id, index=True),
    _required("facts", sa.JSON),
    sa.Column("policy", sa.JSON(none_as_null=True)),
)

searches = sa.Table(
    "searches",
    metadata,
    _job_id(),
    sa.Column("model_name", sa.String),
    _required("dataset_id", Id, index=True),
    sa.Column("validation_dataset_id", Id, index=True),
    _required("recipe", sa.JSON),
    _required("facts", sa.JSON),
)

batches = sa.Table(
    "batches",
    metadata,
    _job_id(),
    _required("model_id", Id, index=True),
    sa.Column("policy", sa.JSON(none_as_null=True)),
    _required("options", sa.JSON),
    _required("facts", sa.JSON),
    sa.Column("blob_id", Id, sa.ForeignKey("blobs.id"), index=True),
    sa.Column("recording", sa.JSON(none_as_null=True)),
)

# Models and deployments share one namespace. `model_id` is null for a deployment's name.
names = sa.Table(
    "names",
    metadata,
    sa.Column("name", sa.String, primary_key=True),
    sa.Column("model_id", Id, sa.ForeignKey("models.id", ondelete="CASCADE"), index=True),
)

deployments = sa.Table(
    "deployments",
    metadata,
    sa.Column("name", sa.String, sa.ForeignKey("names.name", ondelete="CASCADE"), primary_key=True),
    _required("id", Id, unique=True),
    _required("revision", sa.Integer),
)

revisions = sa.Table(
    "revisions",
    metadata,
    sa.Column(
        "name", sa.String, sa.ForeignKey("deployments.name", ondelete="CASCADE"), primary_key=True
    ),
    sa.Column("revision", sa.Integer, primary_key=True),
    _required("model_id", Id, sa.ForeignKey("models.id"), index=True),
    sa.Column("challenger_id", Id, sa.ForeignKey("models.id"), index=True),
    sa.Column("policy", sa.JSON(none_as_null=True)),
    _required("forced", sa.Boolean),
    sa.Column("previous", sa.Integer),
    sa.Column("restores", sa.Integer),
    sa.Column("key_id", sa.String),
    _created_at(),
    sa.Column("note", sa.String),
    sa.Column("approvals", sa.JSON(none_as_null=True)),
)

decisions = sa.Table(
    "decisions",
    metadata,
    sa.Column("id", Id, primary_key=True),
    _required("deployment", sa.String),
    _required("revision", sa.Integer),
    _required("model_id", Id),
    sa.Column("reference", sa.String),
    sa.Column("key_id", sa.String),
    _required("created_at", Moment, index=True),
    _required("probability", sa.Double),
    _required("score", sa.Integer),
    _required("decision", sa.String),
    sa.Column("challenger_id", Id),
    sa.Column("challenger_probability", sa.Double),
    sa.Column("outcome", sa.String),
    sa.Column("erased_at", Moment),
    sa.Column("bins", sa.LargeBinary),
    sa.Column("applicant", sa.LargeBinary),
    _required("reasons", sa.JSON),
    _required("warnings", sa.JSON),
    sa.Column("grade", sa.String),
    sa.Column("applied_at", Moment),
    sa.Column("batch_id", Id),
    sa.Column("override", sa.String),
    sa.Column("overrides", sa.JSON(none_as_null=True)),
    sa.ForeignKeyConstraint(["deployment", "revision"], ["revisions.name", "revisions.revision"]),
    sa.Index(None, "deployment", "id"),
    # With fewer columns, SQLite prefers the index above and reads a whole deployment.
    sa.Index("ix_decisions_reference", "reference", "deployment", "id"),
)
# Few decisions meet these conditions, so each has small indices that spare a scan of them all. A
# query must repeat a condition word for word to use them.
IS_WAITING = sa.text("decision = 'refer' AND override IS NULL AND erased_at IS NULL")
IS_OVERRIDDEN = sa.text("override IS NOT NULL")
for _name, _where in (("waiting", IS_WAITING), ("overridden", IS_OVERRIDDEN)):
    for _columns in (("id",), ("deployment", "id")):
        sa.Index(
            f"ix_decisions_{_name}_by_{_columns[0]}",
            *decisions.c[_columns],
            sqlite_where=_where,
            postgresql_where=_where,
        )

# The decisions from which a dataset was made, so that an erasure can name it.
sources = sa.Table(
    "sources",
    metadata,
    sa.Column("id", Id, primary_key=True),
    _required("dataset_id", Id, sa.ForeignKey("datasets.id", ondelete="CASCADE"), index=True),
    _required("deployment", sa.String),
    sa.Column("since", Moment),
    sa.Column("until", Moment),
    _required("last_decision_id", Id),
    _required("read_at", Moment),
)

idempotency_keys = sa.Table(
    "tickets",
    metadata,
    sa.Column("key_id", sa.String, primary_key=True),
    sa.Column("key", sa.String, primary_key=True),
    _required("fingerprint", sa.String),
    _required("created", sa.String, index=True),  # The id of what the request made.
    _required("created_at", Moment, default=now, index=True),
)

# Tables that may still hold old copies of erased rows.
scrubs = sa.Table(
    "scrubs",
    metadata,
    sa.Column("id", Id, primary_key=True),
    _required("table_name", sa.String),
)

keys = sa.Table(
    "keys",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("name", sa.String),
    _required("role", sa.String),
    _required("sha256", sa.String, unique=True),
    _created_at(),
    sa.Column("revoked_at", Moment),
)

# Who is signed in to the console. `workflows.sessions` explains the digest.
sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("digest", sa.String, primary_key=True),
    _required("expires_at", Moment, index=True),
)
