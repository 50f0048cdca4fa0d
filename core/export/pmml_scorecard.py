"""A scorecard in PMML: a `Characteristic` for each tree, and outputs for what the total means."""

from collections.abc import Iterator, Sequence
from functools import partial
from xml.etree.ElementTree import Element

from whytree.core.data.features import Label, text_of
from whytree.core.export.branching import conditions_under
from whytree.core.export.nodes import Node, depth_first, item_nodes
from whytree.core.export.pmml_elements import (
    all_of,
    any_of,
    apply,
    constant,
    element,
    field,
    first_of,
    type_of,
)
from whytree.core.export.pmml_fields import Fields, compound
from whytree.core.export.pmml_policy import PolicyWriter
from whytree.core.model.conditions import Condition
from whytree.core.model.model import Model
from whytree.core.model.policy import ROUNDING
from whytree.core.model.score_ranges import ScoreRange, class_ranges, decision_ranges
from whytree.core.model.scorecard import OddsScale, UnitScale


class CardWriter:
    def __init__(self, model: Model, fields: Fields, policy: PolicyWriter) -> None:
        self._model, self._card, self._fields, self._writer = model, model.scorecard, fields, policy
        self._policy, self._classes = model.effective_policy, model.classes or ()

    def one_total(self, target: str) -> Element:
        """For two classes or a regression. Decisions are ranges of points, and so are exact."""
        card, classes, put_out = self._card, self._classes, self._writer.put_out
        total = field(self._fields.put_out("points", "double", None, feature="predictedValue"))
        if isinstance(card.scale, UnitScale):
            sign, power = "/" if card.scale.exponent < 0 else "*", f"1e{abs(card.scale.exponent)}"
            put_out("prediction", "double", apply(sign, total, float(power)))
        else:
            label_type = type_of(classes, self._model.target)
            ranges = class_ranges(card, self._policy, classes)
            put_out("prediction", label_type, _by_range(total, ranges, label_type))
            for at, label in enumerate(classes):
                lead = (card.scale.even, total)[:: 1 if at == card.scale.of_class else -1]
                odds = apply("exp", apply("/", apply("-", *lead), card.scale.per_log_odds))
                put_out(
                    f"probability({text_of(label)})", "double", apply("/", 1, apply("+", 1, odds))
                )
        ranges = decision_ranges(card, self._policy, self._model.classes)
        usual = None if ranges[0].answer is None else _by_range(total, ranges, "string")
        self._writer.decide(usual, self._stopped())
        return self._scorecard(0, target, self._fields.outputs)

    def total_for_each_class(self, target: str) -> Element:
        """A chain of a scorecard for each class, and then the softmax of their totals."""
        fields, classes, scale = self._fields, self._classes, self._card.scale
        assert isinstance(scale, OddsScale)
        models, totals, shares = [], [], []
        for at, name in enumerate(map(text_of, classes)):
            totals.append(fields.free(f"total({name})"))
            own = {"name": totals[at], "optype": "continuous", "dataType": "double"}
            models.append(self._scorecard(at, None, [element("OutputField", **own)]))
            fields.put_out(
                f"points({name})", "double", None, feature="predictedValue", segmentId=at
            )
            share = partial(fields.put_out, f"probability({name})", feature="probability")
            shares.append(field(share("double", None, value=name)))
        label_type = type_of(classes, self._model.target)
        self._writer.put_out("prediction", label_type, self._likeliest(shares, classes, label_type))
        self._writer.decide(self._decision(shares), self._stopped())

        per_point = 1 / scale.per_log_odds
        tables = (
            element(
                "RegressionTable",
                element("NumericPredictor", name=totals[at], coefficient=per_point),
                intercept=-scale.points * per_point,
                targetCategory=classes[at],
            )
            for at in self._policy.tie_order(classes)
        )
        read = [element("MiningField", name=total) for total in totals]
        schema = element(
            "MiningSchema", *read, element("MiningField", name=target, usageType="target")
        )
        softmax = {"functionName": "classification", "normalizationMethod": "softmax"}
        models.append(element("RegressionModel", schema, *tables, **softmax))
        segments = (
            element("Segment", element("True"), own, id=at) for at, own in enumerate(models)
        )
        return element(
            "MiningModel",
            fields.mining_schema(target),
            element("Output", *fields.outputs),
            element("Segmentation", *segments, multipleModelMethod="modelChain"),
            functionName="classification",
        )

    def _scorecard(self, output: int, target: str | None, outputs: list[Element]) -> Element:
        items = [
            element("Characteristic", *self._attributes(nodes), name=f"tree {at}")
            for at, nodes in enumerate(item_nodes(self._model, t, output) for t in self._card.trees)
        ]
        if (validity := self._writer.validity) is not None:  # no match makes the score invalid
            only = element("Attribute", validity, partialScore=0)
            items.append(element("Characteristic", only, name="valid ranges"))
        return element(
            "Scorecard",
            self._fields.mining_schema(target),
            element("Output", *outputs),
            element("Characteristics", *items),
            functionName="regression",
            initialScore=self._card.base[output],
            useReasonCodes=False,
        )

    def _attributes(self, nodes: Sequence[Node]) -> Iterator[Element]:
        """The first that matches counts, so a split comes after all that is below it."""
        leaves = [node for node in depth_first(nodes) if not node.children]
        for node in (*leaves, *(node for node in reversed(nodes) if node.children)):
            path = compound("and", map(self._fields.predicate, _path(nodes, node)))
            yield element("Attribute", path, partialScore=node.prediction)

    def _stopped(self) -> Element:
        """The test that a row finds no branch in some tree."""
        test = self._fields.test

        def stops(nodes: Sequence[Node], split: Node) -> Element:
            goes_on = any_of(map(test, conditions_under(nodes, split).values()))
            return all_of([*map(test, _path(nodes, split)), apply("not", goes_on)])

        trees = (item_nodes(self._model, tree) for tree in self._card.trees)
        return any_of(stops(nodes, node) for nodes in trees for node in nodes if node.children)

    def _likeliest(self, shares: list[Element], labels: Sequence[Label], of_type: str) -> Element:
        top = self._writer.put_out("top probability", "double", apply("max", *shares), False)
        least = apply("*", field(top), 1 - ROUNDING)
        *cases, (_, last) = (
            (apply("greaterOrEqual", shares[at], least), constant(labels[at], of_type))
            for at in self._policy.tie_order(self._classes)
        )
        return first_of(cases, last)

    def _decision(self, shares: list[Element]) -> Element:
        """As `Policy.pick_decisions`."""
        policy, classes = self._policy, self._classes

        def step(name: str, expression: Element) -> Element:
            return field(self._writer.put_out(name, "double", expression, False))

        if policy.bands:
            cut = step("adverse", _sum([shares[at] for at in policy.adverse_positions(classes)]))
            *bands, last = policy.bands
            cases = [(apply("lessOrEqual", cut, b.top), constant(b.decision)) for b in bands]
            return first_of(cases, constant(last.decision))
        if not policy.costs:
            return self._likeliest(shares, list(map(text_of, classes)), "string")

        def expected(prices: list[float]) -> Element:
            return _sum([apply("*", *pair) for pair in zip(shares, prices, strict=True)])

        decisions, matrix = policy.cost_matrix(classes)
        prices = zip(decisions, matrix.T.tolist(), strict=True)
        costs = {name: step(f"cost({name})", expected(own)) for name, own in prices}
        slack = apply("*", ROUNDING, apply("max", *map(expected, abs(matrix).T.tolist())))
        least = step("least cost", apply("+", apply("min", *costs.values()), slack))
        cases = [
            (
                all_of(apply("greaterThan", costs[k], least) for k in decisions if k != name),
                constant(name),
            )
            for name in decisions
        ]
        return first_of(cases, constant(policy.on_fallback))


def _path(nodes: Sequence[Node], node: Node) -> list[Condition]:
    if node.parent is None or node.condition is None:
        return []
    return [*_path(nodes, nodes[node.parent]), node.condition]


def _sum(terms: list[Element]) -> Element:
    return apply("sum", *terms) if terms[1:] else terms[0]


def _by_range(total: Element, ranges: Sequence[ScoreRange], data_type: str) -> Element:
    *cases, (_, last) = (
        (apply("lessOrEqual", total, each.high), constant(each.answer, data_type))
        for each in ranges
    )
    return first_of(cases, last)
