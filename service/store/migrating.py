"""Brings a database's tables up to date, or says plainly why it cannot hold them."""

import sqlalchemy as sa
from sqlalchemy import Connection

from service.errors import Invalid

LOCK = 0x776F6F64  # Any number that no other program on the database locks.
USUAL_VERSIONS, OWN_VERSIONS = "alembic_version", "woodlot_alembic_version"
FIRST_TABLES = {"blobs", "chunks", "revisions", "tickets"}


def upgrade(connection: Connection) -> None:
    from alembic import command, config, util

    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(LOCK)))
        if (encoding := connection.exec_driver_sql("SHOW server_encoding").scalar()) != "UTF8":
            detail = f"The database's encoding is {encoding}. Create one with ENCODING 'UTF8'."
            raise Invalid("unsuitable_database", detail)
        _refuse_a_second_home(connection)
    settings = config.Config()
    settings.set_main_option("script_location", "service.migrations:.")
    settings.attributes.update(connection=connection, version_table=_version_table(connection))
    try:
        command.upgrade(settings, "head")
    except util.CommandError as error:
        detail = "The database was migrated by a newer Woodlot. Upgrade this program."
        raise Invalid("newer_database", detail) from error


def _refuse_a_second_home(connection: Connection) -> None:
    """0.1.0 ignored a URL's `search_path`. Starting afresh in that schema would hide its data."""
    inspector = sa.inspect(connection)
    if set(inspector.get_table_names()) >= FIRST_TABLES:
        return
    for schema in inspector.get_schema_names():
        if set(inspector.get_table_names(schema)) >= FIRST_TABLES:
            detail = f"Woodlot's tables are in the schema {schema!r}, which is not on the "
            raise Invalid("unsuitable_database", detail + "`search_path`. Mend that in the URL.")


def _version_table(connection: Connection) -> str:
    """Alembic's usual one, unless another application had that first."""
    tables = set(sa.inspect(connection).get_table_names())
    is_anothers = USUAL_VERSIONS in tables and not tables >= FIRST_TABLES
    return OWN_VERSIONS if is_anothers or OWN_VERSIONS in tables else USUAL_VERSIONS
