"""Arguments and options that several commands share."""

import inspect
import json
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from whytree.service.client import Client
    from whytree.service.schemas.datasets import ReadOptions

Command = Callable[..., None]

ModelName = Annotated[str, typer.Argument(metavar="MODEL", help="The model's name.")]
TABLE_HELP = "CSV, xlsx, Parquet, JSON, JSON Lines, ARFF, Stata, SAS or SPSS, gzipped or not."
TableFile = Annotated[Path, typer.Argument(metavar="FILE", dir_okay=False, help=TABLE_HELP)]
VersionRef = Annotated[str, typer.Option("--version", help="A number or an alias.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", dir_okay=False, show_default="standard output")
]
Since = Annotated[str | None, typer.Option(help="A date or time, inclusive. UTC by default.")]
Until = Annotated[str | None, typer.Option(help="A date or time, exclusive.")]
AcceptNewInputs = Annotated[
    bool, typer.Option("--accept-new-inputs", help="Even if callers must send other inputs.")
]
LastChange = Annotated[
    int | None, typer.Option(help="Only if this is still the last change, as you saw it.")
]
Limit = Annotated[int, typer.Option(min=1, help="The most to list.")]


def option_group(
    supply: Callable[..., Any],
) -> Callable[[Command], Command]:
    """A decorator: a command gains the options of `supply`, and gets its result first."""
    added = inspect.signature(supply).parameters

    def decorate(command: Command) -> Command:
        _, *own = inspect.signature(command).parameters.values()

        def run(*supplied: Any, **options: Any) -> None:
            value = supply(**{name: options.pop(name) for name in added})
            with value if isinstance(value, AbstractContextManager) else nullcontext():
                command(value, *supplied, **options)

        parameters = [*own, *added.values()]
        run.__name__, run.__doc__ = command.__name__, command.__doc__
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {item.name: item.annotation for item in parameters}
        return run

    return decorate


def _server_option(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="Finding the server")


Url = Annotated[str | None, _server_option("In place of WHYTREE_URL.")]


def connect(
    url: Url = None,
    data_dir: Annotated[Path | None, _server_option("The folder of a local server.")] = None,
) -> "Client":
    """Options on the command line take precedence over the environment."""
    from whytree.service.client import Client
    from whytree.service.client.discovery import no_server_on, running_on

    if data_dir is not None:
        os.environ["WHYTREE_DATA_DIR"] = str(data_dir)
        if not (url := url or running_on(data_dir)):
            raise no_server_on(data_dir)
    return Client(url)


def names_a_server(url: str | None, data_dir: Path | None) -> bool:
    """For a command that otherwise opens the database itself."""
    return bool(url or (data_dir is None and os.environ.get("WHYTREE_URL")))


with_client = option_group(connect)


def _of_file(help: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Reading the file")


@option_group
def with_reader(
    types: Annotated[
        list[str] | None, _of_file("number, category, boolean or date.", "COLUMN:TYPE")
    ] = None,
    formats: Annotated[
        list[str] | None, _of_file("A date pattern or a decimal mark.", "COLUMN:FORMAT")
    ] = None,
    decimal: Annotated[str | None, _of_file("The decimal mark: a point or a comma.")] = None,
    date_order: Annotated[str | None, _of_file("dmy, mdy or ymd.")] = None,
    missing: Annotated[list[str] | None, _of_file("One more word for no value.")] = None,
    missing_codes: Annotated[
        list[str] | None, _of_file("A code for no value in one column.", "COLUMN:CODE")
    ] = None,
    first_years: Annotated[
        list[str] | None, _of_file("The first year that two digits name.", "COLUMN:YEAR")
    ] = None,
    labels: Annotated[str | None, _of_file("merge labels that look alike, or keep exact.")] = None,
    header_line: Annotated[int | None, _of_file("The line of the names, or 0 if none.")] = None,
    skip_lines: Annotated[list[int] | None, _of_file("A line to leave out.")] = None,
    keep_lines: Annotated[list[int] | None, _of_file("A line that only looks odd.")] = None,
    separator: Annotated[str | None, _of_file("One character, tab or space.")] = None,
    encoding: Annotated[str | None, _of_file("Such as cp1250.")] = None,
    sheet: Annotated[str | None, _of_file("A workbook's sheet.")] = None,
    format: Annotated[str | None, _of_file("Such as csv, xlsx, json or spss.")] = None,
) -> "ReadOptions":
    given = {name: value for name, value in locals().items() if value is not None}

    from pydantic import ValidationError

    from whytree.service.schemas.datasets import UploadQuery

    try:
        return UploadQuery(**given).read_options()
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        forms = {"types": "give COLUMN:TYPE, as in zip:category", "formats": "give COLUMN:FORMAT"}
        forms |= {"missing_codes": "give COLUMN:CODE", "first_years": "give COLUMN:YEAR"}
        raise typer.BadParameter(forms.get(name, first["msg"]), param_hint=flag(name)) from None


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def json_file(path: Path, option: str) -> Any:
    return parsed_json(path.read_bytes(), option)


def parsed_json(text: str | bytes, option: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise typer.BadParameter(f"it is not valid JSON: {error}", param_hint=option) from None
