"""A model as a Python module that needs the standard library only.

Users' text enters the source through `repr` alone: never in a name, a comment or a docstring.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from whytree.core.data import reading
from whytree.core.data.features import MICROSECONDS_A_DAY, Feature, Label, text_of
from whytree.core.data.formulas import fold
from whytree.core.export import standalone
from whytree.core.export.branching import Block, Terminal, branching, conditions_under
from whytree.core.export.nodes import Node, item_nodes, read_nodes
from whytree.core.model.conditions import Condition
from whytree.core.model.model import Model
from whytree.core.model.policy import ROUNDING
from whytree.core.model.rules.predicates import Predicate, Range
from whytree.core.model.rules.rulebook import Rulebook
from whytree.core.model.scorecard import UnitScale
from whytree.core.predict.tree.traversal import Fork

_HEADER = '''"""A model exported by whytree. It needs only Python, 3.11 or later.

Call predict(row) or decide(row) with a dict of values by feature name. None is a missing value.
"""
'''

_PREDICT = '''def predict(row):
    """The predicted class or value."""
    return decide(row)["prediction"]'''

_DECIDE = '''def decide(row):
    """The prediction and the decision, with the {source} that gave them.

    A value with no branch stops at its node. The answer is then a fallback, as it is for a value
    outside BOUNDS.
    """
    values = _read({row}, INPUTS, COLUMNS)
    {steps}
    for name, (low, high) in BOUNDS.items():
        fallback |= values[name] is not None and not low <= values[name] <= high
    answer = {{
        "prediction": prediction,
        "probabilities": {probabilities},
        "decision": ON_FALLBACK if fallback else decision,
        "{source}": {source},
        "fallback": fallback,
    }}
    return {answer}'''

_PROBABILITIES = "dict(zip(CLASS_NAMES, shares))"

_OPERATIONS: dict[str, Callable[..., str]] = {
    **{sign: f"({{}} {sign} {{}})".format for sign in "+-*/"},
    "abs": "abs({})".format,
    "days": f"(({{}} - {{}}) / {MICROSECONDS_A_DAY})".format,
    "min": lambda *terms: f"_extreme(min, {', '.join(terms)})",
    "max": lambda *terms: f"_extreme(max, {', '.join(terms)})",
}


def to_python(model: Model) -> str:
    write = _adding if model.can.points else _blending if model.can.blends else _branching
    code, tables = write(model)
    tables += _policy_tables(model.rulebook) if model.rulebook else []
    features = _features_read(model)
    sent = [feature for feature in features if not feature.formula]
    readers = {feature.name: _reader(feature) for feature in sent}
    inputs = (f"{f.name!r}: ({readers[f.name][0]}, {f.has_missing})" for f in sent)
    if derived := [_formula(model, feature.name) for feature in features if feature.formula]:
        tables.append(_table("name: how it is derived from the inputs", "DERIVED", derived))
    helpers = {"_read", *(name for _, names in readers.values() for name in names)}
    helpers |= set(re.findall(r"\b_\w+", code[0])) & vars(standalone).keys()
    helpers |= set(re.findall(r"\b_(?:extreme|microseconds)\b", "".join(derived)))
    bounds = (f"{bound.feature!r}: {(bound.low, bound.high)!r}" for bound in model.bounds)
    constants = [
        f"CLASS_NAMES = {[text_of(label) for label in model.classes or ()]!r}",
        f"ON_FALLBACK = {model.effective_policy.on_fallback!r}",
        f"COLUMNS = frozenset({[*model.inputs.input_names, *model.inputs.other_columns]!r})",
        _table("name: (how to read it, whether training had missing values)", "INPUTS", inputs),
        _table("name: (the least plausible value, the greatest)", "BOUNDS", bounds),
        *[f"PARENTS = frozenset({sorted(model.inputs.parents)!r})"] * bool(model.inputs.parents),
        *tables,
    ]
    imports = re.findall(r"^(?:import|from) .*", inspect.getsource(standalone), re.MULTILINE)
    sources = [inspect.getsource(getattr(standalone, name)).rstrip() for name in sorted(helpers)]
    head = "\n".join([_HEADER, *imports])
    if "_as_written" in helpers:
        sources.append(inspect.getsource(reading).split('"""', 2)[2].strip())
    return "\n\n\n".join([head, _PREDICT, *code, *sources, "\n".join(constants)]) + "\n"


def _branching(model: Model) -> tuple[list[str], list[str]]:
    """The functions and tables of a tree in which a row takes one path."""
    nodes = read_nodes(model)
    steps = [
        "node, fallback = _traverse(values)",
        "prediction, shares, decision = ANSWERS[node]",
    ]
    traverse = [
        "def _traverse(row):",
        '    """The node where a row ends, and whether that is because no branch matched."""',
        *_statements(branching(nodes), "    "),
    ]
    answers = (
        f"{n.number}: {(n.prediction, list((n.probabilities or {}).values()), n.decision)!r}"
        for n in nodes
    )
    table = _table("node: (prediction, probabilities, decision)", "ANSWERS", answers)
    return [_decide(model, steps), "\n".join(traverse)], [table]


