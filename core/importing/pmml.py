"""Reads a PMML TreeModel.

A row goes to the first child whose predicate holds. So a node's children become a chain of binary
splits, each of which parts one child from those after it.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from whytree.core.arrays import Flags, Floats
from whytree.core.data.features import Label
from whytree.core.importing.pmml_fields import TRUE, UNKNOWN, Field, Fields, parse
from whytree.core.importing.source import UNLISTED, Coding, Column, Source, SourceTree, unsupported
from whytree.core.model.tree import NO_BRANCH

_PREDICATES = ("True", "False", "SimplePredicate", "SimpleSetPredicate", "CompoundPredicate")
_STRATEGIES = ("none", "defaultChild", "lastPrediction", "nullPrediction")
_NEUTRAL = {"rescaleFactor": "1", "rescaleConstant": "0", "min": "-inf", "max": "inf"}
_ROUNDING = 1e-4  # of a probability in the file


def read(content: bytes) -> Source:
    document = _parse(content)
    model = _tree_model(document)
    fields = Fields(document, model)
    mined = model.iterfind("MiningSchema/MiningField")
    targets = (f.attrib["name"] for f in mined if f.get("usageType") in ("target", "predicted"))
    target, classes = next(targets, None), None
    if model.attrib["functionName"] == "classification":
        declared = fields.declared.get(target or "", Element("DataField", dataType="string"))
        texts = [each.attrib["value"] for each in declared.iterfind("Value")]
        texts += [each.attrib["value"] for each in model.iter("ScoreDistribution")]
        texts += filter(None, (node.get("score") for node in model.iter("Node")))
        classes = {text: parse(text, declared.attrib["dataType"]) for text in texts}
    builder = _Builder(model, fields, classes)
    tree, inputs = builder.tree(), list(fields.inputs.values())
    return Source(
        "PMML",
        "forest",
        [tree],
        [builder.column(at, field) for at, field in enumerate(inputs)],
        list(fields.inputs),
        builder.classes,
        target=target,
        bounds={at: field.bounds for at, field in enumerate(inputs) if field.bounds},
    )


def _parse(content: bytes) -> Element:
    """Without a DTD, a document can name no entity, file or address to expand."""
    try:
        document: Element = ElementTree.fromstring(content, forbid_dtd=True)
    except DefusedXmlException:
        raise unsupported("XML with a DOCTYPE", "PMML needs none: remove it.") from None
    except ParseError as error:
        raise ValueError(f"it is not whole XML ({error})") from None
    for element in document.iter():
        element.tag = element.tag.rpartition("}")[2]
    return document


def _tree_model(document: Element) -> Element:
    if (model := document.find("TreeModel")) is None:
        kind = next((each.tag for each in document if each.get("functionName")), document.tag)
        raise unsupported(f"The XML element {kind}", "Of PMML's models, a TreeModel can.")
    if (strategy := model.get("missingValueStrategy", "none")) not in _STRATEGIES:
        remedy = f"These can: {', '.join(_STRATEGIES)}."
        raise unsupported(f"PMML's missingValueStrategy {strategy!r}", remedy)
    for target in model.iterfind("Targets/Target"):
        changes = (float(target.get(name, same)) != float(same) for name, same in _NEUTRAL.items())
        if any(changes) or target.get("castInteger"):
            raise unsupported("A PMML Target that changes the prediction", "Export it without.")
    if _predicate(model.findall("Node")[0]).tag != "True":
        raise unsupported("A PMML tree whose root has a condition", "Its predicate must be True.")
    return model


def _predicate(node: Element) -> Element:
    return [each for each in node if each.tag in _PREDICATES][0]  # noqa: RUF015


class _Test(NamedTuple):
    """Which of a field's cells go to a child. A constant has no field, and one cell."""

    child: Element
    field: Field | None
    holds: Flags
    is_void: Flags
    """The cells for which the tree gives no answer of its own."""


class _Place(NamedTuple):
    """A node of the file, with the children that are still to be tried."""

    node: Element
    tests: list[_Test]
    possible: Mapping[str, Flags]
    """By field, the cells of the rows that get here."""


