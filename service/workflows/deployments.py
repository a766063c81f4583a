"""Deployments: a stable name for a model and a policy, promoted and rolled back while serving."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from service.credit.fairness import Grouping
from service.credit.impact import Impact
from service.credit.policy import Policy
from service.errors import Conflict, Invalid, NotFound
from service.ml.features.labels import label_key, self_described_bad
from service.runtime.strict import Note
from service.store import deployments, space
from service.store.lookup import name_taken
from service.store.paging import Page, Paging
from service.store.records import Approvals, RevisionContent, StoredRevision
from service.store.resources import MODELS
from service.workflows import impact, jobs, promotion_checks
from service.workflows.context import Context
from service.workflows.idempotency import IdempotencyKey, Remember, create_once
from service.workflows.impact import Candidate
from service.workflows.results import Results

FORCE_RULE = (
    "Promote despite a leak warning, new fields, other or reversed classes, approvals that would "
    "move by over 15 points, or a policy on a feature named as sex, gender, race, ethnicity or "
    "religion."
)
NOTE_RULE = "Why, for the deployment's history. Default: none."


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
    note: Note | None = Field(None, description=NOTE_RULE)


def _check_unchanged(current: StoredRevision | None, seen: int | None) -> None:
    """Refuses a change that was prepared against another revision. `seen` is 0 for none."""
    if current is None or seen in (None, current.revision):
        return
    if seen == 0:
        raise name_taken("deployment", current.name)
    detail = f"The deployment is now at revision {current.revision}, not {seen}. Look at it again."
    raise Conflict("changed_meanwhile", detail)


def put(
    context: Context, name: str, promotion: Promotion, key_id: str | None, seen: int | None = None
) -> tuple[StoredRevision, bool]:
    """Creates or replaces a deployment. Returns its revision, and whether that is a new one.

    If the promotion does not mention a policy, the current policy is kept. Nothing else carries
    over. Here and below, `seen` is the revision that the caller expects to replace.
    """
    with context.db.read() as connection:
        current = deployments.current(connection, [name]).get(name)
    _check_unchanged(current, seen)
    if current and "policy" not in promotion.model_fields_set:
        kept_policy = _policy_to_keep(context, current, promotion.model)
        promotion = promotion.model_copy(update={"policy": kept_policy})
    return _promote(context, name, current, promotion, key_id)


def patch(
    context: Context,
    name: str,
    changes: dict[str, Any],
    key_id: str | None,
    seen: int | None = None,
) -> StoredRevision:
    """Applies a JSON merge patch to the current revision.

    May raise pydantic's `ValidationError`.
    """
    _check_unchanged(current := get(context, name), seen)
    return _promote(context, name, current, _patched(context, current, changes), key_id)[0]


def try_out(
    context: Context, name: str, changes: dict[str, Any], dataset: str | None, grouping: Grouping
) -> Impact:
    """The impact of a merge patch, which is not applied. May raise pydantic's `ValidationError`."""
    current = get(context, name)
    promotion = _patched(context, current, changes)
    if current.policy is None or promotion.policy is None:
        raise Conflict("no_policy", "The deployment has no `policy` to compare with. PUT one.")
    cached = context.models.get(promotion.model)
    model, served = (jobs.get(context, MODELS, id_) for id_ in (cached.id, current.model_id))
    promotion_checks.check_same_target(model, served)
    policy = promotion.policy.resolved_for(cached.model, Results(context, cached.id).class_shares)
    now = Candidate(context.models.get(current.model_id), current.policy)
    return impact.compare(context, name, now, Candidate(cached, policy), dataset, grouping)


def bad_class_for(context: Context, model: str, current: StoredRevision | None) -> str | None:
    """The class that a promotion of this model would take for bad, or None if it must be named."""
    cached = context.models.get(model)
    kept = current and _policy_to_keep(context, current, model)
    if kept and kept.bad_class is not None:
        return cached.model.classes[cached.model.label_of(kept.bad_class)]
    return self_described_bad(cached.model.classes)


def _approvals(context: Context, current: StoredRevision, proposed: Candidate) -> Approvals | None:
    """How a new model would move approvals under the same cut-off, if applicants can tell."""
    if current.policy is None or current.policy.approve_below != proposed.policy.approve_below:
        return None
    now = Candidate(context.models.get(current.model_id), current.policy)
    try:
        found = impact.compare(context, current.name, now, proposed, None, Grouping())
    except (Conflict, Invalid):  # There are none, or the new model needs other fields.
        return None
    before, after = (side.decision_rates["approve"] for side in (found.current, found.proposed))
    return Approvals(applicants=found.rows, before=before, after=after)


def _patched(context: Context, current: StoredRevision, changes: dict[str, Any]) -> Promotion:
    policy = _policy_to_keep(context, current, changes.get("model") or current.model_id)
    request = {
        "model": current.model_id,
        "challenger": current.challenger_id,
        "policy": policy and policy.model_dump(mode="json"),
    }
    return Promotion.model_validate(_merged(request, changes))


def _merged(original: Any, changes: Any) -> Any:
    """Applies an RFC 7386 merge patch: objects merge, null removes, and all else replaces."""
    if not isinstance(changes, dict):
        return changes
    merged = dict(original) if isinstance(original, dict) else {}
    for name, change in changes.items():
        if change is None:
            merged.pop(name, None)
        else:
            merged[name] = _merged(merged.get(name), change)
    return merged


