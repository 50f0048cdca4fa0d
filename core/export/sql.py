"""A model as one SQL expression over the columns of a row."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial, reduce
from operator import add

from whytree.core.data.features import Label, quoted, text_of
from whytree.core.errors import invalid_parameter, not_exportable
from whytree.core.export.branching import Block, Terminal, branching, nesting
from whytree.core.export.nodes import Node, read_nodes, within_limit
from whytree.core.export.sql_blend import blend_query
from whytree.core.export.sql_dialects import Dialect, dialect_named
from whytree.core.export.sql_policy import RULED_OUTPUTS, RuleWriter, decisions_asked, invalidities
from whytree.core.export.sql_scorecard import CardWriter
from whytree.core.export.sql_terms import Terms
from whytree.core.model.conditions import Condition
from whytree.core.model.model import Model

OUTPUTS = ("prediction", "decision", "fallback", "probability", "node", "points", "rule")

# No comment in the SQL holds a % or a ?, which a driver may take for a placeholder.
_EXPECTED = """\
/* The model reads text as its training file wrote it, and SQL does not. Columns must hold numbers
   without units (a percentage as a fraction), dates, times in UTC, booleans, and categories as
   spelled here. A missing value is NULL, or in a column of numbers one of its missing codes. */"""


def to_sql(
    model: Model,
    output: str = "prediction",
    of_class: Label | None = None,
    table: str | None = None,
    dialect: str | None = None,
) -> str:
    """A CASE expression that gives one of `OUTPUTS`.

    A probability is that of `of_class`, by default the policy's adverse classes. `table` qualifies
    every column. A row with a value outside its valid range gets NULL. Without one of `DIALECTS`,
    it runs on SQLite and PostgreSQL, and any other database refuses it.
    """
    if output not in OUTPUTS:
        message = f"output must be one of {', '.join(OUTPUTS)}; got {quoted(output)}."
        raise invalid_parameter(message, "output")
    if output == ("node" if model.can.points else "points"):
        message = (
            "A tree has the output node, and a scorecard the output points. Ask for the other."
        )
        raise invalid_parameter(message, "output")
    terms, book = Terms(model.inputs, table, dialect_named(dialect)), model.rulebook
    class_names = _classes(model, output, of_class)
    write: Callable[[str], list[str]]
    if model.can.points:
        write = CardWriter(model, terms, partial(_cases, terms), class_names).expression
    else:
        write = partial(_tree_expression, model, terms, class_names, _nodes(model, terms.dialect))

    @cache
    def own(output: str) -> list[str]:
        return [terms.value(None)] if output == "rule" else within_limit(write(output), "SQL")

    is_ruled = book and book.rules and output in RULED_OUTPUTS
    lines = RuleWriter(book, terms, output, own).expression() if book and is_ruled else own(output)
    unanswered = invalidities(book, terms) if book else []
    if dialect is None:
        unanswered[:0] = terms.misreadings()
    lines = terms.with_formulas(_null_if_any(unanswered, lines))
    read = (*model.needed_features, *model.effective_policy.named_inputs)
    if any(model.inputs.feature(name).reading for name in read):
        lines = [_EXPECTED, *lines]
    return "\n".join(lines) + "\n"


def _null_if_any(tests: list[str], lines: list[str]) -> list[str]:
    """The tests join an expression's own CASE if it is one, so as to nest no deeper."""
    whens = [f"  WHEN {test} THEN NULL" for test in tests]
    if lines[0] == "CASE":
        return ["CASE", *whens, *lines[1:]]
    return ["CASE", *whens, "  ELSE", *lines, "END"] if tests else lines


def _nodes(model: Model, dialect: Dialect) -> list[Node]:
    """The tree's nodes, if the dialect can run it."""
    nodes, book = read_nodes(model), model.rulebook
    if model.can.blends and nodes[0].children and not dialect.recurses:
        raise not_exportable(
            f"C4.5 blends every branch for a missing value, which takes a recursive subquery that "
            f"{dialect.title} cannot run. Train with cart, or export as python."
        )
    around: list[object] = [model.schema.formulas, model.can.blends]
    around += [book.rules, decisions_asked(book)] if book else []
    if nesting(nodes)[0] + sum(map(bool, around)) > dialect.deepest:
        raise not_exportable(
            f"A tree of {model.tree.leaves:,} leaves that branches so evenly nests too deeply for "
            f"{dialect.title}'s parser. Prune it, or export as python."
        )
    return nodes


