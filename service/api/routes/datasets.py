"""Routes for datasets."""

from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response

from service.api import pools
from service.api.bodies.json_route import JsonRoute
from service.api.bodies.uploads import received_file
from service.api.dependencies import DatasetReference, Service, reference
from service.api.idempotency import IdempotencyHeader, key_for
from service.api.openapi import examples, tags
from service.api.openapi.bodies import file_body
from service.api.problems import documented
from service.api.route_rules import route_rules
from service.api.schemas.datasets import CombineRequest, DatasetQuery, RowsQuery, UploadQuery
from service.errors import Conflict, NotFound, TooLarge
from service.reading.options import TableOptions
from service.store.paging import Page
from service.workflows import datasets, derived_datasets, views
from service.workflows.keys import Role
from service.workflows.views import Dataset

router = APIRouter(prefix="/v1/datasets", tags=[tags.DATASETS], route_class=JsonRoute)


@router.post(
    "",
    status_code=201,
    responses=documented(Conflict, TooLarge),
    openapi_extra={"requestBody": {"required": True, "content": file_body(examples.TRAINING_FILE)}},
)
@route_rules(Role.ADMIN)
async def upload_dataset(
    request: Request,
    response: Response,
    context: Service,
    query: Annotated[UploadQuery, Query()],
    idempotency_key: IdempotencyHeader = None,
) -> Dataset:
    """Choose a file and execute: an ordinary file needs no option. `read_as` and `columns` in the
    answer show how it was read, and what is ambiguous is refused with the option that settles it.
    """
    options = TableOptions(**query.model_dump(exclude={"name"}))
    async with received_file(request) as upload:
        key = key_for(request, idempotency_key, None, upload.file)
        record = await upload.file_pool.run(
            datasets.upload, context, upload.file, query.name, options, key
        )
    response.headers["Location"] = f"{request.url.path}/{record.id}"
    return Dataset.of(record)


@router.post("/combine", status_code=201, responses=documented(NotFound, Conflict, TooLarge))
@route_rules(Role.ADMIN)
async def combine_datasets(
    request: Request,
    response: Response,
    context: Service,
    body: Annotated[CombineRequest, Body(openapi_examples=examples.COMBINATION)],
    idempotency_key: IdempotencyHeader = None,
) -> Dataset:
    """Their rows in one dataset, matched by column name. A column that one lacks is missing there,
    with a warning.
    """
    key = key_for(request, idempotency_key, body.model_dump())
    record = await pools.DATASETS.run(
        derived_datasets.combine, context, body.datasets, body.name, key
    )
    response.headers["Location"] = f"{request.url.path.removesuffix('combine')}{record.id}"
    return Dataset.of(record)


@router.get("")
@route_rules(Role.READ)
def list_datasets(context: Service, query: Annotated[DatasetQuery, Query()]) -> Page[Dataset]:
    """Newest first."""
    return datasets.page(context, query.paging, query.name, query.search).map(Dataset.of)


@router.get("/{dataset}", responses=documented(NotFound))
@route_rules(Role.READ)
def get_dataset(context: Service, dataset: DatasetReference) -> Dataset:
    """How it was read, with each column's type and summary."""
    return Dataset.of(datasets.get(context, dataset))


@router.get("/{dataset}/rows", responses=documented(NotFound, Conflict))
@route_rules(Role.READ)
def list_rows(
    context: Service, dataset: DatasetReference, query: Annotated[RowsQuery, Query()]
) -> Page[views.Row]:
    """The rows as they were read. They can be sent to `predict_proba` as they are."""
    return datasets.rows_page(context, dataset, query.cursor, query.limit)


@router.delete("/{dataset}", status_code=204, responses=documented(NotFound, Conflict))
@route_rules(Role.ADMIN)
def delete_dataset(context: Service, dataset: Annotated[str, reference("dataset", None)]) -> None:
    """Refused while a model uses it."""
    datasets.delete(context, dataset)


@router.delete("/{dataset}/rows", status_code=204, responses=documented(NotFound, Conflict))
@route_rules(Role.ADMIN)
def erase_rows(context: Service, dataset: Annotated[str, reference("dataset", None)]) -> None:
    """Removes its rows and summaries for good. Its models go on scoring."""
    datasets.erase_rows(context, dataset)
