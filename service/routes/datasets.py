"""Routes for datasets."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

import anyio.to_thread
from fastapi import APIRouter, Depends, FastAPI, Query, Request

from whytree.service.auth.caller import Caller
from whytree.service.datasets import store, uploads
from whytree.service.http.authorisation import Admin, Reader, Trainer, needs
from whytree.service.http.context import Service, ServiceDep
from whytree.service.http.uploads import Uploads, file_name
from whytree.service.schemas.common import PAGE_SIZE, Page, PageSize
from whytree.service.schemas.datasets import Dataset, UploadQuery

FILE = {"type": "string", "format": "binary"}

ReaderOrTrainer = Annotated[Caller, Depends(needs("read", "train"))]


def upload_body(example: str) -> dict[str, Any]:
    """How the API description shows a body that is a file."""
    form = {"type": "object", "properties": {"file": FILE}, "required": ["file"]}
    content = {
        "text/csv": {"schema": {"type": "string"}, "example": example},
        "application/octet-stream": {"schema": FILE},
        "multipart/form-data": {"schema": form},
    }
    return {"required": True, "content": content}


UPLOAD_BODY = upload_body("age,repaid\n31,yes\n22,no\n")


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.intake = Uploads(app.state.service.settings.limits.uploads)
    yield


router = APIRouter(prefix="/v1/datasets", tags=["datasets"], lifespan=lifespan)


@router.post("", status_code=201, openapi_extra={"requestBody": UPLOAD_BODY})
async def upload_dataset(
    request: Request, query: Annotated[UploadQuery, Query()], caller: Trainer, service: ServiceDep
) -> Dataset:
    """Store a table: CSV, xlsx, Parquet, JSON, JSON Lines, ARFF, Stata, SAS or SPSS.

    The answer shows how each column was understood. A file that could be read in two ways is
    refused, with the option that settles it.
    """
    return await store_upload(request, query, caller, service)


async def store_upload(
    request: Request, query: UploadQuery, caller: Caller, service: Service, by_file: bool = False
) -> Dataset:
    """With `by_file`, a form's file gives its name, dated, to a dataset that has none."""
    intake: Uploads = request.app.state.intake
    db, settings, options = service.db, service.settings, query.read_options()
    async with intake.receive(request) as file:
        name = query.name or (uploads.dated(await file_name(request)) if by_file else None)
        return await anyio.to_thread.run_sync(
            lambda: uploads.ingest(db, settings, file, options, name, caller.name),
            limiter=intake.readers,
        )


@router.get("")
def list_datasets(
    caller: ReaderOrTrainer,
    service: ServiceDep,
    name: str | None = None,
    cursor: str | None = None,
    limit: PageSize = PAGE_SIZE,
) -> Page[Dataset]:
    """Datasets, newest first."""
    with service.db.read() as conn:
        return store.page(conn, caller, name, cursor, limit)


@router.get("/{dataset_id}")
def describe_dataset(dataset_id: str, caller: ReaderOrTrainer, service: ServiceDep) -> Dataset:
    """A dataset's columns as they were understood, with the reader's notices."""
    with service.db.read() as conn:
        return store.describe(conn, dataset_id, caller)


@router.get("/{dataset_id}/rows")
def list_dataset_rows(
    dataset_id: str,
    caller: Reader,
    service: ServiceDep,
    cursor: Annotated[str, Query(pattern=r"^[0-9]{1,15}$")] = "0",
    limit: PageSize = PAGE_SIZE,
) -> Page[dict[str, Any]]:
    """The rows as they were understood, in the file's order."""
    with service.db.read() as conn:
        dataset = store.describe(conn, dataset_id, caller)
        return store.page_of_rows(conn, dataset, int(cursor), limit)


@router.delete("/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: str, caller: Admin, service: ServiceDep) -> None:
    """Destroy a dataset's rows. Versions that were trained on it stay, and keep its hash."""
    store.remove(service.db, dataset_id, caller.name)
