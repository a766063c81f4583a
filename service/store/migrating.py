"""Brings a database's tables up to date, or says plainly why it cannot hold them."""

import sqlalchemy as sa
from sqlalchemy import Connection

from service.errors import Invalid

# The id of the Postgres advisory lock that lets one process migrate at a time. It can be any number
# that no other program on the database uses.
LOCK = 0x776F6F64
USUAL_VERSIONS, OWN_VERSIONS = "alembic_version", "woodlot_alembic_version"
# Tables that Woodlot has had since its first release, by which its schema is recognised.
FIRST_TABLES = {"blobs", "chunks", "revisions", "tickets"}


def upgrade(connection: Connection) -> None:
    """Runs any pending Alembic migrations in the caller's transaction."""
    from alembic import command, config, util

    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(LOCK)))
        if (encoding := connection.exec_driver_sql("SHOW server_encoding").scalar()) != "UTF8":
            detail = f"The database's encoding is {encoding}. Create one with ENCODING 'UTF8'."
            raise Invalid("unsuitable_database", detail)
        _refuse_tables_in_other_schema(connection)
    alembic_config = config.Config()
    alembic_config.set_main_option("script_location", "service.migrations:.")
    alembic_config.attributes.update(
        connection=connection, version_table=_version_table(connection)
    )
    try:
        command.upgrade(alembic_config, "head")
    except util.CommandError as error:
        detail = "The database was migrated by a newer Woodlot. Upgrade this program."
        raise Invalid("newer_database", detail) from error


def _refuse_tables_in_other_schema(connection: Connection) -> None:
    """Raises if Woodlot's tables exist, but only in a schema outside the `search_path`.

    Version 0.1.0 ignored a URL's `search_path`. Creating fresh tables in the schema that the URL
    names would hide the data that it stored.
    """
    inspector = sa.inspect(connection)
    if set(inspector.get_table_names()) >= FIRST_TABLES:
        return
    for schema in inspector.get_schema_names():
        if set(inspector.get_table_names(schema)) >= FIRST_TABLES:
            detail = f"Woodlot's tables are in the schema {schema!r}, which is not on the "
            raise Invalid("unsuitable_database", detail + "`search_path`. Mend that in the URL.")


def _version_table(connection: Connection) -> str:
    """The name of Alembic's version table: the usual one, unless another application uses it."""
    tables = set(sa.inspect(connection).get_table_names())
    is_taken = USUAL_VERSIONS in tables and not tables >= FIRST_TABLES
    return OWN_VERSIONS if is_taken or OWN_VERSIONS in tables else USUAL_VERSIONS
