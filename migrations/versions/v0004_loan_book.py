"""Adds grades, business dates, overrides, notes, recorded batches and datasets' sources."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

Id = sa.String().with_variant(sa.String(collation="C"), "postgresql")
NEW_COLUMNS = (
    ("decisions", "grade", sa.String()),
    ("decisions", "applied_at", sa.DateTime()),
    ("decisions", "batch_id", Id),
    ("decisions", "override", sa.String()),
    ("decisions", "overrides", sa.JSON()),
    ("revisions", "note", sa.String()),
    ("revisions", "approvals", sa.JSON()),
    ("batches", "recording", sa.JSON()),
    ("evaluations", "policy", sa.JSON()),
)


def upgrade() -> None:
    for table, name, kind in NEW_COLUMNS:
        op.add_column(table, sa.Column(name, kind))
    op.create_table(
        "sources",
        sa.Column("id", Id, nullable=False),
        sa.Column("dataset_id", Id, nullable=False),
        sa.Column("deployment", sa.String(), nullable=False),
        sa.Column("since", sa.DateTime()),
        sa.Column("until", sa.DateTime()),
        sa.Column("last_decision_id", Id, nullable=False),
        sa.Column("read_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_sources"),
        sa.ForeignKeyConstraint(
            ["dataset_id"], ["datasets.id"], name="fk_sources_dataset_id", ondelete="CASCADE"
        ),
    )
    op.create_index("ix_sources_dataset_id", "sources", ["dataset_id"])