class _Builder:
    def __init__(self, model: Element, fields: Fields, labels: Mapping[str, Label] | None) -> None:
        self._model, self._fields, self._labels = model, fields, labels or {}
        self.classes = None if labels is None else list(dict.fromkeys(labels.values()))
        self._strategy = model.get("missingValueStrategy", "none")
        self._keeps_last = model.get("noTrueChildStrategy") == "returnLastPrediction"
        self._without_pool: set[str] = set()

    def column(self, at: int, field: Field) -> Column:
        """A category's code is its cell."""
        if field.is_ordered:
            return Column(at)
        listed = [cell for cell in field.cells if cell is not UNLISTED]
        has_pool = len(listed) < len(field.cells) and field.name not in self._without_pool
        return Column(at).then(Coding.by_position(listed, len(listed) if has_pool else None))

    def tree(self) -> SourceTree:
        inputs = self._fields.inputs
        everything = {name: np.ones(len(field.read_as), bool) for name, field in inputs.items()}
        places = [self._enter(self._model.findall("Node")[0], everything)]
        splits: dict[int, tuple[Any, ...]] = {}
        subsets, leaves = {}, {}
        for at, place in enumerate(places):  # which grows meanwhile
            while (test := self._next_test(place)) and self._takes_all(place, test):
                place = self._enter(test.child, place.possible)
            if test is None:
                leaves[at] = place.node
                continue
            assert test.field is not None
            field, cells = test.field, place.possible[test.field.name] & ~test.is_void
            sides = [test.holds & cells, ~test.holds & cells]
            rest = place.tests[[each is test for each in place.tests].index(True) + 1 :]
            below = [
                self._enter(test.child, {**place.possible, field.name: sides[0]}),
                _Place(place.node, rest, {**place.possible, field.name: sides[1]}),
            ]
            firsts = [side.argmax() for side in sides]
            if firsts[1] < firsts[0]:
                sides, below = sides[::-1], below[::-1]
            threshold = _threshold(field, *sides) if field.is_ordered else math.nan
            if not field.is_ordered:
                subsets[at] = set(np.flatnonzero(sides[1]).tolist()), 1
            missing = int(sides[1][-1]) if cells[-1] else NO_BRANCH
            column = list(inputs).index(field.name)
            splits[at] = len(places), len(places) + 1, column, threshold, missing
            places += below
        table = np.array([splits.get(at, (-1, -1, 0, 0, 0)) for at in range(len(places))], float)
        whole = table[:, [0, 1, 2, 4]].astype(int)
        weight, value, counts = self._statistics(leaves, len(places))
        shape = whole[:, :2], whole[:, 2], table[:, 3], whole[:, 3]
        return SourceTree(*shape, weight, value, subsets, counts)

    def _next_test(self, place: _Place) -> _Test | None:
        """The first that some row passes. None if the rows stay at this node."""
        found, voided = None, set[str]()
        for test in place.tests:
            cells = place.possible[test.field.name] if test.field else np.True_
            if (test.holds & cells).any():
                found = test
                break
            if test.field and (test.is_void & cells).any():
                voided.add(test.field.name)
        if found and found.field:  # its split leaves out the void cells of its own field
            voided.discard(found.field.name)
        is_dead_end = not (found or self._keeps_last or place.node.find("Node") is None)
        if voided or is_dead_end:
            raise _no_answer(place.node)
        return found

    def _takes_all(self, place: _Place, test: _Test) -> bool:
        if test.field is None:
            return True
        cells = place.possible[test.field.name]
        if (cells & ~test.holds & ~test.is_void).any():
            return False
        if (cells & test.is_void).any():  # only a split can leave them out
            raise _no_answer(place.node)
        return True

    def _enter(self, node: Element, possible: Mapping[str, Flags]) -> _Place:
        children = node.findall("Node")
        predicates = list(map(_predicate, children))
        asked = list(map(self._fields.of, predicates))
        if len({field.name for field in asked if field}) == 1:
            field = next(filter(None, asked))
            truths = np.array([self._fields.truth(each, field) for each in predicates])
            taken, is_void = self._settled(node, field, truths)
            tests = [_Test(c, field, taken == at, is_void) for at, c in enumerate(children)]
            return _Place(node, sorted(tests, key=lambda test: test.holds.argmax()), possible)
        tests = []
        for child, predicate, own in zip(children, predicates, asked, strict=True):
            truth = self._fields.truth(predicate, own or _CONSTANT)
            is_void = (truth == UNKNOWN) & (self._strategy != "none")
            if is_void.any() and self._strategy == "defaultChild":
                what = "PMML's defaultChild among children that ask about different fields"
                raise unsupported(what, "Export the tree with one field to a split.")
            tests.append(_Test(child, own, truth == TRUE, self._voided(own, is_void)))
        return _Place(node, tests, possible)

    def _settled(self, node: Element, field: Field, truths: Floats) -> tuple[Any, Flags]:
        """For children that ask about one field: the child of each cell or -1, and the void."""
        stops = truths == TRUE if self._strategy == "none" else truths >= UNKNOWN
        taken = np.where(stops.any(axis=0), stops.argmax(axis=0), -1)
        is_unknown = (taken >= 0) & (truths[taken, range(len(taken))] == UNKNOWN)
        taken[is_unknown] = -1
        if self._strategy == "defaultChild" and is_unknown.any():
            ids = [child.get("id") for child in node.findall("Node")]
            taken[is_unknown], is_unknown = ids.index(node.attrib["defaultChild"]), False
        is_odd = np.array([cell is UNLISTED for cell in field.cells] + [True])
        is_void = is_unknown | (taken < 0) & is_odd & (not self._keeps_last)
        return taken, self._voided(field, is_void)

    def _voided(self, field: Field | None, is_void: Flags) -> Flags:
        """A pool must have a branch at every split. Without one, unlisted values fall back."""
        if field and is_void[:-1].any():
            self._without_pool.add(field.name)
        return is_void

    def _statistics(self, leaves: Mapping[int, Element], size: int) -> tuple[Any, Any, Any]:
        """Each leaf's weight and value, and its rows by class if every leaf tells them truly."""
        weight, value = np.ones(size), np.zeros((size, len(self.classes or [0])))
        counts, are_true = value.copy(), self.classes is not None
        for at, node in leaves.items():
            if self.classes is None:
                value[at] = float(node.attrib["score"])
            else:
                counts[at], value[at] = self._distribution(node, self.classes)
            weight[at] = counts[at].sum() or float(node.get("recordCount", 1))
            are_true &= node.find("Node") is None and not (counts[at] % 1).any()
            are_true &= np.allclose(counts[at], value[at] * weight[at], 0, _ROUNDING * weight[at])
        return weight, value, counts if are_true and weight.all() else None

    def _distribution(self, node: Element, classes: list[Label]) -> tuple[Floats, Floats]:
        counts, stated = np.zeros((2, len(classes)))
        for each in node.iterfind("ScoreDistribution"):
            at = classes.index(self._labels[each.attrib["value"]])
            counts[at], stated[at] = float(each.get("recordCount", 0)), each.get("probability", 0)
        shares = stated if stated.any() else counts.copy()
        if (score := node.get("score")) is not None:
            at = classes.index(self._labels[score])
            shares[at] += not shares.any()
            if shares[at] < shares.max():
                what = f"A PMML leaf whose score {score!r} is not its likeliest class"
                raise unsupported(what, "Export it without costs, and put those in a policy.")
        if not shares.sum() > 0:
            raise _no_answer(node)
        return counts, shares / shares.sum()


_CONSTANT = Field("", False, [], np.array([None]), None)


def _threshold(field: Field, lower: Flags, upper: Flags) -> float:
    below, above = np.flatnonzero(lower[:-1]), np.flatnonzero(upper[:-1])
    if not len(above):
        return math.inf
    if below[-1] > above[0]:
        what = f"A PMML predicate that takes both ends of {field.name!r}, or only its middle,"
        raise unsupported(what, "Export the tree with one threshold to a split.")
    return float(field.cells[below[-1]])


def _no_answer(node: Element) -> Exception:
    what = f"A PMML tree that has no answer for some valid rows at node {node.get('id', '?')}"
    return unsupported(what, "Give every value a child, or use returnLastPrediction.")
