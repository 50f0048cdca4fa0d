"""Figures on a version's decisions, and the commands for its cut-offs and its dossier."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from whytree.service.cli import display
from whytree.service.cli.options import Json, ModelName, Output, VersionRef, with_client
from whytree.service.cli.output import write_atomically

if TYPE_CHECKING:
    from whytree.core.report.decision_types import ColumnFigures, DecisionFigures, Impact
    from whytree.service.client import Client
    from whytree.service.schemas.registry import Version

MOST_DECISIONS = 12


@with_client
def cutoffs(
    client: "Client",
    model: ModelName,
    version: VersionRef = "live",
    approval_rate: Annotated[float | None, typer.Option(help="Approve about this share.")] = None,
    adverse_rate: Annotated[
        float | None, typer.Option(help="Keep the adverse rate of those approved within this.")
    ] = None,
    review_rate: Annotated[float | None, typer.Option(help="Review about this share.")] = None,
    points: Annotated[int | None, typer.Option(help="Approve from this scorecard total.")] = None,
    review_points: Annotated[int | None, typer.Option(help="Then review from this total.")] = None,
    adverse_class: Annotated[str | None, typer.Option(help="By default, the policy's.")] = None,
    save: Annotated[bool, typer.Option("--save", help="Make a version with these bands.")] = False,
    as_json: Json = False,
) -> None:
    """Print the cut-off table, or choose bands from a target."""
    if save and approval_rate is None and adverse_rate is None and points is None:
        raise typer.BadParameter(
            "give --approval-rate, --adverse-rate or --points", param_hint="--save"
        )
    number = client.version(model, version).version  # an alias could move between the two calls
    rates = {"approval_rate": approval_rate, "adverse_rate": adverse_rate}
    rates |= {"points": points, "review_points": review_points}
    found = client.cutoffs(
        model, number, **rates, review_rate=review_rate, adverse_class=adverse_class
    )
    saved = client.with_policy(model, found.policy, number) if save else None
    if as_json:
        return display.show_json(saved or found)
    if found.policy is None:
        columns = [name for name in type(found.entries[0]).model_fields if name != "up_to"]
        rows = [[repr(e.up_to), *(getattr(e, name) for name in columns)] for e in found.entries]
        _show_known(["up_to", *columns], rows)
        return display.show_notices(found.notices)
    for band in found.policy.bands or ():
        limit = "above that" if band.up_to is None else f"up to {band.up_to!r}"
        if totals := found.totals.get(band.decision):
            limit = f"a total of {totals}, which is a probability {limit}"
        display.say(f"{band.decision}: {limit}")
    if found.figures:
        _show(found.figures)
    if saved:
        promote = f"To make it live: whytree promote {model} {saved.version}"
        return display.say(f"\nVersion {saved.version} of {model} has these bands. {promote}")
    return display.say("\nNothing was changed. To make a version with these bands, add --save.")


@with_client
def dossier(
    client: "Client", model: ModelName, version: VersionRef = "live", output: Output = None
) -> None:
    """Write one printable HTML file about a version, for a validator."""
    write_atomically(output, [client.dossier(model, version).encode()])


def show_figures(version: "Version") -> None:
    if figures := version.metrics.decision_figures:
        _show(figures)
    else:
        display.print_err(f"Note: {version.why_no_figures}")


def impact_text(impact: "Impact | None") -> str | None:
    if impact is None:
        return None
    interval = "" if impact.low == impact.high else f" ({impact.low:.2f} to {impact.high:.2f})"
    return f"{impact.ratio:.2f}{interval}"


def _show(figures: "DecisionFigures") -> None:
    if 0 < len(figures.decisions) <= MOST_DECISIONS:
        columns = ["decision", "rows", "share", "own_share", "adverse_rate", "mean_outcome"]
        display.say()
        _show_known(columns, [[getattr(d, name) for name in columns] for d in figures.decisions])
    if figures.rules:
        columns = ["rule", "rows", "share", "adverse_rate"]
        display.say()
        _show_known(columns, [[getattr(hits, name) for name in columns] for hits in figures.rules])
    if triage := figures.triage:
        columns = ["actual", "due", "share", "under_triage", "over_triage"]
        rows = [[getattr(each, name) for name in columns] for each in triage.classes]
        rows.append(["all", "", 1.0, triage.under_triage, triage.over_triage])
        if triage.adverse_under_triage is not None:
            rows.append(["adverse", "", None, triage.adverse_under_triage, None])
        display.say()
        _show_known(columns, rows)
    measures = {"KS": figures.ks, "Gini": figures.gini, "Expected cost": figures.expected_cost}
    measures["Share refused as invalid"] = figures.refused_share or None
    said = [f"{name}: {display.shown(n)}." for name, n in measures.items() if n is not None]
    if figures.adverse_classes:
        said.insert(0, f"Adverse: {', '.join(figures.adverse_classes)}.")
    if said:
        display.say(" ".join(said))
    for column in figures.groups:
        _show_groups(column, [each.decision for each in figures.decisions[:MOST_DECISIONS]])
    display.show_notices(figures.notices)


def _show_groups(column: "ColumnFigures", decisions: list[str]) -> None:
    rows = [
        [
            *(group.group, group.rows, *(group.decisions[name] for name in decisions)),
            *(impact_text(group.impact), impact_text(group.own_impact)),
        ]
        for group in column.groups
    ]
    display.say()
    _show_known([column.column, "rows", *decisions, "impact ratio", "own impact ratio"], rows)


def _show_known(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """A table without its empty columns."""
    kept = [at for at in range(len(names)) if any(row[at] is not None for row in rows)]
    display.show_table([names[at] for at in kept], [[row[at] for at in kept] for row in rows])
