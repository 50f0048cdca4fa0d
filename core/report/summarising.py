"""Makes the held-out summaries of a model and of its subtrees, as part of training."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Ints
from whytree.core.data.encoding import EncodedTable
from whytree.core.data.features import text_of
from whytree.core.learn.folds import Fold
from whytree.core.learn.pruning.cost_complexity import prune_to_each, pruning_path
from whytree.core.model.model import Model
from whytree.core.predict.table import Scores
from whytree.core.report.held_out import Answers, as_held_out
from whytree.core.report.summary import Facts, Grouping, Scored, Summary, summarise
from whytree.core.thread_pool import ThreadPool

MOST_TOTALS = 400_000
MOST_SUBTREES, MOST_TOTALS_OF_A_SUBTREE = 32, 40_000

_Side = list[tuple[Model, EncodedTable]]
"""The models that answer the measured rows between them, each with its share of the rows."""


class Measured(NamedTuple):
    """Where a report's answers came from."""

    table: EncodedTable
    rows: Ints
    """Those of `table` that were answered, in the order of the answers."""
    folds: Sequence[Fold] = ()
    """Empty if the model itself answered."""
    learned: Sequence[Model] = ()
    """Each fold's model, if subtrees are wanted."""

    def has_own_side(self, model: Model) -> bool:
        """Not for a sum of trees, which is surer of its own rows than of new ones."""
        return bool(self.folds) and model.can.paths

    def sides(self, model: Model, rows: Ints, fold: Ints) -> list[_Side]:
        """The held-out side of these rows, which are in the order of their folds, and any own."""
        held_out = [
            as_held_out(self.learned[at], self.table, self.folds[at][0], rows[fold == at])
            for at in (np.unique(fold).tolist() if self.folds else ())
        ]
        if held_out and not self.has_own_side(model):
            return [held_out]
        own = [(model, self.table.take(rows))]
        return [held_out, own] if held_out else [own]


def summaries_of(
    model: Model,
    answers: Answers,
    measured: Measured,
    new_classes: Sequence[str],
    groups: Sequence[tuple[Grouping, Ints]],
    positive_class: str | None,
    optimistic: bool,
    with_subtrees: bool,
    pool: ThreadPool,
) -> dict[int | None, Summary]:
    """Keyed as `summary.pack` takes them."""
    classes = None if model.classes is None else [text_of(label) for label in model.classes]
    kept = np.flatnonzero(~answers.refused)
    if not len(kept):
        return {}
    kept = kept[np.argsort(answers.fold[kept], stable=True)]
    decided, measured = answers.take(kept), measured._replace(rows=measured.rows[kept])
    weights = decided.weights / decided.weights.mean()
    facts = Facts(
        decided.outcomes,
        np.ones(len(kept), np.int64),
        weights,
        weights**2,
        decided.fold,
        decided.rule_states,
        [of_rows[decided.rows].astype(np.int64) for _, of_rows in groups],
    )
    summary_of = partial(
        summarise,
        classes=classes,
        outcomes=[*(classes or ()), *new_classes],
        policy=model.effective_policy,
        positive_class=positive_class,
        refused_share=np.average(answers.refused, weights=answers.weights),
        optimistic=optimistic,
        groupings=[grouping for grouping, _ in groups],
    )
    sides = [Scored(decided.values, decided.model_fallback)]
    if measured.has_own_side(model):
        sides.append(_scored([Scores(model, measured.table, measured.rows, pool)]))
    found: dict[int | None, Summary | None] = {None: summary_of(sides, facts, MOST_TOTALS)}
    if with_subtrees:
        found.update(_of_subtrees(model, measured, facts, summary_of, pool))
    return {size: summary for size, summary in found.items() if summary}


def _of_subtrees(
    model: Model,
    measured: Measured,
    facts: Facts,
    summary_of: Callable[[Sequence[Scored], Facts, int], Summary | None],
    pool: ThreadPool,
) -> Iterator[tuple[int, Summary | None]]:
    """Of the rows that no subtree can tell apart, only one is scored."""
    rows = measured.rows
    if model.can.paths:
        alike = [
            np.concatenate([_answered_alike(*part, pool) for part in side])
            for side in measured.sides(model, rows, facts.fold)
        ]
        facts, standing = facts.merged(alike, model.classes is not None)
        rows = rows[standing]
    sizes = [entry.leaves for entry in pruning_path(model)[-MOST_SUBTREES:]]
    sides = [
        [(prune_to_each(each, sizes), table) for each, table in side]
        for side in measured.sides(model, rows, facts.fold)
    ]
    for size in sizes:
        scored = [
            _scored([Scores(next(pruned), table, None, pool) for pruned, table in side])
            for side in sides
        ]
        yield size, summary_of(scored, facts, MOST_TOTALS_OF_A_SUBTREE)


def _answered_alike(model: Model, table: EncodedTable, pool: ThreadPool) -> Ints:
    """A key for each row. Those that reach one grown leaf, within all bounds, share theirs."""
    scores, grown = Scores(replace(model, cuts=()), table, None, pool), model.grown
    assert scores.nodes is not None
    is_unusual = scores.model_fallback | (grown.child_count[scores.nodes] > 0)
    return np.where(is_unusual, len(grown) + is_unusual.cumsum(), scores.nodes)


def _scored(parts: Sequence[Scores]) -> Scored:
    values, fallback = [each.values for each in parts], [each.model_fallback for each in parts]
    return Scored(np.concatenate(values), np.concatenate(fallback))
