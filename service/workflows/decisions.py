"""Making a credit decision, and keeping, finding, exporting and erasing its record."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Any

import polars as pl

from service.credit.deciding import apply_policy
from service.errors import Conflict, Invalid, NotFound
from service.reports.spreadsheet import csv_header, csv_lines
from service.runtime.threads import blocks
from service.store import decisions, scrubbing, space
from service.store.decisions import Selection
from service.store.lookup import new_id
from service.store.paging import Page, Paging
from service.store.records import StoredDecision
from service.store.tables import now
from service.workflows import deployments
from service.workflows.context import Context
from service.workflows.idempotency import IdempotencyKey, Remember, create_once
from service.workflows.serving.model_cache import ServingTarget

log = logging.getLogger(__name__)

ERASED_AT_ONCE = 200
# The columns of the CSV export, in order.
EXPORTED = (
    "id created_at deployment revision model_id reference probability score decision reasons "
    "warnings challenger_id challenger_probability outcome key_id applicant"
)
_EXPORTED_AS = {"model_id": "model", "challenger_id": "challenger"}


def deployed(context: Context, name: str) -> ServingTarget:
    """What a deployment serves. Raises `NotFound` for any other name, even a model's."""
    served = None
    with suppress(NotFound):
        served = context.models.served(name)
    if served is None or served.revision is None:
        raise NotFound("deployment_not_found", f"There is no deployment {name[:100]!r}.")
    return served


def decide(
    context: Context,
    name: str,
    reference: str | None,
    applicant: dict[str, Any],
    key_id: str | None,
    idempotency_key: IdempotencyKey | None,
) -> StoredDecision:
    """Scores an applicant and applies the deployment's policy. Returns once that is on disk.

    `reference` is the lender's own id for the application, and `key_id` the caller's API key.
    """

    def create(remember: Remember) -> StoredDecision:
        target = deployed(context, name)
        champion, policy = target.champion, target.policy
        if policy is None or target.revision is None:
            raise Conflict(
                "no_policy", "The deployment has no `policy`. PUT one, to get decisions."
            )
        model = champion.model
        matrix = model.encoder.from_json([applicant]).checked()
        (result,) = apply_policy(model, policy, matrix, model.predict_proba(matrix))
        decision = StoredDecision(
            **vars(result),
            id=new_id("dec"),
            created_at=now(),
            deployment=name,
            revision=target.revision,
            model_id=champion.id,
            reference=reference,
            key_id=key_id,
            # orjson cannot write integers of over 64 bits.
            applicant=json.dumps(applicant, ensure_ascii=False).encode(),
            bins=champion.drift_reference.bins_of(matrix).tobytes(),
            challenger_id=target.challenger and target.challenger.id,
            challenger_probability=_challenger_probability(target, applicant),
        )
        with context.db.write() as connection:
            decisions.add(connection, decision)
            remember(connection, decision.id)
        return decision

    return create_once(context, idempotency_key, create, partial(get, context))


def _challenger_probability(served: ServingTarget, applicant: dict[str, Any]) -> float | None:
    """The challenger's probability of the bad class, if any. Its failure never fails a decision."""
    if served.challenger is None or served.policy is None:
        return None
    model = served.challenger.model
    try:
        probabilities = model.predict_proba(model.encoder.from_json([applicant]).checked())
        return float(probabilities[0, model.label_of(served.policy.bad_class)])
    except Invalid:  # It may need a field that the champion does not.
        return None
    except Exception:
        log.exception("challenger_failed", extra={"model": served.challenger.id})
        return None


def get(context: Context, decision_id: str) -> StoredDecision:
    """Finds a decision by its id, or raises `NotFound`."""
    with context.db.read() as connection:
        return decisions.get(connection, decision_id)


def _checked(context: Context, selection: Selection) -> Selection:
    """Raises if the selection names an unknown deployment, which would otherwise look empty."""
    if selection.deployment is not None:
        deployments.get(context, selection.deployment)
    return selection


def page(context: Context, paging: Paging, selection: Selection) -> Page[StoredDecision]:
    """One page of the selected decisions, newest first."""
    selection = _checked(context, selection)
    with context.db.read() as connection:
        return decisions.page(connection, paging, selection)


def export(context: Context, selection: Selection) -> Iterator[bytes]:
    """Streams the selected decisions as CSV, oldest first."""
    names = EXPORTED.split()
    chunks = decisions.scan(context.db, _checked(context, selection), names)
    header = csv_header([_EXPORTED_AS.get(name, name) for name in names])
    return chain([header], map(_as_lines, chunks))


def _as_lines(columns: dict[str, Sequence[Any]]) -> bytes:
    columns["created_at"] = tuple(map(datetime.isoformat, columns["created_at"]))
    columns["applicant"] = tuple(stored and stored.decode() for stored in columns["applicant"])
    return csv_lines(list(map(pl.Series, columns.values())))


def erase(context: Context, selection: Selection) -> int:
    """Removes the applicants' values, keeps the rest of each record, and returns the count."""
    space.make_room_to_delete(context.db)
    n_erased = 0
    for columns in decisions.scan(context.db, _checked(context, selection), ["id"]):
        for block in blocks(len(columns["id"]), ERASED_AT_ONCE):
            with context.db.write_step() as connection:
                n_erased += decisions.erase(connection, list(columns["id"][block]))
    scrubbing.finish(context.db)
    return n_erased
