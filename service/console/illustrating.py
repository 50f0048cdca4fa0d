"""The picture that goes with an answer, on whichever page shows it."""

from collections.abc import Mapping
from typing import Any

from whytree.core.model.model import Model
from whytree.service.console import charts, drawing

MOST_CONTRIBUTIONS = 12


def illustrated(model: Model, answer: Mapping[str, Any]) -> dict[str, Any]:
    """Its path on the tree, or an ensemble's contributions."""
    if model.can.paths:
        visited = drawing.visited_by(model, answer)
        return {"drawn": drawing.draw_path(model, visited), "visited": visited}
    effects = sorted(answer["contributions"]["features"], key=lambda item: -abs(item["effect"]))
    shown = {item["feature"]: item["effect"] for item in effects[:MOST_CONTRIBUTIONS]}
    return {"chart": charts.effects("What each feature added", shown) if shown else ""}
