"""Deployments: a stable name for a model and a policy, promoted and rolled back while serving."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from service.errors import Conflict, Invalid, listed
from service.ml.credit.policy import Policy
from service.ml.evaluation.guards import LEAK
from service.store import deployments, tickets
from service.store.database import Record
from service.store.lookup import Page, Paging
from service.store.resources import MODELS
from service.store.tickets import Ticket
from service.workflows import long_work
from service.workflows.context import Context
from service.workflows.model_cache import Loaded
from service.workflows.once import once


class Promotion(BaseModel):
    """What a deployment is to serve."""

    model_config = ConfigDict(extra="forbid")

    model: str = Field(description="The id or name of the model that answers.")
    challenger: str | None = Field(
        None, description="A model to score in the shadow of each decision. Default: none."
    )
    policy: Policy | None = Field(
        None, description="Needed for decisions. Default: the present one; null removes it."
    )
    force: bool = Field(
        False, description="Promote despite a leak warning, new fields or other classes."
    )


def promote(
    context: Context, name: str, promotion: Promotion, key_id: str | None
) -> tuple[Record, bool]:
    """The revision, and whether it is new. Both models are loaded before the switch."""
    with context.db.read() as connection:
        present = deployments.current(connection, [name]).get(name)
    champion, policy = context.models.get(promotion.model), promotion.policy
    if present and present.policy and "policy" not in promotion.model_fields_set:
        policy = Policy(**present.policy)
        names = champion.model.description.inputs.names
        policy.reasons = {
            feature: own for feature, own in policy.reasons.items() if feature in names
        }
    policy = policy and policy.settled_for(champion.model)
    challenger = context.models.get(promotion.challenger) if promotion.challenger else None
    if challenger and challenger.model.classes != champion.model.classes:
        detail = f"The challenger's classes are not the model's, {listed(champion.model.classes)}."
        raise Invalid("not_comparable", detail)
    if not promotion.force and not (present and present.model_id == champion.id):
        _check_is_safe(context, champion, present)
    values: dict[str, Any] = {
        "model_id": champion.id,
        "challenger_id": challenger and challenger.id,
        "policy": policy and policy.model_dump(mode="json"),
    }
    if present and all(getattr(present, column) == value for column, value in values.items()):
        return present, False
    after = present.revision if present else 0
    values |= {"previous": after or None, "key_id": key_id, "forced": promotion.force}
    return _add_revision(context, name, after, values, None), True


def _check_is_safe(context: Context, champion: Loaded, present: Record | None) -> None:
    anyway = 'Send `"force": true` to promote it anyway.'
    warnings = long_work.get(context, MODELS, champion.id).facts["warnings"]
    if leaks := [warning["column"] for warning in warnings if warning["code"] == LEAK]:
        detail = f"The model carries a leak warning: {listed(leaks)} nearly gives the target away. "
        raise Conflict(LEAK, detail + anyway)
    if present is None:
        return
    facts = long_work.get(context, MODELS, present.model_id).facts
    known = {(feature["name"], feature["type"]) for feature in facts["features"]}
    features = champion.model.description.inputs.features
    if new := [feature.name for feature in features if (feature.name, feature.type) not in known]:
        detail = (
            f"The model needs {listed(new)}, which callers do not send now, or not in that type. "
        )
        raise Conflict("new_fields", detail + anyway)
    if champion.model.classes != facts["classes"]:
        detail = f"The model's classes are not those served now, {listed(facts['classes'])}. "
        raise Conflict("other_classes", detail + anyway)


def roll_back(context: Context, name: str, key_id: str | None, ticket: Ticket | None) -> Record:
    """Adds a revision that repeats the one before. Doing so again goes one further back."""

    def numbered(number: int | str) -> Record:
        return next(record for record in history(context, name) if record.revision == int(number))

    def create() -> Record:
        if (present := get(context, name)).previous is None:
            raise Conflict("no_earlier_revision", "There is no earlier revision to return to.")
        earlier = numbered(present.previous)
        context.models.get(earlier.model_id)
        kept = ("model_id", "challenger_id", "policy", "previous", "forced")
        values = {column: getattr(earlier, column) for column in kept}
        values |= {"restores": earlier.revision, "key_id": key_id}
        return _add_revision(context, name, present.revision, values, ticket)

    return once(context, ticket, create, numbered)


def _add_revision(
    context: Context, name: str, after: int, values: dict[str, Any], ticket: Ticket | None
) -> Record:
    with context.db.write() as connection:
        record = deployments.add_revision(connection, name, after, **values)
        tickets.record(connection, ticket, str(record.revision))
    context.models.changed(name)
    context.models.served(name)
    return record


def get(context: Context, name: str) -> Record:
    with context.db.read() as connection:
        return deployments.get(connection, name)


def page(context: Context, paging: Paging) -> Page:
    with context.db.read() as connection:
        return deployments.page(connection, paging)


def history(context: Context, name: str) -> Sequence[Record]:
    with context.db.read() as connection:
        return deployments.history(connection, name)


def delete(context: Context, name: str) -> None:
    with context.db.write() as connection:
        deployments.delete(connection, name)
    context.models.changed(name)
