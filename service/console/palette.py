"""Which of the drawings' patterns stands for each class and each decision."""

from itertools import chain, count

from whytree.core.data.features import text_of
from whytree.core.model.model import Model

_COOL_TO_WARM = (0, 1, 5, 3, 2, 4)


def class_fills(model: Model) -> dict[str, int]:
    """The adverse class gets the second pattern, which is warm and hatched."""
    names = [text_of(label) for label in model.classes or ()]
    order = names.copy()
    if (adverse := model.effective_policy.adverse_position(model.classes)) is not None:
        order.insert(1, order.pop(adverse))
    return {name: order.index(name) for name in names}


def decision_fills(model: Model) -> dict[str, int]:
    policy = model.effective_policy
    fills = class_fills(model)
    if policy.bands or policy.costs:
        patterns = chain(_COOL_TO_WARM, count(len(_COOL_TO_WARM)))
        fills = dict(zip(possible_decisions(model), patterns, strict=False))
    return {policy.on_fallback: max(fills.values()) + 1} | fills


def possible_decisions(model: Model) -> list[str]:
    return model.effective_policy.decisions(model.classes)
