"""The one set of names that models and deployments share."""

from service.errors import Conflict
from service.store import lookup
from service.store.database import Connection
from service.store.tables import names


def taken(name: str) -> Conflict:
    """The refusal for a name that a model or a deployment already has."""
    return lookup.name_taken("model or deployment", name)


def is_taken(connection: Connection, name: str) -> bool:
    """Whether a model or a deployment has this name."""
    return connection.execute(names.select().where(names.c.name == name)).first() is not None


def take(connection: Connection, name: str, model_id: str | None = None) -> None:
    """Reserves a name for a model or, without `model_id`, for a deployment.

    A model's name is released automatically when the model is deleted.
    """
    with lookup.on_conflict(taken(name)):
        connection.execute(names.insert().values(name=name, model_id=model_id))


def release(connection: Connection, name: str) -> None:
    """Frees a deployment's name, which deletes the deployment and its revisions by cascade."""
    connection.execute(names.delete().where(names.c.name == name))
