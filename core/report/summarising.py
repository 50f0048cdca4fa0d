"""Makes the held-out summaries of a model and of its subtrees, as part of training."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from whytree.core.arrays import Ints
from whytree.core.data.encoding import EncodedTable
from whytree.core.data.features import text_of
from whytree.core.learn.folds import Fold
from whytree.core.learn.pruning.cost_complexity import prune, pruning_path
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.model import Model
from whytree.core.predict.table import Scores
from whytree.core.report.held_out import Answers, answer_folds
from whytree.core.report.summary import Facts, Grouping, Scored, Summary, summarise
from whytree.core.thread_pool import ThreadPool

MOST_TOTALS = 400_000
MOST_SUBTREES, MOST_TOTALS_OF_A_SUBTREE = 32, 40_000

Rescore = Callable[[int | None], tuple[Scored, Scored | None]]
"""The measured rows' held-out answers and the model's own, when pruned to so many leaves."""


def by_folds(
    model: Model, training: TrainingSet, folds: Sequence[Fold], learned: list[Model], found: Answers
) -> Rescore:
    """`learned` has each fold's model, if subtrees are wanted, and `found` their answers."""
    rows, pool = np.sort(np.concatenate([held for _, held in folds])), ThreadPool(training.n_jobs)

    def rescore(leaves: int | None) -> tuple[Scored, Scored | None]:
        held_out = found
        if leaves:
            held_out = answer_folds((_pruned(each, leaves) for each in learned), training, folds)
        if not model.can.paths:  # a sum of trees is surer of its own rows than of new ones
            return _scored(held_out), None
        own = Scores(_pruned(model, leaves), training.table, rows, pool)
        return _scored(held_out), _scored(own)

    return rescore


def by_validation(model: Model, table: EncodedTable, rows: Ints, pool: ThreadPool) -> Rescore:
    def rescore(leaves: int | None) -> tuple[Scored, Scored | None]:
        return _scored(Scores(_pruned(model, leaves), table, rows, pool)), None

    return rescore


def summaries_of(
    model: Model,
    answers: Answers,
    rescore: Rescore,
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
    decided = answers.take(kept)
    facts = Facts(
        decided.outcomes,
        decided.weights / decided.weights.mean(),
        decided.fold,
        decided.rule_states,
        [of_rows[decided.rows].astype(np.int64) for _, of_rows in groups],
    )
    about: dict[str, Any] = {
        "classes": classes,
        "outcomes": [*(classes or ()), *new_classes],
        "policy": model.effective_policy,
        "positive_class": positive_class,
        "refused_share": np.average(answers.refused, weights=answers.weights),
        "optimistic": optimistic,
        "groupings": [grouping for grouping, _ in groups],
    }
    limits: dict[int | None, int] = {None: MOST_TOTALS}
    if with_subtrees:
        sizes = [entry.leaves for entry in pruning_path(model)[-MOST_SUBTREES:]]
        limits |= dict.fromkeys(sizes, MOST_TOTALS_OF_A_SUBTREE)

    def summary_of(size: int | None) -> Summary | None:
        held_out, own = rescore(size)
        return summarise(held_out.take(kept), own and own.take(kept), facts, limits[size], **about)

    found = pool.map(summary_of, list(limits), pool.threads_for(len(kept) * len(limits)))
    return {size: summary for size, summary in zip(limits, found, strict=True) if summary}


def _pruned(model: Model, leaves: int | None) -> Model:
    return model if leaves is None else prune(model, leaves=leaves)


def _scored(answers: Answers | Scores) -> Scored:
    return Scored(answers.values, answers.model_fallback)
