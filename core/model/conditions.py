"""What each branch of a split says about a row, as data and as text."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import orjson

from whytree.core.data.features import Clean, Feature, Label, text_of, value_text
from whytree.core.data.schema import Schema
from whytree.core.model.answer import Operator
from whytree.core.model.tree import Tree

_LONG, _WORTH_DROPPING = 8, 3  # characters


class Condition(NamedTuple):
    """Operands are clean values: a date is ISO text, and a category is as training spelled it."""

    feature: str
    operator: Operator
    operand: Label | list[Label] | None = None
    or_missing: bool = False

    @property
    def text(self) -> str:
        name, missing = self.feature, " or missing" if self.or_missing else ""
        if self.operator in ("missing", "present"):
            return f"{name} is {self.operator}"
        if not isinstance(self.operand, list):
            return f"{name} {self.operator} {text_of(self.operand)}{missing}"
        either = joined(map(value_text, self.operand), "or")
        if self.operator == "not in":
            return self.other_than(either)
        negation = "not " if self.operator == "unseen" else ""
        return f"{name} is {negation}{either}{missing}"

    def other_than(self, listed: str) -> str:
        """The text of "not in". Missing comes first, or it would read as a part of the list."""
        missing = "missing or " if self.or_missing else ""
        return f"{self.feature} is {missing}a value other than {listed}"


def branch_conditions(schema: Schema, tree: Tree, node: int) -> list[Condition]:
    """The condition of each child of a node that splits."""
    return split_conditions(
        schema.features[tree.feature[node]],
        int(tree.child_count[node]),
        float(tree.threshold[node]),
        tree.routes(node),
        int(tree.missing_branch[node]),
    )


def condition_of(schema: Schema, tree: Tree, child: int) -> Condition:
    """One child's condition, without the cost of its siblings', which may be thousands."""
    node = int(tree.parent[child])
    feature, branch = schema.features[tree.feature[node]], child - int(tree.first_child[node])
    if feature.is_ordered or feature.has_pool:
        return branch_conditions(schema, tree, node)[branch]
    routes = slice(tree.first_route[node], tree.first_route[node + 1])
    codes = tree.route_category[routes][tree.route_branch[routes] == branch].tolist()
    if not codes:
        return Condition(feature.name, "missing")
    categories = [feature.categories[code] for code in codes]
    return Condition(feature.name, "in", categories, bool(tree.missing_branch[node] == branch))


def split_conditions(
    feature: Feature, branches: int, threshold: float, routes: Mapping[int, int], missing: int
) -> list[Condition]:
    """The condition of each branch of a split that is given as `Tree` stores it."""
    conditions = [Condition(feature.name, "missing")] * branches
    if math.isinf(threshold) and not routes:
        conditions[0] = Condition(feature.name, "present")
    elif feature.is_ordered:
        operand = feature.decode(threshold)
        conditions[0] = Condition(feature.name, "<=", operand, missing == 0)
        conditions[1] = Condition(feature.name, ">", operand, missing == 1)
    members: dict[int, list[Label]] = {}
    for code, branch in routes.items():
        if code != feature.unknown_code:
            members.setdefault(branch, []).append(feature.categories[code])
    for branch, categories in members.items():
        conditions[branch] = Condition(feature.name, "in", categories, missing == branch)
    if feature.has_pool:  # its branch takes every value that the other one does not list
        pool = routes[len(feature.categories)]
        conditions[pool] = Condition(feature.name, "present")
        if others := members.get(1 - pool):
            conditions[pool] = Condition(feature.name, "not in", others, missing == pool)
    return conditions


def brief_text(value: Clean) -> str:
    """A value for a sentence. A long fraction is "just over 1.588": short, yet exactly true."""
    if type(value) is not float or not 1e-4 <= abs(value) < 1e15:
        return value_text(value)
    text = orjson.dumps(value).decode()  # the digits of `repr`, several times faster
    if len(text) >= _LONG:
        decimals = max(2, 3 - math.floor(math.log10(abs(value))))
        short = f"{value:.{decimals}f}".rstrip("0").rstrip(".")
        if len(text) - len(short) >= _WORTH_DROPPING and (near := float(short)) != value:
            return f"just {'over' if value > near else 'under'} {short}"
    return text.removesuffix(".0")


def joined(items: Iterable[str], conjunction: str = "and") -> str:
    """Such as "a, b and c"."""
    *others, last = items
    return f"{', '.join(others)} {conjunction} {last}" if others else last
