"""Routes for datasets."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from service.api import examples, tags
from service.api.bodies import file_body, received_file
from service.api.dependencies import DatasetReference, Service, reference
from service.api.idempotency import IdempotencyKey, ticket_for
from service.api.problems import documented
from service.api.schemas.datasets import (
    Dataset,
    DatasetPage,
    DatasetQuery,
    RowPage,
    RowsQuery,
    UploadQuery,
)
from service.errors import Conflict, NotFound, TooLarge
from service.ml.data.options import TableOptions
from service.workflows import datasets
from service.workflows.once import once

router = APIRouter(prefix="/v1/datasets", tags=[tags.DATASETS])


@router.post(
    "",
    status_code=201,
    responses=documented(Conflict, TooLarge),
    openapi_extra={"requestBody": {"required": True, "content": file_body(examples.TRAINING_FILE)}},
)
async def upload_dataset(
    request: Request,
    response: Response,
    context: Service,
    query: Annotated[UploadQuery, Query()],
    key: IdempotencyKey = None,
) -> Dataset:
    """Choose a file and execute: an ordinary file needs no option. `read_as` and `columns` in the
    answer show how it was read, and what is ambiguous is refused with the option that settles it.
    """
    options = TableOptions(**query.model_dump(exclude={"name"}))
    async with received_file(request) as upload:
        ticket = await upload.turns.run(ticket_for, request, key, None, upload.file)
        create = partial(datasets.upload, context, upload.file, query.name, options, ticket)
        record = await upload.turns.run(
            once, context, ticket, create, partial(datasets.get, context)
        )
    response.headers["Location"] = f"{request.url.path}/{record.id}"
    return Dataset.of(record)


@router.get("")
def list_datasets(context: Service, query: Annotated[DatasetQuery, Query()]) -> DatasetPage:
    """Newest first."""
    records, cursor = datasets.page(context, query.paging, query.name)
    return DatasetPage(data=list(map(Dataset.of, records)), next_cursor=cursor)


@router.get("/{dataset}", responses=documented(NotFound))
def get_dataset(context: Service, dataset: DatasetReference) -> Dataset:
    """How it was read, with each column's type and summary."""
    return Dataset.of(datasets.get(context, dataset))


@router.get("/{dataset}/rows", responses=documented(NotFound, Conflict))
def list_rows(
    context: Service, dataset: DatasetReference, query: Annotated[RowsQuery, Query()]
) -> RowPage:
    """The rows as they were read. They can be sent to `predict_proba` as they are."""
    record, end = datasets.get(context, dataset), query.cursor + query.limit
    rows = datasets.rows(context, record, query.cursor, query.limit)
    return RowPage(data=rows, next_cursor=str(end) if end < record.info["rows"] else None)


@router.delete("/{dataset}", status_code=204, responses=documented(NotFound, Conflict))
def delete_dataset(context: Service, dataset: Annotated[str, reference("dataset", None)]) -> None:
    """Refused while a model uses it."""
    datasets.delete(context, dataset)


@router.delete("/{dataset}/rows", status_code=204, responses=documented(NotFound, Conflict))
def erase_rows(context: Service, dataset: Annotated[str, reference("dataset", None)]) -> None:
    """Removes its rows and summaries for good. Its models go on scoring."""
    datasets.erase_rows(context, dataset)
