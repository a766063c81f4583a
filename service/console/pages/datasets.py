"""Pages for uploading a file, and for seeing how it was read and what it holds."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from service.api import pools
from service.api.bodies.uploads import Upload
from service.api.schemas.datasets import DatasetQuery, UploadQuery
from service.console import curl, forms
from service.console.pages import uploads
from service.console.visit import MENDABLE, Visit, Visitor, page_rules
from service.reading.options import TableOptions
from service.workflows import datasets, profiles
from service.workflows.keys import Role
from service.workflows.views import Dataset

router = APIRouter(prefix="/ui/datasets", include_in_schema=False)

UPLOAD_CONTROLS = forms.controls(UploadQuery)
FIRST_ROWS, COLUMNS_A_PAGE = 10, 200


@router.get("")
@page_rules(Role.READ)
def list_datasets(visit: Visitor) -> Response:
    query = visit.query(DatasetQuery, limit=25)
    found = datasets.page(visit.context, query.paging, query.name, query.search)
    calls = [curl.get("datasets", **visit.asked)]
    return visit.page("datasets.html", calls, found=found, controls=UPLOAD_CONTROLS)


@router.post("")
@page_rules(Role.ADMIN)
async def upload_dataset(visit: Visitor) -> Response:
    async def use(upload: Upload, sent: dict[str, Any], call: curl.Call) -> Response:
        query = UploadQuery.model_validate(sent)
        options = TableOptions(**query.model_dump(exclude={"name"}))
        with uploads.watched(visit) as progress:
            store = partial(datasets.upload, progress=progress)
            record = await upload.file_pool.run(
                store, visit.context, upload.file, query.name, options, None
            )
        message = "The file was read. Check below that it was read as you meant."
        return visit.redirect(visit.ui("datasets", record.id), message, call)

    return await visit.take_file(UPLOAD_CONTROLS, use, "datasets")


@router.get("/{dataset}")
@page_rules(Role.READ)
def show_dataset(visit: Visitor, dataset: str, skip: Annotated[int, Query(ge=0)] = 0) -> Response:
    """`skip` pages through the columns of a wide table."""
    record = datasets.get(visit.context, dataset)
    return visit.page(
        "dataset.html",
        [
            curl.get("datasets", record.id),
            curl.get("datasets", record.id, "rows", limit=FIRST_ROWS),
        ],
        dataset=Dataset.of(record),
        rows=[] if record.erased_at else datasets.rows(visit.context, record, 0, FIRST_ROWS),
        skip=skip,
        at_once=COLUMNS_A_PAGE,
    )


@router.get("/{dataset}/profile")
@page_rules(Role.READ)
async def show_profile(visit: Visitor, dataset: str) -> Response:
    return await pools.DATASETS.run(_profile_page, visit, dataset)


def _profile_page(visit: Visit, dataset: str) -> Response:
    record, profile, refusal = datasets.get(visit.context, dataset), None, None
    target, event = visit.asked.get("target"), visit.asked.get("positive_class")
    try:
        if target:
            profile = profiles.of_dataset(visit.context, record.id, target, event, [])
    except MENDABLE as error:
        refusal = error
    call = curl.get("datasets", record.id, "profile", target=target, positive_class=event)
    calls = [call] if target else []
    return visit.page("profile.html", calls, refusal, dataset=Dataset.of(record), profile=profile)


@router.post("/{dataset}/delete")
@page_rules(Role.ADMIN)
def delete_dataset(visit: Visitor, dataset: str) -> Response:
    datasets.delete(visit.context, dataset)
    call = curl.send("DELETE", "datasets", dataset)
    return visit.redirect(visit.ui("datasets"), "The dataset is deleted.", call)
