"""Making a credit decision, and keeping, finding, exporting and erasing its record."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from service.credit.deciding import apply_policy
from service.credit.rules import Applicants
from service.errors import Conflict, NotFound, Refusal, Unavailable
from service.reports.spreadsheet import csv_header, csv_lines
from service.runtime.threads import blocks
from service.store import decisions, keys, scrubbing, sources, space
from service.store.decisions import Selection
from service.store.lookup import new_id
from service.store.paging import Page, Paging
from service.store.records import Override, StoredDecision
from service.store.resources import BATCHES
from service.store.tables import now
from service.workflows import deployments
from service.workflows.context import Context
from service.workflows.idempotency import IdempotencyKey, Remember, create_once, remembering
from service.workflows.serving.model_cache import ServingTarget
from service.workflows.shadowing import challenger_probabilities

ERASED_AT_ONCE = 200
# The columns of the CSV export, in order.
EXPORTED = (
    "id created_at deployment revision model_id reference probability score decision reasons "
    "warnings challenger_id challenger_probability outcome key_id applicant"
)
# These follow once a deployment has had any of them.
EXPORTED_IF_USED = ["grade", "applied_at", "override", "overrides", "batch_id"]
_EXPORTED_AS = {"model_id": "model", "challenger_id": "challenger", "batch_id": "batch"}


def deployed(context: Context, name: str) -> ServingTarget:
    """What a deployment serves. Raises `NotFound` for any other name, even a model's."""
    served = None
    with suppress(NotFound):
        served = context.models.served(name)
    if served is None or served.revision is None:
        raise NotFound("deployment_not_found", f"There is no deployment {name[:100]!r}.")
    return served


def no_policy() -> Conflict:
    """The refusal to decide by a deployment that only scores."""
    return Conflict("no_policy", "The deployment has no `policy`. PUT one, to get decisions.")


class Applied(NamedTuple):
    """One request for a decision."""

    reference: str | None  # The lender's own id for the application.
    applicant: dict[str, Any]
    key_id: str | None  # The caller's API key.
    idempotency_key: IdempotencyKey | None = None
    applied_at: datetime | None = None


def decide(context: Context, name: str, request: Applied) -> StoredDecision:
    """Scores an applicant and applies the deployment's policy. Returns once that is on disk."""

    def create(remember: Remember) -> StoredDecision:
        return _decide_and_record(context, name, [request], [remember])[0]

    return create_once(context, request.idempotency_key, create, partial(get, context))


def decide_together(
    context: Context, name: str, requests: Sequence[Applied]
) -> Sequence[StoredDecision | Exception]:
    """What `decide` would return or raise for each, at the cost of little more than one.

    They share their passes over the model, and one commit. If any is refused or is a repeat,
    nothing is kept, and each is decided alone.
    """
    if len(requests) > 1:
        try:
            keys = [remembering(request.idempotency_key) for request in requests]
            return _decide_and_record(context, name, requests, keys)
        except Unavailable as outage:  # Alone, each would wait for the database all over again.
            return [outage] * len(requests)
        except Refusal:
            pass

    def alone(request: Applied) -> StoredDecision | Exception:
        try:
            return decide(context, name, request)
        except Exception as error:
            return error

    return list(map(alone, requests))


def _decide_and_record(
    context: Context, name: str, requests: Sequence[Applied], remembers: Sequence[Remember]
) -> list[StoredDecision]:
    target = deployed(context, name)
    champion, policy, challenger = target.champion, target.policy, target.challenger
    if policy is None or target.revision is None:
        raise no_policy()
    model, rows = champion.model, [request.applicant for request in requests]
    # Each is read alone, so that how one applicant is written never bears on another.
    matrix = np.vstack([model.encoder.from_json([row]).checked() for row in rows])
    applicants = Applicants.from_json(matrix, rows)
    results = apply_policy(model, policy, applicants, model.predict_proba(matrix))

    def shadow(row: dict[str, Any]) -> float | None:
        if challenger is None:
            return None
        return challenger_probabilities(lambda: challenger, policy.bad_class, [row])[0]

    made = [
        StoredDecision(
            **vars(result),
            id=new_id("dec"),
            created_at=now(),
            applied_at=request.applied_at,
            deployment=name,
            revision=target.revision,
            model_id=champion.id,
            reference=request.reference,
            key_id=request.key_id,
            # orjson cannot write integers of over 64 bits.
            applicant=json.dumps(request.applicant, ensure_ascii=False).encode(),
            bins=bins.tobytes(),
            challenger_id=challenger and challenger.id,
            challenger_probability=shadow(request.applicant),
        )
        for request, result, bins in zip(
            requests, results, champion.drift_reference.bins_of(matrix), strict=True
        )
    ]
    with context.db.write() as connection:
        decisions.add(connection, *made)
        # In one order, so that two transactions with the same repeated keys cannot deadlock.
        for at in sorted(
            range(len(made)), key=lambda at: str((requests[at].idempotency_key or ())[:2])
        ):
            remembers[at](connection, made[at].id)
    return made


