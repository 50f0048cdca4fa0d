"""Charts, drawn by pygal as SVG for a page to hold. The console's style sheet colours them."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element

import pygal
from markupsafe import Markup
from pygal.style import Style

from whytree.core.export.layout import fitted
from whytree.core.export.wording import printable
from whytree.core.learn.pruning.cost_complexity import PathEntry
from whytree.core.report.decision_types import Cutoffs
from whytree.core.report.types import CalibrationBin
from whytree.service.console.rendering import grouped, percent

# pygal hooks every later import for the sake of its map plugins, in a way that Python warns of.
sys.meta_path[:] = [hook for hook in sys.meta_path if not isinstance(hook, pygal.PluginImportFixer)]

Series = Mapping[str, Sequence[float | None]]

_LABEL_WIDTH = 200
_STYLE = Style(label_font_size=12, major_label_font_size=12, title_font_size=12, value_font_size=12)
_ROUND_COUNTS = [step * 10**power for power in range(7) for step in (1, 2, 5)]
_GAP = (None, None)


def pruning(
    path: Sequence[PathEntry], chosen: PathEntry, loss: str, in_splits: bool = False
) -> Markup:
    """Loss against splits, or leaves on a logarithmic axis, with a standard error either way."""

    def place(entry: PathEntry) -> float:
        return entry.splits if in_splits else math.log(entry.leaves)

    size = "splits" if in_splits else "leaves"
    tuned = [(place(e), e.cv_loss, e.cv_se or 0) for e in path if e.cv_loss is not None]
    training = [(place(entry), entry.train_loss) for entry in path]
    bars = [point for x, y, error in tuned for point in ((x, y - error), (x, y + error), _GAP)]
    losses = [y for _, y in (*training, *bars) if y is not None]
    chart = _chart(pygal.XY, x_title=size.title(), y_title=loss, height=280, width=640)
    if in_splits:
        chart.x_labels = list(range(0, path[0].splits + 1, 5 * (path[0].splits // 50 + 1)))
    else:
        counts = [count for count in _ROUND_COUNTS if count <= path[0].leaves]
        chart.x_labels = [{"label": f"{count:,}", "value": math.log(count)} for count in counts]
    dots = len(path) <= 40
    chart.add("Cross-validated", [(x, y) for x, y, _ in tuned], show_dots=dots)
    chart.add("Training", training, show_dots=False)
    chart.add("Standard error", bars, show_dots=False, allow_interruptions=True)
    x = place(chosen)
    chart.add("Shown", [(x, min(losses)), (x, max(losses))], show_dots=False)
    return _drawn(chart, f"{loss} against the number of {size}")


def calibration(bins: Sequence[CalibrationBin]) -> Markup:
    fifths = [step / 5 for step in range(6)]
    chart = _chart(pygal.XY, x_title="Predicted", y_title="Observed", range=(0, 1), xrange=(0, 1))
    chart.x_labels = chart.y_labels = fifths
    chart.add("Observed", [(each.predicted, each.observed) for each in bins])
    chart.add("Ideal", [(0, 0), (1, 1)], show_dots=False)
    return _drawn(chart, "Observed share against predicted probability")


def cutoffs(table: Cutoffs) -> Markup:
    """What the rows at or below a cut come to, against their share. A line marks the chosen cut."""
    is_rate = bool(table.adverse_classes)
    measure = "Adverse rate" if is_rate else "Mean outcome"
    points = [
        (e.share, (e.adverse_rate if is_rate else e.mean_outcome) or 0) for e in table.entries
    ]
    low, high = min(0, *(y for _, y in points)), max(0, *(y for _, y in points))
    axes = {"x_title": "Share at or below the cut", "y_title": measure, "xrange": (0, 1)}
    written = {"x_value_formatter": percent, "value_formatter": percent if is_rate else grouped}
    chart = _chart(pygal.XY, height=280, width=640, range=(low, high or 1), **axes, **written)
    chart.x_labels = [step / 5 for step in range(6)]
    chart.add(measure, points, show_dots=len(points) <= 40)
    chart.add("All rows", [(0, points[-1][1]), (1, points[-1][1])], show_dots=False)
    if table.chosen:
        chart.add("Chosen", [(table.chosen.share, y) for y in (low, high)], show_dots=False)
    return _drawn(chart, f"{measure} against the share of rows at or below a cut")


def bars(title: str, labels: Sequence[str], series: Series, **options: Any) -> Markup:
    """A row of bars for each label, from the top down, with the values written beside them."""
    height = 20 + len(labels) * (10 + 17 * len(series))
    written = {"print_values": True, "print_values_position": "top", "show_x_labels": False}
    chart = _chart(pygal.HorizontalBar, height=height, margin_right=50, **written | options)
    chart.x_labels = _beside_bars(labels)
    for name, values in series.items():
        chart.add(printable(name), list(reversed(values)))
    return _drawn(chart, title)


def shares(title: str, labels: Sequence[str], series: Series) -> Markup:
    """Several shares for each label. Each bar says what it is, so it needs no key of colours."""

    def caption(share: float, serie: Any) -> str:
        return f"{percent(share)} {fitted(serie.title, 12, 80)}"

    largest = max((value for values in series.values() for value in values if value), default=1)
    return bars(title, labels, series, formatter=caption, range=(0, 1.3 * largest))


def effects(title: str, by_label: Mapping[str, float]) -> Markup:
    """Bars to either side of zero, on an axis."""
    raising, lowering = ([v if sign * v > 0 else 0 for v in by_label.values()] for sign in (1, -1))
    chart = _chart(pygal.HorizontalStackedBar, height=50 + 28 * len(by_label), margin_right=24)
    chart.x_labels = _beside_bars([*by_label])
    chart.add("Raises", raising[::-1])
    chart.add("Lowers", lowering[::-1])
    return _drawn(chart, title)


def columns(title: str, labels: Sequence[str], counts: Sequence[int]) -> Markup:
    chart = _chart(pygal.Bar, height=220, show_minor_x_labels=False)
    chart.x_labels = labels
    chart.x_labels_major = labels[:: -math.ceil(len(labels) / 5)]
    chart.add(title, counts)
    return _drawn(chart, title)


def _beside_bars(labels: Sequence[str]) -> list[str]:
    """From the bottom up. pygal would give a long label all the room, and leave none for bars."""
    return [fitted(label, 12, _LABEL_WIDTH) for label in reversed(labels)]


def _chart(kind: Any, **options: Any) -> Any:
    defaults = {
        "width": 520,
        "height": 300,
        "margin": 10,
        "style": _STYLE,
        "css": [],
        "js": [],
        "show_legend": False,
        "disable_xml_declaration": True,
        "dots_size": 3,
        "max_scale": 6,
        "min_scale": 3,
        "truncate_label": -1,
        "value_formatter": grouped,
    }
    return kind(**defaults | options)


def _drawn(chart: Any, title: str) -> Markup:
    def for_a_page(root: Element) -> Element:
        """Without pygal's inline style and script, which the content security policy forbids."""
        for child in list(root):
            if child.tag != "g":
                root.remove(child)
        for guide in root.findall(".//g[@class='guides']"):
            for position in guide.findall("title"):  # it would show as a meaningless tooltip
                guide.remove(position)
        for element in root.iter():
            element.attrib.pop("style", None)
            for note in element.findall("desc"):  # coordinates, which a screen reader would read
                element.remove(note)
        root.attrib.update({"class": "chart", "role": "img", "aria-label": title})
        return root

    chart.add_xml_filter(for_a_page)
    return Markup(chart.render(is_unicode=True))
