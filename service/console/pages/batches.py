"""Pages for scoring or deciding a whole file in the background."""

import hashlib
from datetime import UTC, datetime
from typing import IO, Any

from fastapi import APIRouter, Response

from service.api.bodies.uploads import Upload
from service.console import curl, forms
from service.console.pages import uploads
from service.console.visit import Visit, Visitor, page_rules
from service.store.records import StoredBatch
from service.store.resources import BATCHES
from service.workflows import batches, jobs
from service.workflows.batches import BatchOptions
from service.workflows.idempotency import IdempotencyKey
from service.workflows.keys import Role

router = APIRouter(prefix="/ui", include_in_schema=False)

RECORDING_CONTROLS = forms.controls(BatchOptions)
BATCH_CONTROLS = forms.controls(BatchOptions, without=("record", "reference", "applied_at"))


@router.post("/models/{name}/batches")
@page_rules(Role.ADMIN)
async def score_file(visit: Visitor, name: str) -> Response:
    return await _submit(visit, name, BATCH_CONTROLS)


@router.post("/deployments/{name}/batches")
@page_rules(Role.ADMIN)
async def decide_file(visit: Visitor, name: str) -> Response:
    return await _submit(visit, name, RECORDING_CONTROLS)


async def _submit(visit: Visit, name: str, controls: list[forms.Control]) -> Response:
    async def use(upload: Upload, sent: dict[str, Any], call: curl.Call) -> Response:
        options, began = BatchOptions.model_validate(sent), datetime.now(UTC)
        record = await upload.file_pool.run(_submit_once, visit, name, upload.file, options)
        page = visit.ui("batches", record.id)
        if record.created_at < began:
            message = "This very file was sent before, so it is not recorded again. "
            return visit.redirect(page, message + "Here is its batch.")
        return visit.redirect(page, "The file has been received.", call)

    return await visit.take_file(controls, use, "batches", model=name)


def _submit_once(visit: Visit, name: str, file: IO[bytes], options: BatchOptions) -> StoredBatch:
    """Recorded decisions cannot be deleted, so a file is its own idempotency key."""
    key = None
    if options.record:
        file.seek(0)
        digest = hashlib.sha256(name.encode())
        hashlib.file_digest(file, lambda: digest)  # type: ignore[call-overload]
        key = IdempotencyKey(f"console {digest.hexdigest()}", None, None)
    with uploads.watched(visit) as progress:
        return batches.submit(visit.context, name, file, options, key, visit.key_id, progress)


@router.get("/batches/{batch}")
@page_rules(Role.READ)
def show_batch(visit: Visitor, batch: str) -> Response:
    record = jobs.get(visit.context, BATCHES, batch)
    calls = [curl.get("batches", record.id), curl.get("batches", record.id, "result")]
    return visit.page("batch.html", calls, batch=record)


@router.post("/batches/{batch}/cancel")
@page_rules(Role.ADMIN)
def cancel_batch(visit: Visitor, batch: str) -> Response:
    record = jobs.cancel(visit.context, BATCHES, batch)
    call = curl.send("POST", "batches", record.id, "cancel")
    return visit.redirect(visit.ui("batches", record.id), "The batch is stopped.", call)


@router.post("/batches/{batch}/delete")
@page_rules(Role.ADMIN)
def delete_batch(visit: Visitor, batch: str) -> Response:
    jobs.delete(visit.context, BATCHES, batch)
    call = curl.send("DELETE", "batches", batch)
    return visit.redirect(visit.ui(), "The batch is deleted.", call)