def _adding(model: Model) -> tuple[list[str], list[str]]:
    """The functions and tables of a scorecard. With several classes, `points` is by class."""
    card, scale = model.scorecard, model.scorecard.scale
    steps = ["totals, fallback = _card(values, BASE, TREES)", "points = totals[0]"]
    if isinstance(scale, UnitScale):
        power = f"{'/' if scale.exponent < 0 else '*'} 1e{abs(scale.exponent)}"
        steps.append(f"prediction = points {power}")
    elif scale.of_class is None:
        steps[1] = "points = dict(zip(CLASS_NAMES, totals))"
        steps.append(f"shares = _chances(totals, {scale.to_double})")
    else:
        pair = ["points", repr(scale.even)][:: -1 if scale.of_class else 1]
        steps.append(
            f"shares = _chances([{', '.join(pair)}], {scale.to_double})  # against even odds"
        )
    deciding, tables = _deciding(model)
    functions = [
        "\n".join(
            [f"def _tree{at}(row):", *_statements(branching(item_nodes(model, tree)), "    ")]
        )
        for at, tree in enumerate(card.trees)
    ]
    trees = (
        f"{at}: (_tree{at}, {t.value.astype(int).tolist()})" for at, t in enumerate(card.trees)
    )
    tables += [
        f"BASE = {list(card.base)}",
        _table("tree: (where a row ends, each node's points for each total)", "TREES", trees),
    ]
    return [_decide(model, steps + deciding), *functions], tables


def _deciding(model: Model) -> tuple[list[str], list[str]]:
    """The steps and tables that lead from `shares`, or a regression's value, to a decision."""
    policy, classes = model.effective_policy, model.classes
    decision, tables = "CLASS_NAMES[picked]" if classes else "None", [f"ROUNDING = {ROUNDING}"]
    if policy.bands:
        shares = (f"shares[{at}]" for at in policy.adverse_positions(classes))
        score = " + ".join(shares) or "prediction"
        decision = f"_band({score}, BANDS, ROUNDING)"
        tables.append(f"BANDS = {[(band.up_to, band.decision) for band in policy.bands]!r}")
    elif policy.costs:
        choices, costs = policy.cost_matrix(model.classes or ())
        decision = "_cheapest(shares, COSTS, ON_FALLBACK, ROUNDING)"
        tables.append(f"COSTS = {dict(zip(choices, costs.T.tolist(), strict=True))!r}")
    if not classes:
        return [f"decision = {decision}"], tables
    steps = [
        "picked = _likeliest(shares, TIE_ORDER, ROUNDING)",
        f"prediction, decision = CLASSES[picked], {decision}",
    ]
    tables += [f"CLASSES = {list(classes)!r}", f"TIE_ORDER = {policy.tie_order(classes)}"]
    return steps, tables


def _blending(model: Model) -> tuple[list[str], list[str]]:
    """The functions and tables of a C4.5 tree, in which a row can take many paths."""
    nodes, features = read_nodes(model), map(model.schema.feature, model.needed_features)
    deciding, tables = _deciding(model)
    steps = ["node, shares, fallback = _blend(values, SPLITS, SHARES)", *deciding]
    seen = (f"{f.name!r}: {_set([*f.categories, *[None] * f.has_missing])}" for f in features)
    splits = (_split(model, nodes, node) for node in nodes if node.children)
    shares = (f"{node}: {value!r}" for node, value in enumerate(model.values.tolist()))
    tables += [
        _table("name: the categories that training saw, and None if it saw that", "SEEN", seen),
        _table("node: (feature, seen, weight, [(child, weight, test)])", "SPLITS", splits),
        _table("node: probabilities", "SHARES", shares),
    ]
    return [_decide(model, steps)], tables


def _decide(model: Model, steps: list[str]) -> str:
    probabilities = "None" if model.classes is None else _PROBABILITIES
    row = "_flat(row, PARENTS, COLUMNS)" if model.inputs.parents else "row"
    policy, answer = model.effective_policy, "answer"
    if policy.rules:
        answer = "_apply_rules(answer, values, RULES, ON_FALLBACK)"
    if policy.valid:
        steps = ["_check_ranges(values, VALID)", *steps]
    if any(feature.formula for feature in _features_read(model)):
        steps = ["values |= {name: _derive(how, values) for name, how in DERIVED.items()}", *steps]
    body = "\n    ".join(steps)
    source = "points" if model.can.points else "node"
    return _DECIDE.format(
        row=row, steps=body, probabilities=probabilities, answer=answer, source=source
    )


def _features_read(model: Model) -> list[Feature]:
    """Those that the tree or the policy needs."""
    return [each for each in model.inputs.features if each.name in model.needed_with_policy]


