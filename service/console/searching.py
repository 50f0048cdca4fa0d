"""Searching for decisions as a person types: by id too, and in any usual letter case."""

from collections.abc import Mapping

from sqlalchemy import Connection

from whytree.service.auth.caller import Caller
from whytree.service.decisions import history
from whytree.service.log import search
from whytree.service.registry import listing
from whytree.service.schemas.decisions import DecisionQuery


def as_recorded(conn: Connection, caller: Caller, typed: Mapping[str, str]) -> dict[str, str]:
    """The filters, each in the letter case that is on record. What was typed is tried first."""
    filters = dict(typed)
    if "model" in typed:
        filters["model"] = model_named(conn, caller, typed["model"])
    for name in typed.keys() & {"reference", "decision", "standing"}:
        recorded = (
            text for text in _spellings(typed[name]) if _any_has(conn, caller, {name: text})
        )
        filters[name] = next(recorded, typed[name])
    return filters


def model_named(conn: Connection, caller: Caller, typed: str) -> str:
    names = listing.model_names(conn, caller)
    alike = (name for name in names if name.casefold() == typed.casefold())
    return typed if typed in names else next(alike, typed)


def _spellings(text: str) -> list[str]:
    """The log's index holds digests, so each spelling is a look-up of its own."""
    return list(dict.fromkeys([text, text.lower(), text.upper(), text.capitalize(), text.title()]))


def _any_has(conn: Connection, caller: Caller, filters: dict[str, str]) -> bool:
    wanted = history.criteria(caller, DecisionQuery.model_validate(filters), newest_first=True)
    return bool(search.page(conn, wanted, None, 1))
