"""Models and versions as the API shows them."""

from functools import partial
from typing import Any

from sqlalchemy import Connection, Row, func, select

from whytree.service.auth.caller import Caller
from whytree.service.infra.paging import sized_page
from whytree.service.registry import approvals, changes, rollouts, store
from whytree.service.registry.tables import models, versions
from whytree.service.schemas.common import Page, page_of
from whytree.service.schemas.registry import RegisteredModel, Summary, Version


def describe_model(conn: Connection, name: str) -> RegisteredModel:
    return RegisteredModel(
        **store.find_model(conn, name)._asdict(),
        aliases=store.aliases_of(conn, name),
        rollout=rollouts.in_force(conn, name),
        approval_required=approvals.is_required(conn, name),
        last_change=changes.last(conn, name),
        latest_version=conn.execute(
            select(func.max(versions.c.version)).where(versions.c.model == name)
        ).scalar_one(),
    )


def page_of_models(
    conn: Connection, caller: Caller, cursor: str | None, limit: int
) -> Page[RegisteredModel]:
    query = select(models.c.name).order_by(models.c.name).limit(limit + 1)
    if cursor is not None:
        query = query.where(models.c.name > cursor)
    if caller.models is not None:
        query = query.where(models.c.name.in_(caller.models))
    found = [describe_model(conn, name) for name in conn.scalars(query).all()]
    return page_of(found, limit, lambda model: model.name)


def model_names(conn: Connection, caller: Caller) -> list[str]:
    return list(filter(caller.may_use, conn.scalars(select(models.c.name).order_by(models.c.name))))


def describe_version(conn: Connection, model: str, ref: int | str) -> Version:
    return _version(store.find_version(conn, model, ref), store.aliases_of(conn, model))


def page_of_versions(conn: Connection, model: str, cursor: int, limit: int) -> Page[Version]:
    store.find_model(conn, model)
    aliases = store.aliases_of(conn, model)
    query = select(versions).where(versions.c.model == model, versions.c.version > cursor)
    read = partial(_version, aliases=aliases)
    return sized_page(conn, query.order_by(versions.c.version), limit, read, lambda v: v.version)


def summaries_by_version(conn: Connection, model: str) -> dict[int, Summary]:
    found = conn.execute(select(versions.c.version, versions.c.summary).filter_by(model=model))
    return {version: Summary(**summary) for version, summary in found}


def _version(row: Row[Any], aliases: dict[str, int]) -> Version:
    names = [alias for alias, number in aliases.items() if number == row.version]
    return Version(**row._asdict(), **row.summary, aliases=names)
