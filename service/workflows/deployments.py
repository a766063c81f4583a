"""Deployments: a stable name for a model and a policy, promoted and rolled back while serving."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from service.credit.policy import Policy
from service.errors import Conflict, NotFound
from service.ml.features.labels import label_key
from service.store import deployments, space
from service.store.paging import Page, Paging
from service.store.records import RevisionContent, StoredRevision
from service.store.resources import MODELS
from service.workflows import jobs, promotion_checks
from service.workflows.context import Context
from service.workflows.idempotency import IdempotencyKey, Remember, create_once
from service.workflows.results import Results

FORCE_RULE = (
    "Promote despite a leak warning, new fields, other or reversed classes, or a policy on a "
    "feature named as sex, gender, race, ethnicity or religion."
)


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
    force: bool = Field(False, description=FORCE_RULE)


def put(
    context: Context, name: str, promotion: Promotion, key_id: str | None
) -> tuple[StoredRevision, bool]:
    """The revision, and whether it is new. Only a policy that is not sent is kept."""
    with context.db.read() as connection:
        present = deployments.current(connection, [name]).get(name)
    if present and "policy" not in promotion.model_fields_set:
        kept = _policy_to_keep(context, present, promotion.model)
        promotion = promotion.model_copy(update={"policy": kept})
    return _promote(context, name, present, promotion, key_id)


def patch(
    context: Context, name: str, changes: dict[str, Any], key_id: str | None
) -> StoredRevision:
    """Applies a JSON merge patch to the present revision. Raises pydantic's `ValidationError`."""
    present = get(context, name)
    policy = _policy_to_keep(context, present, changes.get("model") or present.model_id)
    request = {
        "model": present.model_id,
        "challenger": present.challenger_id,
        "policy": policy and policy.model_dump(mode="json"),
    }
    promotion = Promotion.model_validate(_merged(request, changes))
    return _promote(context, name, present, promotion, key_id)[0]


def _merged(original: Any, changes: Any) -> Any:
    """As RFC 7386 has it: objects merge, null removes, and anything else replaces."""
    if not isinstance(changes, dict):
        return changes
    merged = dict(original) if isinstance(original, dict) else {}
    for name, change in changes.items():
        if change is None:
            merged.pop(name, None)
        else:
            merged[name] = _merged(merged.get(name), change)
    return merged


def _policy_to_keep(context: Context, present: StoredRevision, reference: str) -> Policy | None:
    """The present policy, less what does not carry over to the named model."""
    if present.policy is None:
        return None
    policy = present.policy.model_copy()
    cached = context.models.get(reference)
    names = cached.model.description.inputs.names
    policy.reasons = {name: own for name, own in policy.reasons.items() if name in names}
    # `1` is bad in a 0/1 coding, and good in a 1/2 one or in a reversed one.
    shares, served = (Results(context, id_).class_shares for id_ in (cached.id, present.model_id))
    is_recoded = set(map(label_key, shares)) != set(map(label_key, served))
    if is_recoded or promotion_checks.objections_to_meaning(shares, served):
        policy.bad_class = None
    return policy


def _objections_to(
    context: Context, model_id: str, present: StoredRevision | None
) -> promotion_checks.Objections:
    """What only `force` can pass, in a change of model. Raises what it cannot."""
    model = jobs.get(context, MODELS, model_id)
    if present is None:
        return promotion_checks.objections_to(model, None)
    served = jobs.get(context, MODELS, present.model_id)
    promotion_checks.check_same_target(model, served)
    shares = (Results(context, record.id).class_shares for record in (model, served))
    reversal = promotion_checks.objections_to_meaning(*shares)
    return promotion_checks.objections_to(model, served) | reversal


def _promote(
    context: Context,
    name: str,
    present: StoredRevision | None,
    promotion: Promotion,
    key_id: str | None,
) -> tuple[StoredRevision, bool]:
    """Both models are loaded before the switch."""
    champion, policy = context.models.get(promotion.model), promotion.policy
    is_served = present is not None and present.model_id == champion.id
    objections = {} if is_served else _objections_to(context, champion.id, present)
    if policy:
        policy = policy.settled_for(champion.model, Results(context, champion.id).class_shares)
        if not (is_served and present and present.policy):
            objections |= promotion_checks.objections_to_deciding_by(champion.model)
    challenger = context.models.get(promotion.challenger) if promotion.challenger else None
    challenger_id = challenger and challenger.id
    has_same_models = present is not None and is_served and present.challenger_id == challenger_id
    if challenger and not has_same_models:
        promotion_checks.check_challenger(champion.model, challenger.model)
    if not promotion.force:
        promotion_checks.refuse_unless_none(objections)
    if present and has_same_models and present.policy == policy:
        return present, False

    after = present.revision if present else 0
    content = RevisionContent(
        model_id=champion.id,
        challenger_id=challenger_id,
        policy=policy,
        forced=promotion.force,
        previous=after or None,
        restores=None,
        key_id=key_id,
    )
    return _add_revision(context, name, after, content), True


def roll_back(
    context: Context, name: str, key_id: str | None, key: IdempotencyKey | None
) -> StoredRevision:
    """Adds a revision that repeats the one before. Doing so again goes one further back."""

    def numbered(number: int) -> StoredRevision:
        return next(record for record in history(context, name) if record.revision == number)

    def made_before(created: str) -> StoredRevision:
        # A deployment that was deleted and made again has another id, but the same numbers.
        deployment_id, _, number = created.rpartition(":")
        present = get(context, name)
        if deployment_id not in ("", present.id) or int(number) > present.revision:
            raise NotFound("deployment_not_found", "That deployment has been deleted.")
        return numbered(int(number))

    def create(remember: Remember) -> StoredRevision:
        if (present := get(context, name)).previous is None:
            raise Conflict("no_earlier_revision", "There is no earlier revision to return to.")
        earlier = numbered(present.previous)
        context.models.get(earlier.model_id)
        changes = {"restores": earlier.revision, "key_id": key_id}
        content = RevisionContent.model_validate(dict(earlier) | changes)
        return _add_revision(context, name, present.revision, content, remember)

    return create_once(context, key, create, made_before)


def _add_revision(
    context: Context,
    name: str,
    after: int,
    content: RevisionContent,
    remember: Remember | None = None,
) -> StoredRevision:
    with context.db.write() as connection:
        record = deployments.add_revision(connection, name, after, content)
        if remember:
            remember(connection, f"{record.id}:{record.revision}")
    context.models.changed(name)
    context.models.served(name)
    return record


def get(context: Context, name: str) -> StoredRevision:
    with context.db.read() as connection:
        return deployments.get(connection, name)


def page(context: Context, paging: Paging) -> Page[StoredRevision]:
    with context.db.read() as connection:
        return deployments.page(connection, paging)


def history(context: Context, name: str) -> list[StoredRevision]:
    with context.db.read() as connection:
        return deployments.history(connection, name)


def history_page(
    context: Context, name: str, limit: int, before: int | None
) -> Page[StoredRevision]:
    """Newest first. Its cursor is the last revision shown."""
    revisions = [r for r in history(context, name) if before is None or r.revision < before]
    next_cursor = str(revisions[limit - 1].revision) if len(revisions) > limit else None
    return Page(data=revisions[:limit], next_cursor=next_cursor)


def delete(context: Context, name: str) -> None:
    space.make_room_to_delete(context.db)
    with context.db.write() as connection:
        deployments.delete(connection, name)
    context.models.changed(name)
