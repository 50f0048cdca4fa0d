"""The `whytree` command. Each command imports what it needs, so that `--help` is instant."""

import sys

import typer

from whytree.service.cli import audit, serving
from whytree.service.cli.failures import explain

app = typer.Typer(
    help="Learns decision trees, and serves decisions that it can explain.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they can show local variables, and so keys
)
for command in (serving.demo, serving.serve, serving.worker, serving.migrate):
    app.command()(command)
app.add_typer(audit.app, name="audit")


def main() -> None:
    try:
        app(prog_name="whytree")
    except Exception as error:
        if (message := explain(error)) is None:
            raise
        typer.echo(f"Error: {message}", err=True)
        sys.exit(2)
