"""The commands that record outcomes, and show how a model does on real traffic."""

from typing import TYPE_CHECKING, Annotated

import typer

from whytree.service.cli import display
from whytree.service.cli.errors import ExitStatus
from whytree.service.cli.figures import MOST_DECISIONS, impact_text
from whytree.service.cli.jobs import watching
from whytree.service.cli.options import (
    Json,
    ModelName,
    Since,
    TableFile,
    Until,
    VersionRef,
    with_client,
    with_reader,
)
from whytree.service.cli.report import show_quality

if TYPE_CHECKING:
    from whytree.service.client import Client
    from whytree.service.schemas.datasets import ReadOptions
    from whytree.service.schemas.monitoring import GroupedColumn, Monitoring, RolloutFigures

MOST_SHOWN = 10


@with_client
@with_reader
def outcomes(
    reading: "ReadOptions",
    client: "Client",
    model: ModelName,
    file: TableFile,
    as_json: Json = False,
) -> None:
    """Record what really happened, from a table of ids or references and their values."""
    summary = client.record_outcomes(model, file, **reading.model_dump(exclude_defaults=True))
    counts = ("recorded", "corrected", "unchanged", "refused")
    sentence = " ".join(f"{name.capitalize()}: {getattr(summary, name):,}." for name in counts)
    display.show(summary, as_json, sentence)
    for error in () if as_json else summary.errors[:MOST_SHOWN]:
        display.print_err(f"Row {error.row + 1}: {error.message}")
    if summary.refused:
        raise typer.Exit(ExitStatus.BAD_NEWS)


@with_client
def monitor(
    client: "Client",
    model: ModelName,
    version: VersionRef = "live",
    since: Since = None,
    until: Until = None,
    as_json: Json = False,
) -> None:
    """Show a version's traffic, its drift, and its quality on recorded outcomes."""
    found = client.monitoring(model, version, since=since, until=until)
    if as_json:
        return display.show_json(found)
    display.say(f"Version {found.version} of {model}: {found.decisions:,} decisions\n", bold=True)
    others = {"fallbacks": found.fallbacks, "refused": found.refusals, "overrides": found.overrides}
    hits = [(f"rule {name}", share) for name, share in found.rules.items()]
    shares = [*found.mix.items(), *others.items(), *hits]
    display.show_table(["", "rows", "share"], [[name, s.count, s.rate] for name, s in shares])
    if found.drift:
        display.say()
        drifts = found.drift[: max(MOST_SHOWN, len(found.shifted))]
        rows = [[d.feature, d.psi, _words(d.status), d.used] for d in drifts]
        display.show_table(["feature", "psi", "drift", "used"], rows)
    if (spread := found.total_drift) is not None:
        display.say(f"\nTotals: {_words(spread.status)}, psi {display.shown(spread.psi)}")
        pairs = zip(spread.bins, found.totals, strict=True)
        totals = [[t.totals, b.baseline, b.live, t.predicted, t.observed] for b, t in pairs]
        display.show_table(["total", "in training", "now", "predicted", "observed"], totals)
    _show_outcomes(found)
    if found.rollout:
        _show_rollout(found.rollout)
    return display.show_notices(found.notices)


@with_client
def challenge(
    client: "Client",
    model: ModelName,
    challenger: Annotated[str, typer.Argument(help="A number or an alias.")] = "challenger",
    since: Since = None,
    until: Until = None,
    as_json: Json = False,
) -> None:
    """Have another version answer the recorded rows, and compare. Nothing is decided."""
    with watching(cancelling=client) as watch:
        found = client.challenge(model, challenger, on_progress=watch, since=since, until=until)
    if as_json:
        return display.show_json(found)
    changed = f"{found.changed:,} of {found.rows:,} decisions, and refuse {found.refused:,} rows"
    display.say(f"Version {found.challenger} would change {changed}.")
    if rows := [[change.recorded, change.challenger, change.rows] for change in found.transitions]:
        display.show_table(["recorded", "challenger", "rows"], rows[:MOST_SHOWN])
    comparison = found.outcomes
    display.say(f"\nOn {comparison.count:,} outcomes: {_words(comparison.verdict)}.")
    if comparison.loss and comparison.gain is not None:
        before, after = map(display.shown, (comparison.recorded_loss, comparison.challenger_loss))
        display.say(f"The mean {_words(comparison.loss)} went from {before} to {after}.")
    return show_quality({"recorded": comparison.recorded, "challenger": comparison.challenger})


def _show_outcomes(found: "Monitoring") -> None:
    quality = found.outcomes
    display.say(f"\nOutcomes: {quality.count:,} ({_words(quality.status)})")
    if quality.metrics:
        show_quality({"on outcomes": quality.metrics, "at training": quality.at_training})
    for grouped in found.groups:
        _show_groups(grouped)


def _show_groups(grouped: "GroupedColumn") -> None:
    names = list(grouped.groups[0].mix if grouped.groups else ())[:MOST_DECISIONS]
    rows = [
        [
            *(group.group, group.decisions, *(group.mix[name].rate for name in names)),
            *(impact_text(group.impact), group.outcomes, group.predicted, group.observed),
        ]
        for group in grouped.groups
    ]
    measures = "impact ratio", "outcomes", "predicted", "observed"
    display.say()
    display.show_table([grouped.column, "decisions", *names, *measures], rows)


def _show_rollout(figures: "RolloutFigures") -> None:
    sides = figures.live, figures.rollout
    display.say(f"\nThe rollout, on live traffic since {display.shown(figures.started_at)}")
    rows: dict[str, list[float | None]] = {
        "Decisions": [side.decisions for side in sides],
        **figures.rates,
        "Outcomes": [side.outcomes for side in sides],
        **figures.measures,
    }
    titles = f"version {sides[0].version}, live", f"version {sides[1].version}"
    display.show_table(["", *titles], [[name.lower(), *cells] for name, cells in rows.items()])


def _words(code: str) -> str:
    return code.replace("_", " ")
