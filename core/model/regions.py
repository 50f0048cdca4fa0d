"""A node's region: the conditions on the way to it, merged into one span per feature."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import filterfalse
from typing import Any, NamedTuple

from whytree.core.data.features import Clean, Label, text_of
from whytree.core.data.schema import Schema
from whytree.core.model.answer import MOST_LISTED
from whytree.core.model.conditions import Condition, branch_conditions, condition_of
from whytree.core.model.tree import Tree


class Span(NamedTuple):
    """A set of one feature's clean values. A limit of None is no limit."""

    feature: str
    above: Any = None
    up_to: Any = None
    categories: tuple[Label, ...] | None = None
    present: bool = True
    """Whether it holds any value that is not missing."""
    missing: bool = True
    excluded: tuple[Label, ...] = ()
    """In place of `categories`: it holds every category but these, new ones included."""

    @classmethod
    def of(cls, condition: Condition) -> "Span":
        """The values that take a branch."""
        name, operator, operand, missing = condition
        if operator == "missing":
            return cls(name, present=False)
        if isinstance(operand, list):
            if operator == "not in":
                return cls(name, excluded=tuple(operand), missing=missing)
            return cls(name, categories=tuple(operand), missing=missing)
        if operator == ">":
            return cls(name, above=operand, missing=missing)
        return cls(name, up_to=operand, missing=missing)

    def __and__(self, other: "Span") -> "Span":
        missing = self.missing and other.missing
        above = max((end for end in (self.above, other.above) if end is not None), default=None)
        up_to = min((end for end in (self.up_to, other.up_to) if end is not None), default=None)
        categories = other.categories if self.categories is None else self.categories
        if categories and other.categories is not None:
            categories = tuple(filter(set(other.categories).__contains__, categories))
        excluded = dict.fromkeys(self.excluded + other.excluded)
        if categories and excluded:
            categories, excluded = tuple(filterfalse(excluded.__contains__, categories)), {}
        crossed = above is not None and up_to is not None and above >= up_to
        if crossed or categories == () or not (self.present and other.present):
            return Span(self.feature, present=False, missing=missing)
        return Span(self.feature, above, up_to, categories, True, missing, tuple(excluded))

    def holds(self, value: Clean) -> bool:
        if value is None:
            return self.missing
        return (
            self.present
            and (self.above is None or value > self.above)
            and (self.up_to is None or value <= self.up_to)
            and (self.categories is None or value in self.categories)
            and value not in self.excluded
        )

    @property
    def text(self) -> str:
        name, missing = self.feature, self.missing
        if not self.present:
            return f"{name} is missing" if missing else f"{name} has no possible value"
        if self.categories:
            return Condition(name, "in", list(self.categories), missing).text
        if self.excluded:
            return Condition(name, "not in", list(self.excluded), missing).text
        if self.up_to is not None:
            lower = "" if self.above is None else f"{text_of(self.above)} < "
            return lower + Condition(name, "<=", self.up_to, missing).text
        operator: Any = "present" if self.above is None else ">"
        return Condition(name, operator, self.above, missing).text

    @property
    def brief_text(self) -> str:
        """`text`, but a long list of categories is only counted."""
        if len(self.excluded) > MOST_LISTED:
            condition = Condition(self.feature, "not in", or_missing=self.missing)
            return condition.other_than(f"{len(self.excluded):,} listed categories")
        if not self.categories or len(self.categories) <= MOST_LISTED:
            return self.text
        missing = " or missing" if self.missing else ""
        return f"{self.feature} is one of {len(self.categories):,} categories{missing}"

    def brief_document(self) -> dict[str, Any]:
        """`document`, but a long list of categories is cut short, and `others` counts the rest."""
        document, key = self.document(), "excluded" if self.excluded else "categories"
        if (others := len(document[key] or ()) - MOST_LISTED) > 0:
            document |= {
                key: document[key][:MOST_LISTED],
                "text": self.brief_text,
                "others": others,
            }
        return document

    def document(self) -> dict[str, Any]:
        """The JSON form. A span of no values but the missing one has an empty `categories`."""
        listed = None if self.categories is None else list(self.categories)
        return {
            "feature": self.feature,
            "above": self.above,
            "up_to": self.up_to,
            "categories": listed if self.present else [],
            "missing": self.missing,
            **({"excluded": list(self.excluded)} if self.excluded else {}),
            "text": self.text,
        }


Region = Mapping[str, Span]
"""By feature name, in the order in which the tree first asks."""


def narrowed(region: Region, span: Span) -> Region:
    known = region.get(span.feature)
    return {**region, span.feature: span if known is None else known & span}


def merged(spans: Iterable[Span]) -> Region:
    region: dict[str, Span] = {}
    for span in spans:
        region[span.feature] = region[span.feature] & span if span.feature in region else span
    return region


def branch_spans(schema: Schema, tree: Tree, node: int) -> dict[int, Span]:
    """The values that lead to each child of a node."""
    conditions = branch_conditions(schema, tree, node) if tree.child_count[node] else []
    return dict(zip(tree.children(node), map(Span.of, conditions), strict=True))


def region_of(schema: Schema, tree: Tree, node: int) -> Region:
    return merged(Span.of(condition_of(schema, tree, child)) for child in tree.lineage(node)[1:])


def regions(schema: Schema, tree: Tree) -> Iterator[tuple[int, Region]]:
    """Every node with its region, each parent just before its first child."""
    pending: list[tuple[int, Region]] = [(0, {})]
    while pending:
        node, region = pending.pop()
        yield node, region
        for child, span in reversed(branch_spans(schema, tree, node).items()):
            pending.append((child, narrowed(region, span)))


def clauses(region: Region, *more: str) -> list[str]:
    """Each span's text, and `more`, in brackets where an "or" could be misread beside an "and"."""
    texts = [*(span.text for span in region.values()), *more]
    return [f"({text})" if len(texts) > 1 and " or " in text else text for text in texts]
