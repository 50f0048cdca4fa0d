"""The `whytree` command. Each command imports what it needs, so that `--help` is instant."""

import sys
import traceback
import warnings

import typer

from whytree.service.cli import (
    audit,
    decisions,
    editing,
    erasure,
    figures,
    jobs,
    keys,
    monitoring,
    predict,
    registry,
    release,
    reviews,
    serving,
    training,
    webhooks,
)
from whytree.service.cli.display import escaped, print_err, show_json, with_flags
from whytree.service.cli.errors import ExitStatus, explain, status_of
from whytree.service.cli.options import Command

PANELS: dict[str, tuple[Command, ...]] = {
    "Run the service": (
        serving.demo,
        serving.serve,
        serving.worker,
        serving.migrate,
        serving.backup,
    ),
    "Train and decide": (
        *(training.train, training.retrain, training.publish, training.measure),
        predict.predict,
    ),
    "Look at models": (
        *(registry.models, registry.versions, registry.show, registry.pruning_path, editing.nodes),
        *(registry.compare, registry.export, registry.download, figures.cutoffs, figures.dossier),
    ),
    "Change models": (
        *(editing.edit, registry.prune, registry.policy, registry.promote, registry.rollback),
        *(registry.suspend, registry.resume),
    ),
    "Release with care": (
        *(release.rollout, release.end_rollout),
        *(release.require_approval, release.approve, release.approvals),
    ),
    "Learn from outcomes": (monitoring.outcomes, monitoring.monitor, monitoring.challenge),
    "Records and access": (erasure.erase,),
}
GROUPS = {
    "decisions": decisions.app,
    "reviews": reviews.app,
    "audit": audit.app,
    "holds": erasure.holds,
    "jobs": jobs.app,
    "keys": keys.app,
    "webhooks": webhooks.app,
}

app = typer.Typer(
    help="Learns decision trees, and serves decisions that it can explain.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they can show local variables, and so keys
)
for panel, commands in PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
for name, group in GROUPS.items():
    app.add_typer(group, name=name, rich_help_panel="Records and access")


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {escaped(str(message))}\n"
    try:
        app(prog_name="whytree")
    except Exception as error:
        if (message := explain(error)) is None:
            traceback.print_exc()
            sys.exit(ExitStatus.BUG)  # Python's own 1 would say that the work was done
        if "--json" in sys.argv:
            document = {"code": getattr(error, "code", "failed"), "detail": message}
            show_json(getattr(error, "problem", document), err=True)
        else:
            print_err(f"Error: {with_flags(message)}")
        sys.exit(status_of(error))
