"""A model in other forms: for people to read, and for other systems to run."""

from collections.abc import Callable
from inspect import signature
from typing import Any, NamedTuple

from whytree.core.data.features import quoted
from whytree.core.errors import ParameterError, invalid_parameter, not_exportable
from whytree.core.export.card import card_json, card_text
from whytree.core.export.card_page import card_html
from whytree.core.export.dot import to_dot
from whytree.core.export.nodes import to_json
from whytree.core.export.pmml import to_pmml
from whytree.core.export.python import to_python
from whytree.core.export.sql import to_sql
from whytree.core.export.svg import to_svg
from whytree.core.export.text import to_rules, to_text
from whytree.core.model.model import Model


class _Format(NamedTuple):
    media_type: str
    of_tree: Callable[..., str] | None
    of_card: Callable[..., str] | None = None

    def writer(self, model: Model) -> Callable[..., str] | None:
        return self.of_card if model.can.points else self.of_tree


_WRITERS = {
    "text": _Format("text/plain", to_text, card_text),
    "html": _Format("text/html", None, card_html),
    "rules": _Format("text/plain", to_rules),
    "json": _Format("application/json", to_json, card_json),
    "dot": _Format("text/vnd.graphviz", to_dot),
    "svg": _Format("image/svg+xml", to_svg),
    "sql": _Format("application/sql", to_sql, to_sql),
    "python": _Format("text/x-python", to_python, to_python),
    "pmml": _Format("application/xml", to_pmml, to_pmml),
}

FORMATS = {name: each.media_type for name, each in _WRITERS.items()}
"""Each format's media type."""


def formats_of(model: Model) -> list[str]:
    return [name for name, each in _WRITERS.items() if model.can.exports and each.writer(model)]


def export(model: Model, format: str = "text", **options: Any) -> str:
    """The model in one of `FORMATS`. Only "sql" has options: see `to_sql`."""
    if format not in _WRITERS:
        message = f"{quoted(format)} is not an export format. Choose from {', '.join(FORMATS)}."
        raise ParameterError(message, "unknown_format", "format")
    if (write := _WRITERS[format].writer(model)) is None:
        choices = ", ".join(formats_of(model))
        hint = f"Choose from {choices}." if choices else "An ensemble has no exports."
        raise not_exportable(f"This model has no {format} export. {hint}")
    for name in options.keys() - list(signature(write).parameters)[1:]:
        message = f"The {format} export has no option {quoted(name)}."
        raise invalid_parameter(message, name)
    return write(model, **options)