def _policy_to_keep(context: Context, current: StoredRevision, reference: str) -> Policy | None:
    """The current policy, without the parts that do not apply to the model `reference`."""
    if current.policy is None:
        return None
    policy = current.policy.model_copy()
    cached = context.models.get(reference)
    feature_names = cached.model.description.inputs.names
    policy.reasons = {
        name: reason for name, reason in policy.reasons.items() if name in feature_names
    }
    # If the labels have changed, the bad class must be worked out again: `1` is bad in a 0/1
    # coding, but good in a 1/2 coding or a reversed one.
    shares, served_shares = (
        Results(context, id_).class_shares for id_ in (cached.id, current.model_id)
    )
    is_recoded = set(map(label_key, shares)) != set(map(label_key, served_shares))
    if is_recoded or promotion_checks.objections_to_meaning(shares, served_shares):
        policy.bad_class = None
    return policy


def _objections_to(
    context: Context, model_id: str, current: StoredRevision | None
) -> promotion_checks.Objections:
    """The objections to a change of model that `force` can override. Raises for any other."""
    model = jobs.get(context, MODELS, model_id)
    if current is None:
        return promotion_checks.objections_to(model, None)
    served = jobs.get(context, MODELS, current.model_id)
    promotion_checks.check_same_target(model, served)
    shares = (Results(context, record.id).class_shares for record in (model, served))
    reversal = promotion_checks.objections_to_meaning(*shares)
    return promotion_checks.objections_to(model, served) | reversal


def _promote(
    context: Context,
    name: str,
    current: StoredRevision | None,
    promotion: Promotion,
    key_id: str | None,
) -> tuple[StoredRevision, bool]:
    """Checks a promotion and stores it as a new revision, unless it would change nothing.

    The champion and the challenger are both loaded before the switch.
    """
    champion, policy = context.models.get(promotion.model), promotion.policy
    is_served = current is not None and current.model_id == champion.id
    objections = {} if is_served else _objections_to(context, champion.id, current)
    approvals = None
    if policy:
        policy = policy.resolved_for(champion.model, Results(context, champion.id).class_shares)
        if not (is_served and current and current.policy):
            objections |= promotion_checks.objections_to_deciding_by(champion.model)
        if current and not is_served:
            approvals = _approvals(context, current, Candidate(champion, policy))
            objections |= promotion_checks.objections_to_shift(approvals)
    challenger = context.models.get(promotion.challenger) if promotion.challenger else None
    challenger_id = challenger and challenger.id
    has_same_models = current is not None and is_served and current.challenger_id == challenger_id
    if challenger and not has_same_models:
        promotion_checks.check_challenger(champion.model, challenger.model)
    if not promotion.force:
        promotion_checks.refuse_unless_none(objections)
    if current and has_same_models and current.policy == policy:
        if promotion.note in (None, current.note):
            return current, False

    after = current.revision if current else 0
    content = RevisionContent(
        model_id=champion.id,
        challenger_id=challenger_id,
        policy=policy,
        forced=promotion.force,
        previous=after or None,
        restores=None,
        key_id=key_id,
        note=promotion.note,
        approvals=approvals,
    )
    return _add_revision(context, name, after, content), True


def roll_back(
    context: Context,
    name: str,
    key_id: str | None,
    idempotency_key: IdempotencyKey | None,
    note: str | None = None,
    seen: int | None = None,
) -> StoredRevision:
    """Adds a revision that repeats the one before. Doing so again goes one further back."""

    def revision_numbered(number: int) -> StoredRevision:
        return next(record for record in history(context, name) if record.revision == number)

    def fetch_created(created: str) -> StoredRevision:
        # A deployment that was deleted and recreated reuses revision numbers, but has a new id.
        deployment_id, _, number = created.rpartition(":")
        current = get(context, name)
        if deployment_id not in ("", current.id) or int(number) > current.revision:
            raise NotFound("deployment_not_found", "That deployment has been deleted.")
        return revision_numbered(int(number))

    def create(remember: Remember) -> StoredRevision:
        _check_unchanged(current := get(context, name), seen)
        if current.previous is None:
            raise Conflict("no_earlier_revision", "There is no earlier revision to return to.")
        earlier = revision_numbered(current.previous)
        context.models.get(earlier.model_id)
        changes = {"restores": earlier.revision, "key_id": key_id, "note": note, "approvals": None}
        content = RevisionContent.model_validate(dict(earlier) | changes)
        return _add_revision(context, name, current.revision, content, remember)

    return create_once(context, idempotency_key, create, fetch_created)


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
    context.models.invalidate(name)
    context.models.served(name)
    return record


def get(context: Context, name: str) -> StoredRevision:
    """The current revision of a deployment. Raises `NotFound` if there is no such deployment."""
    with context.db.read() as connection:
        return deployments.get(connection, name)


def page(context: Context, paging: Paging, search: str | None = None) -> Page[StoredRevision]:
    """One page of deployments, newest first, each as its current revision."""
    with context.db.read() as connection:
        return deployments.page(connection, paging, search)


def history(context: Context, name: str) -> list[StoredRevision]:
    """All the revisions of a deployment, newest first."""
    with context.db.read() as connection:
        return deployments.history(connection, name)


def history_page(
    context: Context, name: str, limit: int, before: int | None
) -> Page[StoredRevision]:
    """One page of revisions, newest first. The cursor is the number of the last one shown."""
    revisions = [r for r in history(context, name) if before is None or r.revision < before]
    next_cursor = str(revisions[limit - 1].revision) if len(revisions) > limit else None
    return Page(data=revisions[:limit], next_cursor=next_cursor)


def delete(context: Context, name: str) -> None:
    """Deletes a deployment and stops serving it. Refuses if it has made any decision."""
    space.make_room_to_delete(context.db)
    with context.db.write() as connection:
        deployments.delete(connection, name)
    context.models.invalidate(name)
