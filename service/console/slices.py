"""Example rows, and the decision regions over two numeric features while the others are held."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from random import Random
from typing import NamedTuple

from whytree.core.data.features import Clean, Feature, text_of, tidy
from whytree.core.explain.moves import between
from whytree.core.explain.nearest import nearest_value
from whytree.core.model.answer import Decision
from whytree.core.model.model import Model
from whytree.core.model.regions import Region, Span, branch_spans, clauses, region_of, regions
from whytree.core.model.rules.inputs import with_rules_on
from whytree.service.console.viewing import decision_fills
from whytree.service.schemas.problem import Problem

Row = dict[str, Clean]

_MOST_DRAWS, _LONGEST_TICK = 5000, 9


class Axis(NamedTuple):
    """A feature's training range, a little widened so that a cut at its very end shows."""

    feature: Feature
    low: float
    high: float

    @classmethod
    def of(cls, feature: Feature) -> "Axis":
        low, high = feature.low or 0.0, feature.high or 0.0
        margin = (high / 50 - low / 50) or 1.0
        return cls(feature, low - margin, high + margin)

    def share(self, value: float) -> float:
        return (value / 2 - self.low / 2) / (self.high / 2 - self.low / 2)

    def extent(self, region: Region) -> tuple[float, float]:
        span = region.get(self.feature.name, Span(self.feature.name))
        start = self.low if span.above is None else span.above
        return start, self.high if span.up_to is None else span.up_to


class Patch(NamedTuple):
    """A rectangle in which every row gets one answer. Its sides are in the features' units."""

    across: tuple[float, float]
    up: tuple[float, float]
    rule: str
    answer: Decision
    fill: int = 0
    opacity: float = 0.4


def with_formulas_as_inputs(model: Model) -> Model:
    """So that a derived feature can be an axis, or be held, like any other."""
    if not model.schema.formulas:
        return model
    features = tuple(replace(feature, formula=None) for feature in model.schema.features)
    return replace(model, schema=replace(model.schema, features=features))


def can_be_axis(feature: Feature) -> bool:
    return feature.kind == "number" and not feature.only_in_formulas


def example_row(model: Model, node: int | None = None) -> Row:
    """Made-up valid inputs from the middle of the training ranges, moved to come to `node`.

    A formula cannot be solved in general, so its inputs are drawn until it has a value that fits.
    """
    schema, chance = model.schema, Random(0)
    region = {} if node is None else dict(region_of(schema, model.tree, node))
    ranges = (
        {valid.feature.name: valid for valid in model.rulebook.ranges} if model.rulebook else {}
    )
    for name, valid in ranges.items():
        within = between(valid.feature, valid.low, valid.high)._replace(missing=True)
        region[name] = region.get(name, within) & within

    def fitted(feature: Feature, value: Clean) -> Clean:
        span, valid = region.get(feature.name, Span(feature.name)), ranges.get(feature.name)
        if valid and valid.values and value is not None:
            return next(filter(span.holds, sorted(valid.values, key=lambda v: v != value)), None)
        return value if span.holds(value) else nearest_value(feature, span, value)

    row = middle = {each.name: fitted(each, _part_way(each, 0.5)) for each in schema.inputs}
    spans = [region[name] for name in schema.formulas if name in region]
    operands = list(map(schema.feature, schema.inputs_behind(span.feature for span in spans)))
    blank_share = 0.0 if all(span.present for span in spans) else 0.2
    for _ in range(_MOST_DRAWS):
        values = list(row.values())
        if all(span.holds(schema.formulas[span.feature].of_row(values)) for span in spans):
            return row
        feature, share = chance.choice(operands), chance.random() ** chance.choice((1, 4))
        is_blank = feature.has_missing and chance.random() < blank_share
        row = row | {feature.name: fitted(feature, None if is_blank else _part_way(feature, share))}
    return middle


def most_relevant_node(model: Model, names: Iterable[str]) -> int:
    """The largest of the nodes whose paths ask about the most of these features."""
    wanted = set(names)
    return max(
        regions(model.schema, model.tree),
        key=lambda pair: (len(wanted & pair[1].keys()), model.tree.samples[pair[0]]),
    )[0]


def patches(model: Model, across: Axis, up: Axis, held: Mapping[str, Clean]) -> list[Patch]:
    """Of the tree's own decisions. Rules and valid ranges would cut across its regions."""
    names = across.feature.name, up.feature.name
    if model.rulebook:
        model = model.with_policy(with_rules_on(model.effective_policy, ()))

    def is_in_plane(span: Span) -> bool:
        return span.present if span.feature in names else span.holds(held[span.feature])

    found = []
    for node, region in regions(model.schema, model.tree):
        if not all(map(is_in_plane, region.values())):
            continue
        if model.can.blends and model.tree.child_count[node]:
            _require_value(model.schema.features[model.tree.feature[node]].name, held, names)
        if any(map(is_in_plane, branch_spans(model.schema, model.tree, node).values())):
            continue
        sides = across.extent(region), up.extent(region)
        corner = {name: side[1] for name, side in zip(names, sides, strict=True)}
        rule = " and ".join(clauses({name: region[name] for name in names if name in region}))
        answer = model.decide(model.schema.as_request({**held, **corner}))
        found.append(Patch(*sides, rule or "anywhere", answer))
    return _shaded(found, model)


def _require_value(name: str, held: Mapping[str, Clean], axes: tuple[str, str]) -> None:
    if name not in axes and held[name] is None:
        detail = f"C4.5 blends leaves where {name!r} is missing, which has no regions. Fill it in."
        raise Problem(422, "blended_regions", detail)


def _shaded(found: list[Patch], model: Model) -> list[Patch]:
    """A pattern for each decision, or else darker for a higher value. A fallback is left blank."""
    fills = decision_fills(model) if model.effective_policy.decisions(model.classes) else {}
    low, high = float(model.values.min()), float(model.values.max())

    def shaded(patch: Patch) -> Patch:
        if patch.answer.fallback:
            return patch._replace(opacity=0)
        if fills:
            return patch._replace(fill=fills[str(patch.answer.decision)])
        share = (float(patch.answer.prediction) - low) / (high - low or 1)
        return patch._replace(opacity=round(0.05 + 0.65 * share, 2))

    return list(map(shaded, found))


def ticks(axis: Axis, sides: Iterable[tuple[float, float]], least_gap: float) -> list[float]:
    """The training range's ends and the thresholds between, as many as have room."""
    cuts = sorted({end for side in sides for end in side} - {axis.low, axis.high})
    kept: list[float] = []
    for value in (*cuts, axis.feature.low or 0.0, axis.feature.high or 0.0):
        if len(text_of(value)) > _LONGEST_TICK:  # it may not be rounded, and the table has it
            continue
        if all(abs(axis.share(value) - axis.share(other)) >= least_gap for other in kept):
            kept.append(value)
    return kept


def _part_way(feature: Feature, share: float) -> Clean:
    """A round value so far along the training range, or the first category."""
    if not feature.is_ordered:
        return next(iter(feature.categories), None)
    if feature.low is None or feature.high is None:
        return None
    code = feature.low * (1 - share) + feature.high * share
    if feature.kind == "date":
        return feature.decode(code)
    if float(feature.low).is_integer() and float(feature.high).is_integer():
        return tidy(code // 1)
    rounded = float(f"{code:.4g}")
    return tidy(rounded if feature.low <= rounded <= feature.high else code)