def _policy_tables(book: Rulebook) -> list[str]:
    ranges = (
        f"{r.feature.name!r}: (lambda value: {_is_valid(r)}, {r.text!r})" for r in book.ranges
    )
    rules = []
    for rule, when in book.rules:
        facts = rule.decision, rule.if_decision, {"apply": True, "skip": False}.get(rule.on_missing)
        truths = "".join(f"        {_truth(predicate)},\n" for predicate in when)
        rules.append(f"{rule.name!r}: ({repr(facts)[1:-1]}, lambda row: [\n{truths}    ])")
    about_rules = "name: (decision, if_decision, what an unknown condition counts as, conditions)"
    closed = {each.feature for rule in book.rules for each in rule.when if each.known is not None}
    categories = sorted(f"{feature.name!r}: {feature.categories!r}" for feature in closed)
    return [
        _table("name: the categories that rules can tell apart", "CATEGORIES", categories),
        _table("name: (whether a value is valid, and which are)", "VALID", ranges),
        _table(about_rules, "RULES", rules),
    ]


def _is_valid(valid: Range) -> str:
    if valid.values is not None:
        return f"value in {_set(valid.values)}"
    low = "" if valid.low is None else f"{valid.low!r} <= "
    return f"{low}value" + ("" if valid.high is None else f" <= {valid.high!r}")


def _truth(predicate: Predicate) -> str:
    """An expression that is True, False, or None for unknown."""
    _, feature, operator, operand, _, known = predicate
    value = f"row[{feature.name!r}]"
    if operand is None:
        return f"{value} is None" if operator == "missing" else f"{value} is not None"
    test = f"{value} {operator} {_set(operand) if isinstance(operand, tuple) else repr(operand)}"
    unknown = "is None" if known is None else f"not in CATEGORIES[{feature.name!r}][:{known}]"
    return f"None if {value} {unknown} else {test}"


def _formula(model: Model, name: str) -> str:
    def leaf(term: str | float) -> str:
        if isinstance(term, float):
            return repr(term)
        is_date = model.schema.feature(term).kind == "date"
        return f"_microseconds(row[{term!r}])" if is_date else f"row[{term!r}]"

    source = fold(model.schema.formulas[name].term, leaf, _OPERATIONS)
    return f"{name!r}: lambda row: {source}"


def _statements(plan: Block | Terminal, indent: str) -> Iterator[str]:
    if isinstance(plan, Terminal):
        yield f"{indent}return {plan.node.number}, {plan.reason != 'leaf'}"
        return
    for condition, then in plan.cases:
        yield f"{indent}if {_test(condition)}:"
        yield from _statements(then, indent + "    ")
    yield from _statements(plan.otherwise, indent)


def _split(model: Model, nodes: Sequence[Node], split: Node) -> str:
    sizes, total = Fork.at(model.tree, split.number)
    branches = "".join(
        f"        ({child}, {sizes[child]!r}, lambda row: {_test(condition)}),\n"
        for child, condition in conditions_under(nodes, split).items()
    )
    name = repr(split.feature)
    return f"{split.number}: ({name}, SEEN[{name}], {total!r}, [\n{branches}    ])"


def _test(condition: Condition) -> str:
    name, operator, operand, or_missing = condition
    value = f"row[{name!r}]"
    if operand is None:
        return f"{value} is None" if operator == "missing" else f"{value} is not None"
    if not isinstance(operand, list):
        guard = "is None or" if or_missing else "is not None and"
        return f"{value} {guard} {value} {operator} {operand!r}"
    if operator != "in":
        return f"{value} not in {_set([*operand, *[None] * (not or_missing)])}"
    return f"{value} in {_set([*operand, *[None] * or_missing])}"


def _reader(feature: Feature) -> tuple[str, tuple[str, ...]]:
    """An expression for the function that reads a feature's values, and the helpers it needs."""
    read, helpers = _plain_reader(feature)
    if feature.reading is None:
        return read, helpers
    if feature.has_time and feature.reading.has_zone:
        read += ' + "+00:00"'
    return f"_as_written({feature.reading!r}, {read})", (*helpers, "_as_written")


def _plain_reader(feature: Feature) -> tuple[str, tuple[str, ...]]:
    if feature.kind == "number":
        return "_number", ("_number",)
    if feature.kind == "date":
        return "lambda value: _date(value, True)" if feature.has_time else "_date", ("_date",)
    if feature.kind == "boolean":
        return "_boolean", ("_boolean", "_text")
    if feature.holds_numbers:
        return "_numeric_category", ("_numeric_category", "_number")
    return f"_category({', '.join(map(repr, feature.categories))})", ("_category", "_text")


def _set(labels: Sequence[Label | None]) -> str:
    return f"{{{', '.join(map(repr, labels))}}}" if labels else "()"


def _table(comment: str, name: str, entries: Iterable[str]) -> str:
    return f"\n# {comment}\n{name} = {{\n" + "".join(f"    {entry},\n" for entry in entries) + "}"
