"""Lets erasure reach every copy, and lets idempotency keys expire."""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

Id = sa.String().with_variant(sa.String(collation="C"), "postgresql")
HOLD_APPLICANTS = {"decisions": ("applicant", "bins"), "chunks": ("data",), "documents": ("body",)}
REPORTS_OF_ERASED_ROWS = """
    DELETE FROM documents WHERE name LIKE 'report.html%' AND model_id IN (
        SELECT models.id FROM models JOIN datasets ON datasets.id = models.dataset_id
        WHERE datasets.erased_at IS NOT NULL)
"""
HASHES_OF_ERASED_APPLICANTS = """
    UPDATE tickets SET fingerprint = ''
    WHERE created IN (SELECT id FROM decisions WHERE erased_at IS NOT NULL)
"""


def upgrade() -> None:
    scrubs = op.create_table(
        "scrubs",
        sa.Column("id", Id, nullable=False),
        sa.Column("table_name", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_scrubs"),
    )
    # Keys that are there already count from now.
    today = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f}"
    op.add_column(
        "tickets", sa.Column("created_at", sa.DateTime(), nullable=False, server_default=today)
    )
    op.create_index("ix_tickets_created_at", "tickets", ["created_at"])
    op.create_index("ix_tickets_created", "tickets", ["created"])
    op.execute(REPORTS_OF_ERASED_ROWS)
    op.execute(HASHES_OF_ERASED_APPLICANTS)
    names = (*HOLD_APPLICANTS, "tickets")
    op.bulk_insert(scrubs, [{"id": f"scrub_{name}", "table_name": name} for name in names])
    if op.get_bind().dialect.name == "postgresql":
        for table, columns in HOLD_APPLICANTS.items():
            for column in columns:
                _keep_no_statistics(table, column, "bytea")
        _keep_no_statistics("tickets", "fingerprint", "varchar")


def _keep_no_statistics(table: str, column: str, kind: str) -> None:
    """ANALYZE copies values into pg_stats. Restating the type drops them, and rewrites nothing."""
    op.execute(f"ALTER TABLE {table} ALTER {column} SET STATISTICS 0")
    op.execute(f"ALTER TABLE {table} ALTER {column} TYPE {kind}")
    if table == "chunks":  # Restating it has also reset this, which keeps chunks uncompressed.
        op.execute("ALTER TABLE chunks ALTER data SET STORAGE EXTERNAL")
