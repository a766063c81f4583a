"""Alembic migrations, shipped as service.migrations."""
