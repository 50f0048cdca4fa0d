"""Form parsing. The API's own wire types then validate the values."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Depends, Request
from starlette.datastructures import FormData

from whytree.core.data.features import Clean, Feature
from whytree.core.data.reading import Reading
from whytree.core.data.schema import Schema
from whytree.core.errors import DataError
from whytree.service.schemas.problem import Problem

WINDOW = ("since", "until")


async def _read_form(request: Request) -> FormData:
    most_fields = request.app.state.service.settings.limits.columns + 100
    form = await request.form(max_files=0, max_fields=most_fields)
    if any("\0" in str(value) for _, value in form.multi_items()):
        raise Problem(422, "nul_character", "The form holds a NUL character. Remove it.")
    return form


# Dependencies run in order, so list the caller first, to authenticate before reading a form.
Form = Annotated[FormData, Depends(_read_form)]


def filled(fields: Mapping[str, Any], *names: str) -> dict[str, Any]:
    """Those of the named fields that are not blank. A browser sends the blank ones too."""
    return {name: fields[name] for name in names if fields.get(name, "") != ""}


def number_in(fields: Mapping[str, Any], name: str) -> int | float | None:
    """A field as a number, for wire types that refuse numeric text."""
    text = fields.get(name, "").strip()
    try:
        return (int(text) if text.isdecimal() else float(text)) if text else None
    except ValueError:
        raise Problem(422, "invalid_request", f"{text!r} is not a number.", field=name) from None


def retry_key_in(form: FormData) -> str | None:
    """The idempotency key, so that a form sent twice is acted on once."""
    return str(form.get("retry_key", "")) or None


def fields_of(schema: Schema, row: Mapping[str, Any]) -> dict[str, str]:
    """A row as form fields. They go by position, so that no column's name can clash with ours."""
    return {f"f{at}": _field_of(f, row.get(f.name)) for at, f in enumerate(schema.inputs)}


def _field_of(feature: Feature, value: Any) -> str:
    """Text that the feature reads as this value: 0.135 is 13.5% where training wrote it so."""
    with suppress(DataError):
        value = feature.clean(value)
    return feature.write(value)


def field_text(value: Any, reading: Reading | None = None) -> str:
    return Feature("", "category", reading=reading).write(value)


def row_of(schema: Schema, fields: Mapping[str, Any]) -> dict[str, Clean]:
    """The row that `fields_of` would give these fields for. A blank field is a missing value."""
    row = {}
    for at, feature in enumerate(schema.inputs):
        if f"f{at}" not in fields:
            detail = f"The form has no field for {feature.name!r}. Reload its page and retry."
            raise Problem(422, "missing_feature", detail, feature=feature.name)
        row[feature.name] = feature.clean(fields[f"f{at}"])
    return schema.as_request(row)
