"""A model in other forms: for people to read, and for other systems to run."""

from collections.abc import Callable
from inspect import signature
from typing import Any

from whytree.core.data.features import quoted
from whytree.core.errors import ParameterError
from whytree.core.export.dot import to_dot
from whytree.core.export.nodes import to_json
from whytree.core.export.pmml import to_pmml
from whytree.core.export.python import to_python
from whytree.core.export.sql import to_sql
from whytree.core.export.svg import to_svg
from whytree.core.export.text import to_rules, to_text
from whytree.core.model.model import Model

_WRITERS: dict[str, tuple[Callable[..., str], str]] = {
    "text": (to_text, "text/plain"),
    "rules": (to_rules, "text/plain"),
    "json": (to_json, "application/json"),
    "dot": (to_dot, "text/vnd.graphviz"),
    "svg": (to_svg, "image/svg+xml"),
    "sql": (to_sql, "application/sql"),
    "python": (to_python, "text/x-python"),
    "pmml": (to_pmml, "application/xml"),
}

FORMATS = {name: media_type for name, (_, media_type) in _WRITERS.items()}
"""Each format's media type."""


def export(model: Model, format: str = "text", **options: Any) -> str:
    """The model in one of `FORMATS`. Only "sql" has options: see `to_sql`."""
    if format not in _WRITERS:
        message = f"{quoted(format)} is not an export format. Choose from {', '.join(FORMATS)}."
        raise ParameterError(message, "unknown_format", "format")
    write = _WRITERS[format][0]
    for name in options.keys() - list(signature(write).parameters)[1:]:
        message = f"The {format} export has no option {quoted(name)}."
        raise ParameterError(message, "invalid_parameter", name)
    return write(model, **options)
