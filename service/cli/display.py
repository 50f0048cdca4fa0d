"""Printing. Users' text is escaped, so that it is never taken for markup or terminal codes."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from operator import attrgetter
from typing import Any

import typer

from whytree.service.cli.options import flag

ROUNDING = 1e-15  # a smaller figure is rounding error, and is shown as zero
# Controls but the line feed, and the marks that reorder text.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_READER_OPTION = re.compile(r"`([a-z_]+)(?:=([^`]*))?`")


def escaped(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(text: str = "", bold: bool = False) -> None:
    typer.secho(escaped(text), bold=bold or None)


def print_err(text: str) -> None:
    """Print what is not the command's result, to standard error."""
    typer.echo(escaped(text), err=True)


def with_flags(message: str) -> str:
    """Rewrite the reader's options in a message as flags: `decimal=,` becomes --decimal ,."""
    import shlex

    from whytree.service.schemas.datasets import ReadOptions

    def as_flag(found: re.Match[str]) -> str:
        if found[1] not in ReadOptions.model_fields:
            return found[0]
        return flag(found[1]) + ("" if found[2] is None else f" {shlex.quote(found[2])}")

    return _READER_OPTION.sub(as_flag, message)


def show_notices(notices: Iterable[Any]) -> None:
    for notice in notices:
        about = f"{notice.feature}: " if notice.feature else ""
        print_err(f"Note: {about}{with_flags(notice.message)}")


def show_warnings(warnings: Iterable[Any]) -> None:
    for warning in warnings:
        say(f"Warning: {warning.message}", bold=True)


def show_json(value: Any, err: bool = False) -> None:
    from pydantic_core import to_jsonable_python

    typer.echo(json.dumps(to_jsonable_python(value), indent=2), err=err)


def show(value: Any, as_json: bool, sentence: str) -> None:
    if as_json:
        show_json(value)
    else:
        say(sentence)


def show_list(
    items: Iterable[Any], as_json: bool, columns: str, **computed: Callable[[Any], Any]
) -> None:
    """Wire types as a JSON array, or as a table whose `columns` are attributes or `computed`."""
    items, names = list(items), columns.split()
    if as_json:
        show_json(items)
    elif not items:
        print_err("There are none.")
    else:
        getters = [computed.get(name, attrgetter(name)) for name in names]
        titles = [name.removesuffix("_at").replace("_", " ") for name in names]
        show_table(titles, [[get(item) for get in getters] for item in items])


def show_table(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Aligned, and never cut or wrapped, so that an id can be copied."""
    from rich.cells import cell_len

    is_number = [any(type(row[at]) in (int, float) for row in rows) for at in range(len(names))]
    lines = [[escaped(shown(c)).replace("\n", r"\n") for c in row] for row in (names, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        parts = zip(line, gaps, is_number, strict=True)
        cells = [gap + cell if to_right else cell + gap for cell, gap, to_right in parts]
        say("  ".join(cells).rstrip(), bold=number == 0)


def shown(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4g}" if ROUNDING < abs(value) < 1e-3 else f"{value:,.4f}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S %Z}"
    return ", ".join(value) if isinstance(value, list) else str(value)


@contextmanager
def progress() -> Iterator[Callable[[str, float], None]]:
    """Yields a callback for the stage and the share done. Without a terminal it prints stages."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    is_terminal = sys.stderr.isatty()
    label = TextColumn("{task.description}", markup=False)
    columns = (label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task("", total=1.0)

    def advance(stage: str, done: float) -> None:
        if not is_terminal and stage != bar.tasks[0].description:
            print_err(f"{stage}...")
        bar.update(task, description=stage, completed=done)

    if is_terminal:
        with bar:
            yield advance
    else:
        yield advance
