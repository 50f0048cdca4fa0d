"""Datasets in the database. One never changes, and can be seen only while it is whole."""

from collections.abc import Iterable
from typing import Any

import polars as pl
from sqlalchemy import Connection, delete, insert, select

from whytree.core.data.reading import Reading
from whytree.service.auth.caller import Caller
from whytree.service.datasets import chunks, packing
from whytree.service.datasets.reading import ParsedTable
from whytree.service.datasets.tables import datasets
from whytree.service.infra.columns import now
from whytree.service.infra.database import Database
from whytree.service.infra.ids import new_id
from whytree.service.infra.paging import PAGE_BYTES, count_fitting, sized_page
from whytree.service.infra.weight import LIGHT_VALUES, require_light
from whytree.service.jobs.store import forget_dataset
from whytree.service.log import audit_log
from whytree.service.log.fingerprints import fingerprint
from whytree.service.log.kinds import EventKind
from whytree.service.schemas.common import Page
from whytree.service.schemas.datasets import Contents, Dataset
from whytree.service.schemas.problem import Problem


def save(db: Database, table: ParsedTable, actor: str, owner: str) -> Dataset:
    """Store a table without a name."""
    contents = packing.contents(table.frame, table.notices, table.readings)
    return save_blocks(db, contents, packing.blocks(table.frame), None, actor, owner)


def save_blocks(
    db: Database,
    contents: Contents,
    blocks: Iterable[packing.Block],
    name: str | None,
    actor: str,
    owner: str | None = None,
) -> Dataset:
    dataset_id = new_id()
    try:
        written, digest = chunks.write(db, dataset_id, blocks)
    except BaseException:
        chunks.discard(db, dataset_id)
        raise
    dataset = Dataset(
        **dict(contents), id=dataset_id, name=name, created_at=now(), created_by=owner or actor
    )
    with audit_log.change(db) as conn:
        if chunks.count(conn, dataset_id) != written:
            raise Problem(503, "upload_abandoned", "The upload stalled for too long. Retry.")
        conn.execute(insert(datasets), row := dataset.model_dump())
        details = _for_the_log(dataset) | fingerprint(datasets, row) | {"chunks_digest": digest}
        audit_log.append_event(conn, EventKind.DATASET_UPLOADED, actor, details)
    return dataset


def _for_the_log(dataset: Dataset) -> dict[str, Any]:
    """The log is permanent, so it gets nothing from inside the table."""
    return {"dataset_id": dataset.id, **dataset.model_dump(include={"name", "hash", "rows"})}


def describe(conn: Connection, dataset_id: str, caller: Caller | None = None) -> Dataset:
    """With a `caller`, only a dataset that the caller may see."""
    query = select(datasets).filter_by(id=dataset_id, **_visible_to(caller))
    found = conn.execute(query).first()
    if found is None:
        raise _not_found(dataset_id)
    return Dataset(**found._asdict())


def _not_found(dataset_id: str) -> Problem:
    return Problem(404, "dataset_not_found", f"There is no dataset with the id {dataset_id!r}.")


def _visible_to(caller: Caller | None) -> dict[str, str]:
    """A dataset belongs to no model, so a key that is limited to some sees only its own uploads."""
    return {} if caller is None or caller.models is None else {"created_by": caller.name}


def newest(conn: Connection, name: str, caller: Caller | None = None) -> Dataset | None:
    query = select(datasets).filter_by(name=name, **_visible_to(caller))
    found = conn.execute(query.order_by(datasets.c.created_at.desc()).limit(1)).first()
    return None if found is None else Dataset(**found._asdict())


def page(
    conn: Connection, caller: Caller, name: str | None, cursor: str | None, limit: int
) -> Page[Dataset]:
    """Datasets, newest first."""
    query = select(datasets).filter_by(**_visible_to(caller))
    if name is not None:
        query = query.where(datasets.c.name == name)
    if cursor is not None:
        query = query.where(datasets.c.id < cursor)
    query = query.order_by(datasets.c.id.desc())
    return sized_page(conn, query, limit, lambda row: Dataset(**row._asdict()), lambda d: d.id)


def load_frame(db: Database, dataset_id: str) -> pl.DataFrame:
    return load(db, dataset_id)[0]


def load_whole(db: Database, dataset: Dataset) -> pl.DataFrame:
    """For a request, to which a large table is heavy work."""
    require_light(dataset.rows * len(dataset.columns) <= LIGHT_VALUES)
    return load_frame(db, dataset.id)


def load(db: Database, dataset_id: str) -> tuple[pl.DataFrame, dict[str, Reading]]:
    """The rows, and how the columns were written."""
    with db.read() as conn:
        dataset = describe(conn, dataset_id)
        return chunks.read(conn, dataset_id, 0, dataset.rows), dataset.readings


def page_of_rows(
    conn: Connection, dataset: Dataset, start: int, limit: int
) -> Page[dict[str, Any]]:
    stop = min(start + limit, dataset.rows)
    if start >= stop:
        return Page(items=[], next=None)
    require_light((stop - start) * len(dataset.columns) <= LIGHT_VALUES)
    frame = chunks.read(conn, dataset.id, start, stop, PAGE_BYTES)
    names = sum(len(name) + len('"": 0.0,') for name in frame.columns)
    sizes = frame.select(
        pl.sum_horizontal(
            pl.repeat(names, pl.len(), dtype=pl.Int64), pl.col(pl.String).str.len_bytes()
        )
    )
    stop = start + count_fitting(sizes.to_series().to_list())
    rows = packing.with_zones(frame.head(stop - start), dataset.readings).to_dicts()
    return Page(items=rows, next=str(stop) if stop < dataset.rows else None)


def remove(db: Database, dataset_id: str, actor: str) -> None:
    """Destroy a dataset. The log and the versions trained on it keep its hash."""
    with audit_log.change(db) as conn:
        ours = datasets.c.id == dataset_id
        found = conn.execute(delete(datasets).where(ours).returning(datasets)).first()
        if found is not None:
            forget_dataset(conn, dataset_id)
            audit_log.append_event(
                conn, EventKind.DATASET_DELETED, actor, _for_the_log(Dataset(**found._asdict()))
            )
    chunks.discard(db, dataset_id)  # even if it was not found: a retry finishes the work
    if not db.purge_files():
        detail = "The dataset is deleted, but a long read keeps its old bytes on disk. Retry."
        raise Problem(503, "erasure_incomplete", detail)
    if found is None:
        raise _not_found(dataset_id)


def sweep(db: Database) -> None:
    """Finish what a crash cut short."""
    with db.read() as conn:
        abandoned = chunks.abandoned(conn)
    for dataset_id in abandoned:
        chunks.discard(db, dataset_id)
        db.purge_files()
