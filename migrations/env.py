"""Runs the migrations in the transaction that `Database.migrate` has opened."""

from alembic import context

context.configure(**context.config.attributes, transactional_ddl=True)
with context.begin_transaction():
    context.run_migrations()