def _tree_expression(
    model: Model, terms: Terms, names: list[str], nodes: Sequence[Node], output: str
) -> list[str]:
    return _Writer(model, terms, output, names).expression(nodes)


def _cases(
    terms: Terms, block: Block, result: Callable[[Terminal], str], indent: str = ""
) -> Iterator[str]:
    yield f"{indent}CASE"
    for condition, then in block.cases:
        when = f"{indent}  WHEN {terms.test(condition)} THEN"
        if isinstance(then, Terminal):
            yield f"{when} {result(then)}"
        else:
            yield when
            yield from _cases(terms, then, result, indent + "    ")
    yield f"{indent}  ELSE {result(block.otherwise)}"
    yield f"{indent}END"


class _Writer:
    def __init__(self, model: Model, terms: Terms, output: str, names: list[str]) -> None:
        self.model, self.terms, self.output, self.class_names = model, terms, output, names

    def expression(self, nodes: Sequence[Node]) -> list[str]:
        """The model's own answer, before rules and valid ranges."""
        model, output = self.model, self.output
        plan = branching(nodes, self.terms.dialect.deepest_plain)
        if isinstance(plan, Terminal):
            return [f"CASE WHEN 1 = 1 THEN {self.result(plan)} END"]
        lines = within_limit(_cases(self.terms, plan, self.result), "SQL")
        if output in ("decision", "fallback"):
            result = self.terms.value(output == "fallback" or model.effective_policy.on_fallback)
            lines[1:1] = [f"  WHEN {self.terms.beyond(b)} THEN {result}" for b in model.bounds]
        if model.can.blends and output != "node":
            blend = blend_query(model, nodes, self.terms, output, self.class_names)
            lines = ["COALESCE(" + lines[0], *lines[1:-1], "END, (", *blend, "))"]
        return lines

    def result(self, terminal: Terminal) -> str:
        node, reason = terminal
        blends = self.model.can.blends
        if self.output == "node":
            return str(node.number)
        if blends and reason == "missing":
            return "NULL"
        if self.output == "prediction":
            return self.terms.value(node.prediction)
        if self.output == "probability":
            return self.terms.value(
                reduce(add, ((node.probabilities or {})[n] for n in self.class_names))
            )
        usual, on_fallback = (
            self.terms.value(node.decision),
            self.terms.value(self.model.effective_policy.on_fallback),
        )
        if self.output == "fallback":
            usual, on_fallback = self.terms.value(False), self.terms.value(True)
        if blends and reason == "unseen":
            feature = self.model.schema.feature(str(node.feature))
            known = self.terms.test(Condition(feature.name, "in", list(feature.categories)))
            return f"CASE WHEN {known} THEN {usual} ELSE {on_fallback} END"
        return usual if reason == "leaf" else on_fallback


def _classes(model: Model, output: str, given: Label | None) -> list[str]:
    """The names of the classes whose summed probability is wanted, if one is."""
    names = [text_of(label) for label in model.classes or ()]
    wanted = model.effective_policy.adverse_names if given is None else [text_of(given)]
    if output == "points" and len(names) > 2:
        if len(wanted) == 1 and wanted[0] in names:
            return wanted
        message = f"Each class has its own points. Name one in of_class: {names[:20]}."
    elif output != "probability":
        if given is None:
            return []
        message = "of_class goes with output='probability'."
    elif not names:
        message = "A regression has no probabilities. Use output='prediction'."
    elif not wanted or wanted[0] not in names:
        message = f"Name the class whose probability you want: of_class is one of {names[:20]}."
    else:
        return [name for name in names if name in wanted]
    raise invalid_parameter(message, "of_class")
