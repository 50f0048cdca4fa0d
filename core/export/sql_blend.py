"""C4.5's answer to a row with missing values, as a recursive subquery.

`walk` holds each node that the row reaches, its weight, and the row's move from there. Each node
has a price for each option (a class or a decision). The prices of the nodes where it stops are
summed by weight, and the cheapest option wins, as in `Policy`.

`my` is the prefix of every name that the subquery makes up.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.data.features import Label, text_of
from whytree.core.export.branching import conditions_under
from whytree.core.export.nodes import Node, within_limit
from whytree.core.export.sql_terms import Terms
from whytree.core.model.conditions import Condition
from whytree.core.model.model import Model
from whytree.core.model.policy import ROUNDING
from whytree.core.predict.tree.traversal import Fork

# A move is a child's number or one of these. NEW marks what training never saw: a fallback.
_SPREAD, _SPREAD_NEW, _STOP, _STOP_NEW = -1, -2, -3, -4


def blend_query(
    model: Model, nodes: Sequence[Node], terms: Terms, output: str, class_names: list[str]
) -> list[str]:
    my = terms.prefix
    prices, scales, choice = _options(model, output, class_names, terms)
    if output == "decision":
        fallback = terms.literal(model.effective_policy.on_fallback)
        choice = f"CASE WHEN MAX({my}new) = 1 THEN {fallback} ELSE {choice} END"
    price_rows = (
        (node, option, float(prices[node, option]), float(scales[node, option]))
        for node, option in np.ndindex(prices.shape)
    )
    moves = (f"        WHEN {n.number} THEN {_move(nodes, n, terms)}" for n in nodes if n.children)
    ended = f"SUM(CASE WHEN {my}move <= {_STOP} THEN {my}weight"
    return [
        "  -- A missing value takes every branch, weighted by its training rows.",
        "  WITH RECURSIVE",
        f"  {my}nodes ({my}child, {my}parent, {my}size, {my}total) AS (VALUES",
        _rows(_shares(model, nodes), terms),
        f"  ), {my}prices ({my}at, {my}option, {my}price, {my}scale) AS (VALUES",
        _rows(price_rows, terms),
        f"  ), {my}walk ({my}node, {my}weight, {my}move) AS (",
        "    SELECT -1, CAST(1 AS DOUBLE PRECISION), 0",
        "    UNION ALL",
        f"    SELECT {my}child,",
        f"      CASE WHEN {my}move = {my}child THEN {my}weight",
        f"        ELSE {my}weight * {my}size / {my}total END,",
        f"      CASE {my}child",
        *within_limit(moves, "SQL"),
        f"        ELSE {_STOP}",
        "      END",
        f"    FROM {my}walk JOIN {my}nodes ON {my}parent = {my}node",
        f"    WHERE {my}move IN ({my}child, {_SPREAD}, {_SPREAD_NEW})",
        "  )",
        f"  SELECT {choice}",
        "  FROM (",
        f"    SELECT {my}option, {my}sum, {my}new,",
        f"      MIN({my}sum) OVER () + {ROUNDING} * MAX({my}bulk) OVER () AS {my}least",
        "    FROM (",
        f"      SELECT {my}option,",
        f"        {ended} * {my}price END) AS {my}sum,",
        f"        {ended} * {my}scale END) AS {my}bulk,",
        f"        MAX(CASE WHEN {my}move IN ({_SPREAD_NEW}, {_STOP_NEW}) THEN 1 ELSE 0 END)"
        f" AS {my}new",
        f"      FROM {my}walk JOIN {my}prices ON {my}at = {my}node",
        f"      GROUP BY {my}option",
        f"    ) AS {my}sums",
        f"  ) AS {my}ranked",
    ]


def _options(
    model: Model, output: str, class_names: list[str], terms: Terms
) -> tuple[Floats, Floats, str]:
    """[node, option] prices, their scale for telling a tie, and the SQL that reads the sums."""
    policy, values, classes = model.effective_policy, model.values, model.classes or ()
    names, my, literal = list(map(text_of, classes)), terms.prefix, terms.literal
    if output == "fallback":
        return values[:, :1], values[:, :1], f"MAX({my}new) = 1"
    if output == "probability":
        column = values[:, list(map(names.index, class_names))].sum(axis=1, keepdims=True)
        return column, column, f"MAX({my}sum)"
    if output == "decision" and policy.bands:
        # The last band has no limit, and no probability reaches 2.
        cases = " ".join(
            f"WHEN MAX({my}sum) <= {literal(min(band.top, 2.0))} THEN {literal(band.decision)}"
            for band in policy.bands
        )
        column = policy.adverse_score(values, classes)[:, None]
        return column, column, f"CASE {cases} END"
    if output == "decision" and policy.costs:
        decisions, costs = policy.cost_matrix(classes)
        is_tie = f"COUNT(CASE WHEN {my}sum <= {my}least THEN 1 END) > 1"
        choice = f"CASE WHEN {is_tie} THEN {literal(policy.on_fallback)}"
        return (
            values @ costs,
            values @ np.abs(costs),
            f"{choice} ELSE {_first(decisions, terms)} END",
        )
    order = policy.tie_order(classes)
    labels = [(names if output == "decision" else classes)[position] for position in order]
    return -values[:, order], values[:, order], _first(labels, terms)


def _first(labels: Sequence[Label], terms: Terms) -> str:
    """The label of the first of the cheapest options."""
    my, literal = terms.prefix, terms.literal
    cases = " ".join(f"WHEN {option} THEN {literal(label)}" for option, label in enumerate(labels))
    return f"CASE MIN(CASE WHEN {my}sum <= {my}least THEN {my}option END) {cases} END"


def _move(nodes: Sequence[Node], split: Node, terms: Terms) -> str:
    feature = terms.schema.feature(str(split.feature))
    moves = [(test, child) for child, test in conditions_under(nodes, split).items()]
    moves.append(
        (Condition(feature.name, "missing"), _SPREAD if feature.has_missing else _SPREAD_NEW)
    )
    if feature.categories:
        moves.append((Condition(feature.name, "in", list(feature.categories)), _STOP))
    cases = " ".join(f"WHEN {terms.test(test)} THEN {move}" for test, move in moves)
    return f"CASE {cases} ELSE {_STOP_NEW} END"


def _shares(model: Model, nodes: Sequence[Node]) -> Iterable[tuple[Label, ...]]:
    yield 0, -1, 1.0, 1.0
    for node in nodes:
        sizes, total = Fork.at(model.tree, node.number)
        for child, size in sizes.items():
            yield child, node.number, size, total


def _rows(rows: Iterable[tuple[Label, ...]], terms: Terms) -> str:
    return ",\n".join(f"    ({terms.literals(row)})" for row in rows)
