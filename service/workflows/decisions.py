"""Making a credit decision, and keeping, finding, exporting and erasing its record."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain
from typing import Any

import polars as pl

from service.errors import Conflict, Invalid, NotFound
from service.ml.credit.ruling import rule
from service.ml.data.spreadsheet import csv_header, csv_lines
from service.ml.threads import blocks
from service.store import decisions, scrubbing, space, tickets
from service.store.database import Record
from service.store.decisions import Selection
from service.store.lookup import Page, Paging, new_id
from service.store.tables import now
from service.store.tickets import Ticket
from service.workflows import deployments
from service.workflows.context import Context
from service.workflows.model_cache import Served
from service.workflows.once import once

log = logging.getLogger(__name__)

ERASED_AT_ONCE = 200
EXPORTED = (
    "id created_at deployment revision model_id reference probability score decision reasons "
    "warnings challenger_id challenger_probability outcome key_id applicant"
)
_EXPORTED_AS = {"model_id": "model", "challenger_id": "challenger"}


def deployed(context: Context, name: str) -> Served:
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
    ticket: Ticket | None,
) -> dict[str, Any]:
    """The record, once it is on disk."""

    def create() -> dict[str, Any]:
        champion, revision, policy, challenger, _ = served = deployed(context, name)
        if policy is None:
            raise Conflict(
                "no_policy", "The deployment has no `policy`. PUT one, to get decisions."
            )
        matrix = champion.model.encoder.from_json([applicant]).checked()
        (ruling,) = rule(champion.model, policy, matrix, champion.model.predict_proba(matrix))
        record: dict[str, Any] = ruling.__dict__ | {
            "id": new_id("dec"),
            "created_at": now(),
            "deployment": name,
            "revision": revision,
            "model_id": champion.id,
            "reference": reference,
            "key_id": key_id,
            # Not orjson, which has no long integers.
            "applicant": json.dumps(applicant, ensure_ascii=False).encode(),
            "bins": champion.baseline.bins_of(matrix).tobytes(),
            "challenger_id": challenger and challenger.id,
            "challenger_probability": _in_the_shadow(served, applicant),
        }
        with context.db.write() as connection:
            decisions.add(connection, record)
            tickets.record(connection, ticket, record["id"])
        return record

    return once(context, ticket, create, lambda made: get(context, made)._asdict())


def _in_the_shadow(served: Served, applicant: dict[str, Any]) -> float | None:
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


def get(context: Context, decision_id: str) -> Record:
    with context.db.read() as connection:
        return decisions.get(connection, decision_id)


def _checked(context: Context, selection: Selection) -> Selection:
    """A misspelt deployment must not look like one with no decisions."""
    if selection.deployment is not None:
        deployments.get(context, selection.deployment)
    return selection


def page(context: Context, paging: Paging, selection: Selection) -> Page:
    selection = _checked(context, selection)
    with context.db.read() as connection:
        return decisions.page(connection, paging, selection)


def export(context: Context, selection: Selection) -> Iterator[bytes]:
    names = EXPORTED.split()
    chunks = decisions.scan(context.db, _checked(context, selection), *names[1:])
    header = csv_header([_EXPORTED_AS.get(name, name) for name in names])
    return chain([header], map(_as_lines, chunks))


def _as_lines(records: Sequence[Record]) -> bytes:
    columns = dict(zip(records[0]._fields, zip(*records, strict=True), strict=True))
    columns["created_at"] = tuple(map(datetime.isoformat, columns["created_at"]))
    columns["applicant"] = tuple(stored and stored.decode() for stored in columns["applicant"])
    return csv_lines(list(map(pl.Series, columns.values())))


def erase(context: Context, selection: Selection) -> int:
    """Removes the applicants' values. The rest of each record stays."""
    space.make_room_to_delete(context.db)
    erased = 0
    for records in decisions.scan(context.db, _checked(context, selection), "erased_at"):
        for some in blocks(len(records), ERASED_AT_ONCE):
            with context.db.write_one_of_many() as connection:
                erased += decisions.erase(connection, [record.id for record in records[some]])
    scrubbing.finish(context.db)
    return erased
