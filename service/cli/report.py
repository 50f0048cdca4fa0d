"""A version as a person reads it: its tree, and how well it does."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from whytree.service.cli.display import say, show, show_notices, show_table, show_warnings
from whytree.service.cli.figures import show_figures

if TYPE_CHECKING:
    from whytree.core.report.types import AlgorithmQuality, Report
    from whytree.service.client import Client
    from whytree.service.schemas.registry import Version

MOST_LEAVES = 100  # a larger tree would push its report off the screen
MOST_CLASSES = 12
MOST_FEATURES = 10
_NOT_QUALITY = {"algorithm", "leaves", "splits"}


def show_version(client: "Client", version: "Version") -> None:
    from whytree.core.report.types import Report

    if version.warnings:
        show_warnings(version.warnings)
        say()
    say(_tree(client, version))
    for edit in version.edits:
        say(f"{edit.author} edited version {edit.version}. {edit.text}\n")
    say(version.metrics.description)
    if isinstance(version.metrics, Report):
        _show_report(version.metrics)
    else:
        figures = version.metrics.model_dump(include={"train_loss", "cv_loss", "cv_se"})
        show_table(["", version.metrics.loss], list(figures.items()))
    show_figures(version)
    ranked = sorted(version.importances.items(), key=lambda pair: -pair[1])[:MOST_FEATURES]
    if ranked := [pair for pair in ranked if pair[1] > 0]:
        say()
        show_table(["feature", "importance"], ranked)
    if version.derived:
        say()
        show_table(["derived", "formula"], [(item.name, item.formula) for item in version.derived])
    if spellings := [(item.name, item.accepts) for item in version.features if item.accepts]:
        say()
        show_table(["input", "also takes"], spellings)
    features = *version.features, *version.derived
    if bounds := [(item.name, *map(str, item.bounds)) for item in features if item.bounds]:
        say()
        show_table(["input", "fallback below", "fallback above"], bounds)
    show_notices(version.notices)


def size_of(sized: "Version | AlgorithmQuality") -> str:
    from whytree.core.explain.figures import size_text

    return size_text(sized.leaves, sized.splits)


def announce(version: "Version", as_json: bool) -> None:
    made = f"Version {version.version} of {version.model} has {size_of(version)}"
    promote = f". To make it live: whytree promote {version.model} {version.version}"
    if not as_json:
        show_warnings(version.warnings)
        if version.origin in ("policy", "pruning"):
            show_figures(version)
            say()
    show(version, as_json, made + (", and is live." if "live" in version.aliases else promote))


def show_quality(columns: Mapping[str, Any]) -> None:
    """A column for each of some `Quality`s, and a row for each figure that the first one has."""
    from whytree.core.report.types import Quality

    rows = [
        [name.replace("_", " "), *(getattr(quality, name, None) for quality in columns.values())]
        for name in Quality.model_fields
    ]
    if rows := [row for row in rows if any(figure is not None for figure in row[1:])]:
        say()
        show_table(["", *columns], rows)


def _tree(client: "Client", version: "Version") -> str:
    promises = "".join(f"{line}\n" for line in version.constraints)
    if not version.can.exports:
        return f"Many trees ({version.algorithm}) predict {version.target} together.\n{promises}"
    if version.can.paths and version.leaves > MOST_LEAVES:
        command = f"whytree export {version.model} --version {version.version}"
        return f"The tree has {version.leaves:,} leaves. To see them all: {command}\n{promises}"
    return client.export(version.model, "text", version.version)


def _show_report(report: "Report") -> None:
    latest = {f"latest by {report.latest.feature}": report.latest} if report.latest else {}
    free = {"without constraints": report.unconstrained} if report.unconstrained else {}
    before = {"before the edit": report.before_edit} if report.before_edit else {}
    others = before | free | latest | {"constant guess": report.baseline}
    show_quality({"this model": report, **others})
    if report.positive_class is not None:
        say(f"Precision, recall and f1 are of the class {report.positive_class}.")
    matrix = report.confusion_matrix
    if 0 < len(matrix) <= MOST_CLASSES:
        say()
        rows = [[actual, *(row.get(name, 0) for name in matrix)] for actual, row in matrix.items()]
        show_table(["actual", *(f"predicted {name}" for name in matrix)], rows)
    if prices := report.price_of_readability:
        names = list(prices[0].model_dump(exclude_none=True, exclude=_NOT_QUALITY))
        rows = [[p.algorithm, size_of(p), *(getattr(p, name) for name in names)] for p in prices]
        say()
        show_table(["algorithm", "size", *names], rows)