def get(context: Context, decision_id: str) -> StoredDecision:
    """Finds a decision by its id, or raises `NotFound`."""
    with context.db.read() as connection:
        return decisions.get(connection, decision_id)


def override(
    context: Context,
    decision_id: str,
    verdict: Literal["approve", "decline"],
    note: str,
    by: str | None,
    key_id: str | None,
    n_seen: int | None = None,
) -> StoredDecision:
    """Records a person's final word. Earlier ones are kept, and a repeat adds nothing.

    `n_seen` is how many earlier words that person was shown. If there are more now, it refuses.
    """
    with context.db.write() as connection:
        record = decisions.get_for_update(connection, decision_id)
        if record.erased_at:
            raise Conflict("applicant_erased", "The applicant has been erased, so it is closed.")
        by = by or keys.name_of(connection, key_id)
        word = Override(decision=verdict, note=note, by=by, key_id=key_id, created_at=now())
        earlier = record.overrides or []
        if earlier and earlier[-1].model_copy(update={"created_at": word.created_at}) == word:
            return record
        if n_seen not in (None, len(earlier)):
            detail = "Someone has just given a final word. Read it first."
            raise Conflict("changed_meanwhile", detail)
        decisions.set_overrides(connection, record.id, [*earlier, word])
        return decisions.get(connection, record.id)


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
    with context.db.read() as connection:
        is_used = decisions.has_any(connection, Selection(selection.deployment), EXPORTED_IF_USED)
    names = EXPORTED.split() + EXPORTED_IF_USED * is_used
    chunks = decisions.scan(context.db, _checked(context, selection), names)
    header = csv_header([_EXPORTED_AS.get(name, name) for name in names])
    return chain([header], map(_as_lines, chunks))


def _as_lines(columns: dict[str, Sequence[Any]]) -> bytes:
    for name in columns.keys() & {"created_at", "applied_at"}:
        columns[name] = tuple(moment and moment.isoformat() for moment in columns[name])
    columns["applicant"] = tuple(stored and stored.decode() for stored in columns["applicant"])
    return csv_lines(list(map(pl.Series, columns.values())))


class Erased(BaseModel):
    """What an erasure did, and where copies of those applicants remain."""

    erased: int = Field(description="The decisions whose inputs were removed just now.")
    datasets: list[str] = Field(
        description="The datasets that hold those applicants. Erase their rows, or delete them."
    )
    batches: list[str] = Field(
        description="The batches that recorded them, whose results copy some cells. Delete them."
    )


def erase(context: Context, selection: Selection) -> Erased:
    """Removes the applicants' values, and keeps the rest of each record."""
    space.make_room_to_delete(context.db)
    n_erased, batch_ids = 0, set[str]()
    for columns in decisions.scan(context.db, _checked(context, selection), ["batch_id"]):
        batch_ids.update(filter(None, columns["batch_id"]))
        for block in blocks(len(columns["id"]), ERASED_AT_ONCE):
            with context.db.write_step() as connection:
                n_erased += decisions.erase(connection, list(columns["id"][block]))
    scrubbing.finish(context.db)
    with context.db.read() as connection:
        return Erased(
            erased=n_erased,
            datasets=sources.datasets_with_erased(connection, selection),
            batches=BATCHES.existing(connection, batch_ids),
        )
