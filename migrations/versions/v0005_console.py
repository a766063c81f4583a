"""Adds sign-in sessions, and what the console's lists are sorted and filtered by."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

FEW_DECISIONS = {
    "waiting": "decision = 'refer' AND override IS NULL AND erased_at IS NULL",
    "overridden": "override IS NOT NULL",
}
models = sa.table(
    "models",
    sa.column("id"),
    sa.column("recipe", sa.JSON),
    sa.column("facts", sa.JSON),
    sa.column("target"),
    sa.column("auc"),
)


def upgrade() -> None:
    op.create_table(
        "sessions",
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_sessions"),
    )
    op.create_index("ix_sessions_expires_at", "sessions", ["expires_at"])
    for name, condition in FEW_DECISIONS.items():
        for columns in (["id"], ["deployment", "id"]):
            where = sa.text(condition)
            index = f"ix_decisions_{name}_by_{columns[0]}"
            op.create_index(index, "decisions", columns, sqlite_where=where, postgresql_where=where)
    _add_leaderboard_columns()


def _add_leaderboard_columns() -> None:
    op.add_column("models", sa.Column("target", sa.String()))
    op.add_column("models", sa.Column("auc", sa.Double()))
    connection = op.get_bind()
    for model_id in connection.scalars(sa.select(models.c.id)).all():
        is_it = models.c.id == model_id
        row = connection.execute(sa.select(models.c.recipe, models.c.facts).where(is_it)).one()
        target, headline = row.recipe["target"].replace("\0", ""), row.facts.get("metrics") or {}
        connection.execute(
            models.update().where(is_it).values(target=target, auc=headline.get("auc"))
        )
    indexed = ["dataset_id", "target", "auc", "id", "algorithm", "name"]
    op.create_index("ix_models_leaderboard", "models", indexed)
